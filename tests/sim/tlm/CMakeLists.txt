hblsim_add_test(tlm_test SOURCES tlm_test.cpp LIBRARIES hblsim_rtl hblsim_testbench)
target_include_directories(tlm_test PRIVATE ${PROJECT_SOURCE_DIR}/examples/embed)
