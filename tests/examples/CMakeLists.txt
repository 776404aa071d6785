include(guest_test.cmake)
hblsim_add_guest_test(raw_write_test raw_write_test.cpp)
