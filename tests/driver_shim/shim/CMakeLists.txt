if(NOT TARGET hblsim)
  return()
endif()

# Guests are built as distributions build programs, since that decides which of libc's functions
# they call and which instructions they run.
function(add_guest name)
  add_executable(${name} guest/main.c ${ARGN})
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE _FORTIFY_SOURCE=2)
  target_compile_options(${name} PRIVATE -O2 -g)
  target_link_libraries(${name} PRIVATE hblsim_test_headers)
endfunction()

add_guest(shim_guest guest/threads.c guest/processes.c guest/descriptors.c guest/signals.c
          guest/lockstep.c guest/paths.c guest/device.c guest/system_calls.c guest/sockets.c)
target_link_libraries(shim_guest PRIVATE m)
set_source_files_properties(guest/paths.c PROPERTIES COMPILE_DEFINITIONS _FILE_OFFSET_BITS=64)

add_guest(verbs_guest guest/traffic.c guest/fast_paths.c)
target_link_libraries(verbs_guest PRIVATE PkgConfig::Ibverbs)

add_guest(verbs_guest_asan guest/traffic.c)
target_compile_options(verbs_guest_asan PRIVATE -fsanitize=address)
target_link_options(verbs_guest_asan PRIVATE -fsanitize=address)
target_link_libraries(verbs_guest_asan PRIVATE PkgConfig::Ibverbs)
if(CMAKE_C_COMPILER_ID STREQUAL Clang)
  # As GCC links it. With the static runtime, threads take a little more simulated time.
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-runtime-dir OUTPUT_VARIABLE runtimes
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  target_link_options(verbs_guest_asan PRIVATE -shared-libasan LINKER:-rpath,${runtimes})
endif()

add_guest(static_guest)
target_link_options(static_guest PRIVATE -static)
set_target_properties(verbs_guest_asan static_guest PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

hblsim_add_test(shim_test SOURCES programs_test.cpp device_test.cpp memory_map_test.cpp
                                  runtimes_test.cpp tsc_mode_test.cpp yield_policy_test.cpp
                LIBRARIES hblsim_host
                NEEDS hblsim shim_guest verbs_guest verbs_guest_asan static_guest)
target_compile_definitions(shim_test PRIVATE TEST_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
