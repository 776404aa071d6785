hblsim_add_test(record_test SOURCES record_test.cpp LIBRARIES hblsim_testbench NEEDS hblsim hbl_perf)
target_compile_definitions(record_test PRIVATE HBLSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
