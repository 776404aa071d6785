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

file(GLOB_RECURSE sources CONFIGURE_DEPENDS common/*.cpp gaudi/*.cpp next/*.cpp)
add_library(hbl SHARED hbldv.cpp plug_in.cpp ${sources})
target_include_directories(hbl PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_link_libraries(hbl PUBLIC PkgConfig::Ibverbs
                          PRIVATE hblsim_provider_headers hblsim_formats ${CMAKE_DL_LIBS})
target_compile_options(hbl PRIVATE -fno-semantic-interposition)
# libibverbs has no way to unregister a provider, so this one must never be unloaded.
set(map ${CMAKE_CURRENT_SOURCE_DIR}/libhbl.map)
target_link_options(hbl PRIVATE LINKER:--version-script=${map},-z,nodelete,-z,defs)
# RUNPATH, unlike RPATH, yields to `hblsim run --provider`.
target_link_options(hbl INTERFACE LINKER:--enable-new-dtags)
set_target_properties(hbl PROPERTIES SOVERSION 1 LINK_DEPENDS ${map})

# libibverbs looks for a plug-in under a name that holds its private version.
foreach(version 34 57 59 64 65)
  set(link $<TARGET_FILE_DIR:hbl>/libhbl-rdmav${version}.so)
  add_custom_command(TARGET hbl POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_SONAME_FILE_NAME:hbl> ${link})
  set_property(TARGET hbl APPEND PROPERTY HBLSIM_PLUGIN_LINKS ${link})
endforeach()
