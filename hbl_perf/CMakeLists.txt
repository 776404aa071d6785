find_package(CLI11 REQUIRED)

add_subdirectory(lib)

add_executable(hbl_perf collective.cpp communicator.cpp elements.cpp main.cpp mesh.cpp options.cpp
                        staging.cpp writes.cpp)
hblsim_publish_headers(hbl_perf)
target_link_libraries(hbl_perf PRIVATE hbl_verbs hblsim_collectives CLI11::CLI11)
# It runs once, and optimising it would take longer than all the rest.
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS -O0
                            COMPILE_DEFINITIONS HBLSIM_VERSION="${PROJECT_VERSION}")

add_executable(hbl_perf_launcher launcher.cpp)
set_target_properties(hbl_perf_launcher PROPERTIES OUTPUT_NAME hbl_perf
                                                   RUNTIME_OUTPUT_DIRECTORY launcher)
add_dependencies(hbl_perf hbl_perf_launcher)
