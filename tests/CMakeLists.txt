find_package(GTest REQUIRED)
include(GoogleTest)

# Tests spend their time in the product's code, so theirs is built for a quick compile.
add_compile_options(-O0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_library(hblsim_test_headers INTERFACE)
hblsim_publish_headers(hblsim_test_headers)

add_library(hblsim_test_main STATIC support/systemc_main.cpp support/command.cpp)
target_link_libraries(hblsim_test_main PUBLIC hblsim_test_headers GTest::gmock PkgConfig::SystemC)
hblsim_precompile(hblsim_test_main gmock/gmock.h)

# hblsim_add_test(NAME SOURCES file... [LIBRARIES target...] [NEEDS target...]
#                 [PREFIX text] [EXCLUDE pattern...])
# Each test runs in a process of its own, because SystemC elaborates only once. Those of a suite
# whose name starts with "Long" run only under `./dev test --long`.
function(hblsim_add_test name)
  cmake_parse_arguments(arg "" "PREFIX" "SOURCES;LIBRARIES;NEEDS;EXCLUDE" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE hblsim_test_main ${arg_LIBRARIES})
  target_precompile_headers(${name} REUSE_FROM hblsim_test_main)
  if(arg_NEEDS)
    add_dependencies(${name} ${arg_NEEDS})
  endif()
  set(options NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST)
  if(arg_PREFIX)
    list(APPEND options TEST_PREFIX ${arg_PREFIX})
  endif()
  string(JOIN : left_out "Long*:*/Long*" ${arg_EXCLUDE})
  gtest_discover_tests(${name} TEST_FILTER "-${left_out}" ${options}
                       PROPERTIES TIMEOUT 300 ENVIRONMENT HBLSIM_CHECK_INVARIANTS=1)
  gtest_discover_tests(${name} TEST_FILTER "Long*:*/Long*" ${options}
                       PROPERTIES TIMEOUT 3600 LABELS long ENVIRONMENT HBLSIM_CHECK_INVARIANTS=1)
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt sim/*/CMakeLists.txt
     driver_shim/*/CMakeLists.txt testbench/*/CMakeLists.txt)
foreach(list_file ${folders})
  cmake_path(GET list_file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
