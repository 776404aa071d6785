cmake_minimum_required(VERSION 3.25)
project(hblsim VERSION 0.2.0 LANGUAGES C CXX
        DESCRIPTION "simulator that runs RDMA programs for Intel Gaudi without a board")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

option(HBLSIM_WERROR "Treat compiler warnings as errors" OFF)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers $<$<BOOL:${HBLSIM_WERROR}>:-Werror>)

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)
include(cmake/precompiled.cmake)
option(HBLSIM_SANITIZE "Build with sanitizers, and build the fuzzers; needs Clang" OFF)
if(HBLSIM_SANITIZE)
  include(cmake/sanitize.cmake)
endif()

foreach(part formats sim driver_shim/channel driver_shim/preload driver_shim/kernel
             driver_shim/host analysis testbench rtl_model waves provider examples hbl_perf cli
             benchmarks compat)
  add_subdirectory(${part})
endforeach()
foreach(target hblsim_sim hblsim_analysis hblsim_testbench hblsim_kernel hblsim_host hblsim_rtl
               hblsim_cli)
  hblsim_precompile(${target} fmt/format.h)
endforeach()

include(cmake/install.cmake)
include(cmake/deb.cmake)

option(BUILD_TESTING "Build the tests" ON)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
