cmake_minimum_required(VERSION 3.25)
project(hblsim VERSION 0.2.0 LANGUAGES C CXX
        DESCRIPTION "simulator that runs RDMA programs for Intel Gaudi without a board")

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)
include(cmake/precompiled.cmake)
option(HBLSIM_SANITIZE "Build with sanitizers, and build the fuzzers; needs Clang" OFF)
if(HBLSIM_SANITIZE)
  include(cmake/sanitize.cmake)
endif()

foreach(part formats collectives congestion sim driver_shim/channel driver_shim/file_tree driver_shim/preload
             driver_shim/kernel driver_shim/host analysis testbench rtl_model waves provider hbl_perf cli compat
             api python)
  add_subdirectory(${part})
endforeach()
foreach(target hblsim_sim hblsim_analysis hblsim_testbench hblsim_kernel hblsim_host hblsim_rtl
               hblsim_cli)
  hblsim_precompile(${target} fmt/format.h)
endforeach()
# So that the model can go into a shared library, which a simulator or a platform loads.
foreach(target hblsim_sim hblsim_analysis hblsim_testbench hblsim_rtl_blocks hblsim_rtl)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
endforeach()

# A project that holds this one, as through FetchContent, gets what find_package gives, and no more.
if(NOT PROJECT_IS_TOP_LEVEL)
  add_executable(hblsim::hblsim ALIAS hblsim)
  add_executable(hblsim::hbl_perf ALIAS hbl_perf)
  add_library(hblsim::card ALIAS hblsim_compat)
  add_library(hblsim::card_rtl ALIAS hblsim_rtl)
  add_library(hblsim::api ALIAS hblsim_api)
  add_library(hblsim::provider ALIAS hbl)
  add_library(hblsim::shipping ALIAS hbl_shipping)
  include(cmake/package/run_test.cmake)
  return()
endif()

add_subdirectory(examples)
add_subdirectory(benchmarks)
include(cmake/install.cmake)
include(cmake/deb.cmake)

option(BUILD_TESTING "Build the tests" ON)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
