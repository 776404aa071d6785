# Runs at installation. It installs the model's public headers, which the manual lists, and all that
# they and the headers of compat/ include.
cmake_policy(VERSION 3.25)

function(_hblsim_install_headers)
  set(root ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../..)
  file(GLOB_RECURSE waiting RELATIVE ${root} ${root}/compat/*.h)
  list(APPEND waiting ${ARGN})
  set(seen "")
  while(waiting)
    list(POP_FRONT waiting header)
    if(header IN_LIST seen OR EXISTS ${root}/compat/${header})
      continue()
    endif()
    list(APPEND seen ${header})
    file(STRINGS ${root}/${header} includes REGEX "^#include \"")
    list(TRANSFORM includes REPLACE "^#include \"([^\"]+)\".*" "\\1")
    list(APPEND waiting ${includes})
  endwhile()

  list(FILTER seen EXCLUDE REGEX "^(compat|congestion|formats)/")
  foreach(header IN LISTS seen)
    cmake_path(GET header PARENT_PATH folder)
    file(INSTALL ${root}/${header} DESTINATION ${CMAKE_INSTALL_PREFIX}/include/hblsim/${folder}
         MESSAGE_LAZY)
  endforeach()
  return(PROPAGATE CMAKE_INSTALL_MANIFEST_FILES)
endfunction()

_hblsim_install_headers(
  rtl_model/harness.h
  sim/card.h
  sim/config/card_params.h
  sim/config/site.h
  sim/core/run_ahead.h
  sim/core/seam.h
  sim/core/timed_event.h
  sim/fabric/link.h
  sim/fabric/switch.h
  sim/gaudi/contexts.h
  sim/probes/log.h
  sim/probes/probe.h
  testbench/driver/bench.h
  testbench/driver/work_request.h)
