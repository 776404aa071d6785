add_library(hblsim_raw_client STATIC raw_client.cpp)
target_link_libraries(hblsim_raw_client PUBLIC hblsim_test_headers)

hblsim_add_test(kernel_test
  SOURCES rig.cpp requests_test.cpp memory_test.cpp traffic_test.cpp
  LIBRARIES hblsim_kernel hblsim_raw_client)
