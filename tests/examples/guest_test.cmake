# hblsim_add_guest_test(NAME file...): tests that are RDMA programs themselves. Each runs under
# hblsim, once on each chip.
function(hblsim_add_guest_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE hbl_raw hblsim_test_headers GTest::gtest_main)
  add_dependencies(${name} hblsim)
  foreach(chip gaudi2 gaudi3)
    set_target_properties(${name} PROPERTIES
      CROSSCOMPILING_EMULATOR "${PROJECT_BINARY_DIR}/bin/hblsim;run;--chip;${chip};--")
    gtest_discover_tests(${name} TEST_PREFIX ${chip}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                         PROPERTIES TIMEOUT 300 ENVIRONMENT HBLSIM_CHECK_INVARIANTS=1)
  endforeach()
endfunction()
