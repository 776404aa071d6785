# Left out: the tests that hold the model's engines to their parameters, which RTL does not follow.
hblsim_add_test(rtl_card_test SOURCES rtl_engines.cpp LIBRARIES hblsim_card_tests hblsim_rtl
                PREFIX Rtl EXCLUDE *every_parameter_moves* *sum_of_its_parameters* *tlb_has_its_knee*)
