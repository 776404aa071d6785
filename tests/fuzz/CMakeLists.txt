find_package(Zydis REQUIRED)

add_library(channel_sender SHARED channel_sender.cpp $<TARGET_OBJECTS:hblsim_preload>)
target_include_directories(channel_sender
                           PRIVATE $<TARGET_PROPERTY:hblsim_preload,INCLUDE_DIRECTORIES>)
target_link_libraries(channel_sender PRIVATE hblsim_test_headers Zydis::Zydis)
target_link_options(channel_sender PRIVATE $<TARGET_PROPERTY:hblsim_preload,LINK_OPTIONS>)
set_target_properties(channel_sender PROPERTIES CXX_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_executable(channel_guest channel_guest.cpp)
target_link_libraries(channel_guest PRIVATE channel_sender hblsim_raw_client)

add_library(hblsim_fuzz STATIC channel.cpp child.cpp gaudi_end.cpp guest.cpp next_end.cpp
            packets.cpp programs.cpp recordings.cpp session.cpp text_files.cpp world.cpp)
# The emulator alone: the target stands in for the rest of the shim.
set(preload ${PROJECT_SOURCE_DIR}/driver_shim/preload)
target_sources(hblsim_fuzz PRIVATE instructions.cpp ${preload}/emulate.cpp ${preload}/decode.cpp
               ${preload}/interpret.cpp)
target_include_directories(hblsim_fuzz PRIVATE $<TARGET_PROPERTY:hblsim_preload,INCLUDE_DIRECTORIES>)
target_link_libraries(hblsim_fuzz PRIVATE hblsim_channel Zydis::Zydis)
target_link_libraries(hblsim_fuzz PUBLIC hblsim_test_main hblsim_cli hblsim_raw_client)
target_precompile_headers(hblsim_fuzz REUSE_FROM hblsim_test_main)
add_dependencies(hblsim_fuzz channel_guest)

hblsim_add_test(fuzz_test SOURCES fuzz_test.cpp findings_test.cpp
                LIBRARIES hblsim_fuzz hblsim_channel)
target_compile_definitions(fuzz_test PRIVATE TEST_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

if(HBLSIM_SANITIZE)
  target_compile_options(hblsim_fuzz PRIVATE -O1)
  foreach(target ioctls channel instructions work packets recordings config topology traffic)
    add_executable(fuzz_${target} EXCLUDE_FROM_ALL fuzzer.cpp)
    target_compile_definitions(fuzz_${target} PRIVATE HBLSIM_FUZZ_TARGET=${target})
    target_link_libraries(fuzz_${target} PRIVATE hblsim_fuzz)
    target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
  endforeach()
endif()
