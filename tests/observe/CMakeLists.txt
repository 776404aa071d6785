hblsim_add_test(observe_test SOURCES observe_test.cpp LIBRARIES hblsim_sim)
