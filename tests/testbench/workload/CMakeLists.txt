hblsim_add_test(workload_test SOURCES chakra_test.cpp csv_test.cpp NEEDS hblsim hbl_perf)
