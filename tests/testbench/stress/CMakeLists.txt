hblsim_add_test(stress_test SOURCES checks_test.cpp command_test.cpp next_test.cpp LIBRARIES hblsim_testbench NEEDS hblsim)
target_compile_definitions(stress_test PRIVATE HBLSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
