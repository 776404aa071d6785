hblsim_add_rtl_plugin(echo TOP echo SOURCES ${PROJECT_SOURCE_DIR}/rtl_model/example/echo.sv)
hblsim_add_rtl_plugin(arp_asker TOP arp_asker SOURCES arp_asker.sv)

add_library(wrapped_port MODULE wrapped_port.cpp)
target_link_libraries(wrapped_port PRIVATE hblsim_rtl hblsim_rtl_blocks)
target_link_options(wrapped_port PRIVATE LINKER:-Bsymbolic)
set_target_properties(wrapped_port PROPERTIES PREFIX "")

hblsim_add_test(rtl_port_test SOURCES port_test.cpp LIBRARIES fmt::fmt
                NEEDS hblsim hbl_perf echo arp_asker wrapped_port)
