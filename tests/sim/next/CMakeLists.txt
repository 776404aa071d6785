# These tests are RDMA programs themselves, and each runs under hblsim.
add_executable(next_verbs_test keys_test.cpp limits_test.cpp processes_test.cpp
                               unreliable_test.cpp verbs_test.cpp)
target_link_libraries(next_verbs_test PRIVATE hbl_verbs hblsim_test_headers GTest::gtest_main)
add_dependencies(next_verbs_test hblsim)
set_target_properties(next_verbs_test PROPERTIES
  CROSSCOMPILING_EMULATOR "${PROJECT_BINARY_DIR}/bin/hblsim;run;--chip;next;--")
set(options TEST_PREFIX next. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
gtest_discover_tests(next_verbs_test TEST_FILTER "-Long*" ${options}
                     PROPERTIES TIMEOUT 300 ENVIRONMENT HBLSIM_CHECK_INVARIANTS=1)
gtest_discover_tests(next_verbs_test TEST_FILTER "Long*" ${options}
                     PROPERTIES TIMEOUT 3600 LABELS long ENVIRONMENT HBLSIM_CHECK_INVARIANTS=1)

hblsim_add_test(next_programs_test SOURCES programs_test.cpp ipv6_test.cpp libraries_test.cpp
                NEEDS hblsim next_verbs_test write_or_read stray_write key_cost qp_scaling)
