# Turns SystemVerilog into a plug-in for `hblsim run --rtl BLOCK=FILE.so`.
#
#   hblsim_add_rtl_plugin(NAME TOP module SOURCES file...
#                         [INCLUDE_DIRS folder...] [VERILATOR_ARGS argument...] [COVERAGE])
#
# makes NAME.so. SOURCES may include C and C++ files, for the design's DPI imports.
# Includes, and modules in files of their own name, are looked for in INCLUDE_DIRS,
# then among hblsim's: hbl.svh, assertions.svh and the built-in blocks with their parts.
include_guard(GLOBAL)

find_package(Threads REQUIRED)
find_program(HBLSIM_VERILATOR verilator REQUIRED)
execute_process(COMMAND ${HBLSIM_VERILATOR} --getenv VERILATOR_ROOT OUTPUT_VARIABLE root
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(HBLSIM_VERILATOR_INCLUDE ${root}/include CACHE INTERNAL "")

# Verilator's runtime, compiled once. Each plug-in holds a private copy.
set(unity ${CMAKE_CURRENT_BINARY_DIR}/hblsim_verilated.cpp)
file(CONFIGURE OUTPUT ${unity} CONTENT [[
#include "runtime.h"
#define VL_PRINTF hblsim::rtl::runtime::print
#define VL_USER_STOP
#define VL_USER_FINISH
#include <verilated.cpp>
#include <verilated_cov.cpp>
#include <verilated_threads.cpp>
#include <verilated_vcd_c.cpp>
]])
add_library(hblsim_verilated STATIC EXCLUDE_FROM_ALL ${unity} ${CMAKE_CURRENT_LIST_DIR}/runtime.cpp)
set_source_files_properties(${unity} PROPERTIES COMPILE_OPTIONS "-O1;-w")
# On its own, so that only a plug-in with DPI holds it.
set(dpi ${HBLSIM_VERILATOR_INCLUDE}/verilated_dpi.cpp)
target_sources(hblsim_verilated PRIVATE ${dpi})
set_source_files_properties(${dpi} PROPERTIES COMPILE_OPTIONS "-O1;-w"
                            INCLUDE_DIRECTORIES ${HBLSIM_VERILATOR_INCLUDE}/vltstd)
target_include_directories(hblsim_verilated PUBLIC ${CMAKE_CURRENT_LIST_DIR})
target_include_directories(hblsim_verilated SYSTEM PUBLIC ${HBLSIM_VERILATOR_INCLUDE})
target_compile_features(hblsim_verilated PUBLIC cxx_std_17)
target_link_libraries(hblsim_verilated PUBLIC Threads::Threads)
set_target_properties(hblsim_verilated PROPERTIES POSITION_INDEPENDENT_CODE ON
                      CXX_VISIBILITY_PRESET hidden)

# Adds a Verilated model to `target`, with its table under the symbol `entry`.
function(_hblsim_verilate target entry)
  cmake_parse_arguments(arg "COVERAGE" "TOP" "SOURCES;INCLUDE_DIRS;VERILATOR_ARGS" ${ARGN})
  if(NOT arg_TOP OR NOT arg_SOURCES OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${target}: usage: NAME TOP module SOURCES file... [INCLUDE_DIRS folder...] "
                        "[VERILATOR_ARGS argument...] [COVERAGE]")
  endif()
  set(arguments ${arg_VERILATOR_ARGS})
  foreach(folder IN LISTS arg_INCLUDE_DIRS HBLSIM_RTL_PATH)
    cmake_path(ABSOLUTE_PATH folder)
    list(APPEND arguments -y ${folder})
  endforeach()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}.${arg_TOP})
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source)
    if(source MATCHES "\\.c$" AND NOT CMAKE_C_COMPILER_LOADED)
      message(FATAL_ERROR "${target}: ${source} needs C among the project's languages")
    elseif(source MATCHES "\\.(c|cc|cpp|cxx)$")
      # It may include the header of DPI prototypes that Verilator writes.
      target_sources(${target} PRIVATE ${source})
      target_include_directories(${target} SYSTEM PRIVATE ${folder})
    else()
      list(APPEND arguments ${source})
    endif()
  endforeach()
  if(arg_COVERAGE)
    list(APPEND arguments --coverage-line --coverage-toggle)
  endif()

  add_custom_command(
    OUTPUT ${folder}.cpp
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${folder}
    COMMAND ${HBLSIM_VERILATOR} --cc --assert --trace --no-trace-params --no-timing --x-assign unique
            --timescale 1ps/1ps --top-module ${arg_TOP} --prefix V${arg_TOP} --Mdir ${folder} ${arguments}
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${folder} -DMODEL=V${arg_TOP} -DENTRY=${entry}
            -DOUTPUT=${folder}.cpp -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/verilate.cmake
    DEPENDS ${arg_SOURCES} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/verilate.cmake
            $<TARGET_NAME_IF_EXISTS:hblsim_rtl_formats>
    DEPFILE ${folder}.cpp.d
    COMMENT "Verilating ${arg_TOP} for ${target}"
    VERBATIM)
  set_source_files_properties(${folder}.cpp PROPERTIES COMPILE_OPTIONS "-O1;-w"
                              COMPILE_DEFINITIONS VM_COVERAGE=$<BOOL:${arg_COVERAGE}>)
  target_sources(${target} PRIVATE ${folder}.cpp)
  target_link_libraries(${target} PRIVATE hblsim_verilated)
endfunction()

function(hblsim_add_rtl_plugin name)
  add_library(${name} MODULE)
  _hblsim_verilate(${name} hblsim_rtl_entry ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE ${HBLSIM_VERILATOR_INCLUDE}/vltstd)
  set_target_properties(${name} PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden)
  target_link_options(${name} PRIVATE LINKER:-z,defs LINKER:-Bsymbolic)
endfunction()
