add_library(hbl_raw STATIC raw/card.cpp raw/memory.cpp raw/queues.cpp)
hblsim_publish_headers(hbl_raw)
target_link_libraries(hbl_raw PUBLIC hbl hblsim_formats)
# RUNPATH, unlike RPATH, yields to LD_LIBRARY_PATH, so these programs run on any libhbl.
target_link_options(hbl_raw INTERFACE LINKER:--enable-new-dtags)

add_executable(first_write first_write.cpp)
target_link_libraries(first_write PRIVATE hbl_raw)

add_executable(lifecycle lifecycle.cpp)
target_link_libraries(lifecycle PRIVATE hbl_raw)
# So that warnings name its lines.
target_compile_options(lifecycle PRIVATE -g -O0)

add_subdirectory(next)
