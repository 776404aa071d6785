add_executable(refusing refusing.c)
target_compile_definitions(refusing PRIVATE _GNU_SOURCE)

hblsim_add_test(cli_test SOURCES run_test.cpp sweep_test.cpp calibrate_test.cpp doctor_test.cpp
                                 input_test.cpp output_test.cpp endings_test.cpp printed_number_test.cpp
                                 options_test.cpp fast_paths_test.cpp
                LIBRARIES hblsim_cli NEEDS hblsim hbl_perf refusing new_private_version
                cq_writer_coverage)
set_source_files_properties(doctor_test.cpp endings_test.cpp fast_paths_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS HBLSIM_SANITIZE=$<BOOL:${HBLSIM_SANITIZE}>)
