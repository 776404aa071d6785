hblsim_add_test(cli_test SOURCES run_test.cpp sweep_test.cpp calibrate_test.cpp
                LIBRARIES hblsim_cli NEEDS hblsim hbl_perf)
