include(guest_test.cmake)
hblsim_add_guest_test(raw_write_test raw_write_test.cpp)
hblsim_add_test(hbl_perf_test SOURCES hbl_perf_test.cpp NEEDS hblsim hbl_perf first_write)
