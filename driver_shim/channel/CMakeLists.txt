add_library(hblsim_channel INTERFACE)
hblsim_publish_headers(hblsim_channel)

# The channel's version follows from the sources, so nobody has to remember to raise it.
file(GLOB SOURCES CONFIGURE_DEPENDS *.h ../file_tree/*.h ../preload/*.h ../preload/*.cpp
     ../host/*.h ../host/*.cpp)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/include)
set(OUTPUT ${generated}/driver_shim/channel/version.h)
include(version.cmake)  # for tools that read the sources before any build
add_custom_command(OUTPUT ${OUTPUT} DEPENDS ${SOURCES} version.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${SOURCES}" -DOUTPUT=${OUTPUT}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/version.cmake)
add_custom_target(hblsim_channel_version DEPENDS ${OUTPUT})
add_dependencies(hblsim_channel hblsim_channel_version)
target_include_directories(hblsim_channel INTERFACE $<BUILD_INTERFACE:${generated}>)
