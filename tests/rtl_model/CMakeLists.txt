# Left out: the tests that hold the model's engines to their parameters, which RTL does not follow,
# one of checks that our RTL lacks, and one whose bound on a saturated PCIe link leaves no room for
# ports that keep in step, as docs/reference/rtl-port.md explains.
hblsim_add_test(rtl_card_test SOURCES rtl_engines.cpp LIBRARIES hblsim_card_tests hblsim_rtl
                PREFIX Rtl EXCLUDE *every_parameter_moves* *sum_of_its_parameters* *tlb_has_its_knee*
                *bound_by_pcie* *legacy_checks*)

hblsim_add_test(rtl_blocks_test
                SOURCES agreement_test.cpp random_test.cpp blocks_rig.cpp ../sim/rig.cpp
                LIBRARIES hblsim_analysis hblsim_rtl hblsim_testbench)

set(example ${PROJECT_SOURCE_DIR}/rtl_model/example/my_cq_writer.sv)
hblsim_add_rtl_plugin(my_cq_writer TOP my_cq_writer SOURCES ${example})
hblsim_add_rtl_plugin(my_buggy_cq_writer TOP my_cq_writer SOURCES ${example}
                      VERILATOR_ARGS -DFORGET_TO_WRAP)
hblsim_add_rtl_plugin(old_wqe_fetch TOP wqe_fetch SOURCES ../compat/0.1/rtl/wqe_fetch.sv)
add_executable(crash_after_doorbell crash_after_doorbell.cpp)
target_link_libraries(crash_after_doorbell PRIVATE hbl_raw)

hblsim_add_test(rtl_command_test SOURCES command_test.cpp LIBRARIES fmt::fmt
                NEEDS hblsim hbl_perf first_write crash_after_doorbell my_cq_writer
                      my_buggy_cq_writer old_wqe_fetch)
target_compile_definitions(rtl_command_test PRIVATE HBLSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

hblsim_add_rtl_plugin(lazy_cq_writer TOP lazy_cq_writer SOURCES designs/lazy_cq_writer.sv)
add_library(queued_block MODULE designs/queued_block.cpp)
set_target_properties(queued_block PROPERTIES PREFIX "")
target_include_directories(queued_block PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(queued_block PRIVATE hblsim_rtl_blocks)
hblsim_add_test(rtl_contract_test SOURCES contract_test.cpp LIBRARIES fmt::fmt
                NEEDS hblsim hbl_perf lazy_cq_writer queued_block)

hblsim_add_rtl_plugin(dpi_cq_writer TOP my_cq_writer
                      SOURCES ${example} designs/dpi_cq_writer.sv designs/dpi_cq_writer.c)
hblsim_add_test(rtl_bridge_test SOURCES bridge_test.cpp
                NEEDS hblsim hbl_perf first_write hblsim_bridge dpi_cq_writer wrapped_port)
target_compile_definitions(rtl_bridge_test PRIVATE HBLSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_subdirectory(port)
