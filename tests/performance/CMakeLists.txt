hblsim_add_test(performance_test
                SOURCES budget_test.cpp analysis_test.cpp ../sim/rig.cpp ../sim/model_engines.cpp
                LIBRARIES hblsim_sim NEEDS hblsim hbl_perf)
target_compile_definitions(performance_test PRIVATE HBLSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
