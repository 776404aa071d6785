include(../examples/guest_test.cmake)
hblsim_add_guest_test(provider_test control_test.cpp header_layout.c spy.cpp standard_test.cpp)
set_source_files_properties(header_layout.c PROPERTIES COMPILE_OPTIONS -std=gnu11)

function(add_future_libibverbs name public private)
  set(folder ${PROJECT_BINARY_DIR}/tests/${name})
  file(CONFIGURE OUTPUT ${folder}/versions.map CONTENT
       "IBVERBS_1.6 { ibv_qp_to_qp_ex; }; IBVERBS_1.@public@ {}; IBVERBS_PRIVATE_@private@ {};")
  add_library(${name} SHARED future_libibverbs.c)
  target_link_options(${name} PRIVATE LINKER:--version-script=${folder}/versions.map)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ibverbs SOVERSION 1
                                           LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()
add_future_libibverbs(new_private_version 18 70)
add_future_libibverbs(new_public_version 19 65)

add_executable(shipping_program shipping_program.c header_layout.c)
target_link_libraries(shipping_program PRIVATE hbl_shipping hblsim_test_headers)
# It takes only the headers.
add_executable(shipping_loader shipping_loader.c)
target_include_directories(shipping_loader PRIVATE ${PROJECT_BINARY_DIR}/shipping/build/include)
target_link_libraries(shipping_loader PRIVATE hblsim_test_headers ${CMAKE_DL_LIBS})

hblsim_add_test(programs_test SOURCES programs_test.cpp shipping_test.cpp
                NEEDS hblsim hbl_perf provider_test new_private_version new_public_version
                      shipping_program shipping_loader)
target_compile_definitions(programs_test PRIVATE TEST_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
