hblsim_add_test(rdma_cm_test SOURCES programs_test.cpp NEEDS hblsim hbl)
