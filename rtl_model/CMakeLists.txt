set(generated ${PROJECT_BINARY_DIR}/include/rtl)
file(MAKE_DIRECTORY ${generated})
set(HBLSIM_RTL_PATH ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/rtl ${PROJECT_SOURCE_DIR}/compat/rtl
    CACHE INTERNAL "")
include(plugin/HblsimRtl.cmake)

# It takes the one source that it needs, so that Verilator need not wait for the whole model.
add_executable(generate_formats tools/generate_formats.cpp ../sim/gaudi/qp_error.cpp)
target_include_directories(generate_formats PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(generate_formats PRIVATE -O0)
set_target_properties(generate_formats PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
add_custom_command(OUTPUT ${generated}/hbl.svh COMMAND generate_formats ${generated}/hbl.svh
                   DEPENDS generate_formats)
add_custom_target(hblsim_rtl_formats DEPENDS ${generated}/hbl.svh)

# The coverage build is the same blocks again, as plug-ins that count.
add_library(hblsim_rtl_blocks STATIC)
add_custom_target(rtl_coverage)
foreach(block qp_context wqe_fetch mmu cq_writer)
  set(design TOP ${block} SOURCES rtl/${block}.sv VERILATOR_ARGS -DHBL_FIRST_INDEX)
  _hblsim_verilate(hblsim_rtl_blocks hblsim_rtl_${block} ${design})
  set_property(SOURCE ${CMAKE_CURRENT_BINARY_DIR}/hblsim_rtl_blocks.${block}.cpp APPEND
               PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
  hblsim_add_rtl_plugin(${block}_coverage ${design} COVERAGE)
  set_target_properties(${block}_coverage PROPERTIES EXCLUDE_FROM_ALL ON)
  add_dependencies(rtl_coverage ${block}_coverage)
endforeach()
# Loops in place of straight code for its wide buses halve the time to compile it.
_hblsim_verilate(hblsim_rtl_blocks hblsim_rtl_port_design TOP port SOURCES rtl/port/port.sv
                 INCLUDE_DIRS rtl/port VERILATOR_ARGS --expand-limit 4 --unroll-count 8)

file(GLOB sources CONFIGURE_DEPENDS *.cpp blocks/*.cpp exercise/*.cpp port/*.cpp scoreboard/*.cpp
     vectors/*.cpp)
add_library(hblsim_rtl STATIC ${sources})
hblsim_publish_headers(hblsim_rtl)
target_link_libraries(hblsim_rtl PUBLIC hblsim_sim
                      PRIVATE hblsim_rtl_blocks ${CMAKE_DL_LIBS})

# `python3 -m hblsim.bridge` makes a copy of this plug-in for each design.
add_library(hblsim_bridge MODULE bridge/bridge.cpp)
target_link_libraries(hblsim_bridge PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(hblsim_bridge PRIVATE plugin)
set_target_properties(hblsim_bridge PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden)
