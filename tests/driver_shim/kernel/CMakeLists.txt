add_library(hblsim_raw_client STATIC raw_client.cpp)
target_link_libraries(hblsim_raw_client PUBLIC hblsim_test_headers)

add_executable(raw_program raw_program.cpp)
target_link_libraries(raw_program PRIVATE hblsim_raw_client)
# Warnings name its lines.
target_compile_options(raw_program PRIVATE -g)

add_executable(remap_program remap_program.cpp pinned_region.cpp)
target_link_libraries(remap_program PRIVATE hbl_verbs hblsim_test_headers)
target_compile_options(remap_program PRIVATE -g)

hblsim_add_test(kernel_test
  SOURCES rig.cpp requests_test.cpp memory_test.cpp traffic_test.cpp programs_test.cpp
          pinned_dma_test.cpp pinning_test.cpp stall_test.cpp wiring_test.cpp gaudi3_test.cpp
          collective_test.cpp queries_test.cpp
  LIBRARIES hblsim_kernel hblsim_raw_client
  NEEDS hblsim hbl_perf next_verbs_test raw_program remap_program lifecycle)
