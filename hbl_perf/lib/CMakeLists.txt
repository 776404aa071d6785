# C++ classes over verbs, which hbl_perf shares with the examples and tests.
add_library(hbl_raw STATIC ranks.cpp transport.cpp raw/card.cpp raw/congestion.cpp raw/memory.cpp
                           raw/queues.cpp)
hblsim_publish_headers(hbl_raw)
target_include_directories(hbl_raw INTERFACE ${PROJECT_SOURCE_DIR}/compat)  # for examples/raw/
target_link_libraries(hbl_raw PUBLIC hbl hblsim_formats hblsim_congestion)
# RUNPATH, unlike RPATH, yields to LD_LIBRARY_PATH, so these programs run on any libhbl.
target_link_options(hbl_raw INTERFACE LINKER:--enable-new-dtags)

add_library(hbl_verbs STATIC standard.cpp verbs.cpp)
target_link_libraries(hbl_verbs PUBLIC hbl_raw)
