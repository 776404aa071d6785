hblsim_add_test(interfaces_test SOURCES interfaces_test.cpp NEEDS hblsim)
target_compile_definitions(interfaces_test PRIVATE TEST_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
