# libhbl also builds on its own, with only libibverbs: cmake -S provider -B build-provider
if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(libhbl LANGUAGES CXX)
  include(../cmake/compiler.cmake)
  include(../cmake/layers.cmake)
  add_subdirectory(../formats formats)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(Ibverbs REQUIRED IMPORTED_TARGET libibverbs)

foreach(header hbldv.h hbldv_next.h)
  configure_file(include/infiniband/${header} ${PROJECT_BINARY_DIR}/include/infiniband/${header} COPYONLY)
endforeach()

add_library(hblsim_provider_headers INTERFACE)
hblsim_publish_headers(hblsim_provider_headers)

# What the two ABIs share.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS common/*.cpp gaudi/*.cpp next/*.cpp)
add_library(hbl_objects OBJECT plug_in.cpp ${sources})
set_target_properties(hbl_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(hbl_objects PRIVATE ${PROJECT_BINARY_DIR}/include)
target_link_libraries(hbl_objects PUBLIC PkgConfig::Ibverbs hblsim_provider_headers hblsim_formats
                                         ${CMAKE_DL_LIBS})
target_compile_options(hbl_objects PUBLIC -fno-semantic-interposition)

# A libhbl.so.1, with the ABI of the headers that the caller gives `target`.
function(hblsim_add_libhbl target)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_library(${target} SHARED ${here}/hbldv.cpp ${here}/structures.cpp)
  target_link_libraries(${target} PRIVATE hbl_objects)
  # libibverbs has no way to unregister a provider, so this one must never be unloaded.
  target_link_options(${target} PRIVATE LINKER:--version-script=${here}/libhbl.map,-z,nodelete,-z,defs)
  # RUNPATH, unlike RPATH, yields to `hblsim run --provider`.
  target_link_options(${target} INTERFACE LINKER:--enable-new-dtags)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME hbl SOVERSION 1
                                             LINK_DEPENDS ${here}/libhbl.map)

  # libibverbs looks for a plug-in under a name that holds its private version.
  foreach(version 34 57 59 64 65)
    set(link $<TARGET_FILE_DIR:${target}>/libhbl-rdmav${version}.so)
    add_custom_command(TARGET ${target} POST_BUILD
      COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_SONAME_FILE_NAME:${target}> ${link})
    set_property(TARGET ${target} APPEND PROPERTY HBLSIM_PLUGIN_LINKS ${link})
  endforeach()
endfunction()

hblsim_add_libhbl(hbl)
target_include_directories(hbl PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_link_libraries(hbl PUBLIC PkgConfig::Ibverbs)

add_subdirectory(shipping)
