hblsim_add_test(docs_test SOURCES commands_test.cpp layers_test.cpp links_test.cpp page.cpp
                NEEDS hblsim hbl hbl_perf first_write lifecycle)
target_compile_definitions(docs_test PRIVATE HBLSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
