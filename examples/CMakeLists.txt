# The installed copy of this folder builds on its own: cmake -S examples -B build
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(hblsim_examples CXX)
  find_package(hblsim REQUIRED COMPONENTS provider)
  # This folder may be reached through a link.
  file(REAL_PATH ${CMAKE_CURRENT_SOURCE_DIR} here)
  cmake_path(GET here PARENT_PATH manual)
  file(GLOB_RECURSE sources ${manual}/hbl_perf/lib/*.cpp)
  if(NOT sources)
    message(FATAL_ERROR "The examples need the folder hbl_perf beside theirs, in ${manual}")
  endif()
  add_library(hbl_verbs STATIC ${sources})
  target_compile_features(hbl_verbs PUBLIC cxx_std_20)
  target_include_directories(hbl_verbs PUBLIC ${manual})
  target_link_libraries(hbl_verbs PUBLIC hblsim::provider)
  add_library(hbl_shipping ALIAS hblsim::shipping)
endif()

foreach(source first_write lifecycle next/key_cost next/qp_scaling next/stray_write
               next/write_or_read)
  cmake_path(GET source FILENAME program)
  add_executable(${program} ${source}.cpp)
  target_link_libraries(${program} PRIVATE hbl_verbs)
endforeach()
# So that warnings name its lines.
target_compile_options(lifecycle PRIVATE -g -O0)

# It uses the ABI that Intel ships, and so takes only headers from the others' library.
find_package(Threads REQUIRED)
add_executable(all_gather patcher/all_gather.cpp patcher/node.cpp)
target_compile_features(all_gather PRIVATE cxx_std_20)
target_include_directories(all_gather PRIVATE
                           $<TARGET_PROPERTY:hbl_verbs,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(all_gather PRIVATE hbl_shipping Threads::Threads)
