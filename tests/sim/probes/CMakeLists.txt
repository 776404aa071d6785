hblsim_add_test(probes_test SOURCES probes_test.cpp LIBRARIES hblsim_sim)
