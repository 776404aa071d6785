hblsim_add_test(reduction_test SOURCES reduction_test.cpp LIBRARIES hblsim_sim)
# The reference changes the rounding mode.
target_compile_options(reduction_test PRIVATE -frounding-math)
