hblsim_add_test(fabric_test SOURCES fabric_test.cpp traffic_test.cpp LIBRARIES hblsim_testbench)
