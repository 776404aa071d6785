hblsim_add_test(analysis_test
                SOURCES budget_test.cpp analysis_test.cpp figures_test.cpp verdict_test.cpp
                        ../sim/rig.cpp ../sim/model_engines.cpp
                LIBRARIES hblsim_analysis hblsim_testbench NEEDS hblsim hbl_perf)
target_compile_definitions(analysis_test PRIVATE HBLSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
