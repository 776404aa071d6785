hblsim_add_test(config_test SOURCES config_test.cpp LIBRARIES hblsim_sim)
