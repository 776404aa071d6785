hblsim_add_test(patcher_test
                SOURCES all_gather_test.cpp commands_test.cpp example_test.cpp monitors_test.cpp
                        patcher_test.cpp ../rig.cpp ../model_engines.cpp
                LIBRARIES hblsim_analysis hblsim_testbench ${CMAKE_DL_LIBS}
                NEEDS hblsim all_gather)
target_compile_definitions(patcher_test PRIVATE HBLSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
