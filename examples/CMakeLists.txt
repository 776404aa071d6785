find_package(CLI11 REQUIRED)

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

add_executable(hbl_perf perf/all_reduce.cpp perf/main.cpp perf/mesh.cpp perf/options.cpp
                        perf/ranks.cpp perf/staging.cpp perf/writes.cpp)
target_link_libraries(hbl_perf PRIVATE hbl_raw CLI11::CLI11)
# It runs once, and optimising it would take longer than all the rest.
set_source_files_properties(perf/options.cpp PROPERTIES COMPILE_OPTIONS -O0
                            COMPILE_DEFINITIONS HBLSIM_VERSION="${PROJECT_VERSION}")

add_executable(hbl_perf_launcher perf/launcher.cpp)
set_target_properties(hbl_perf_launcher PROPERTIES OUTPUT_NAME hbl_perf
                                                   RUNTIME_OUTPUT_DIRECTORY launcher)
add_dependencies(hbl_perf hbl_perf_launcher)

add_subdirectory(next)
