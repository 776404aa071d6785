# A project of its own: copy this folder anywhere.
cmake_minimum_required(VERSION 3.25)
project(my_rtl CXX)

find_package(hblsim REQUIRED COMPONENTS rtl)

hblsim_add_rtl_plugin(my_cq_writer TOP my_cq_writer SOURCES my_cq_writer.sv)
hblsim_add_rtl_plugin(my_buggy_cq_writer TOP my_cq_writer SOURCES my_cq_writer.sv
                      VERILATOR_ARGS -DFORGET_TO_WRAP)

hblsim_add_rtl_plugin(echo TOP echo SOURCES echo.sv)
set_target_properties(echo PROPERTIES EXCLUDE_FROM_ALL ON)

enable_testing()
hblsim_add_run_test(my_cq_writer_completes_writes RANKS 2
                    OPTIONS --rtl cq_writer=$<TARGET_FILE:my_cq_writer>
                    COMMAND hblsim::hbl_perf write-bw --size 4KiB --check)
