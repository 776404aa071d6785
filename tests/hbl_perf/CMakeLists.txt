hblsim_add_test(hbl_perf_test SOURCES collectives_test.cpp hbl_perf_test.cpp
                NEEDS hblsim hbl_perf first_write)
