# A project of its own: copy this folder anywhere.
cmake_minimum_required(VERSION 3.25)
project(my_rtl CXX)

find_package(HblsimRtl REQUIRED)

hblsim_add_rtl_plugin(my_cq_writer TOP my_cq_writer SOURCES my_cq_writer.sv)
hblsim_add_rtl_plugin(my_buggy_cq_writer TOP my_cq_writer SOURCES my_cq_writer.sv
                      VERILATOR_ARGS -DFORGET_TO_WRAP)
