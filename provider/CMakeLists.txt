foreach(header hbldv.h hbldv_next.h)
  configure_file(include/infiniband/${header} ${PROJECT_BINARY_DIR}/include/infiniband/${header} COPYONLY)
endforeach()

add_library(hblsim_provider_headers INTERFACE)
hblsim_publish_headers(hblsim_provider_headers)

add_library(hbl SHARED
  context.cpp cq.cpp device.cpp error.cpp hbldv.cpp kernel.cpp kernel_qp.cpp library.cpp objects.cpp
  qp.cpp queries.cpp verbs.cpp
  next/context.cpp next/cq.cpp next/objects.cpp next/qp.cpp next/rings.cpp next/send.cpp
  next/srq.cpp next/verbs.cpp
  standard/address_space.cpp standard/batch.cpp standard/completions.cpp standard/connection.cpp
  standard/path.cpp standard/regions.cpp standard/send_queue.cpp)
target_include_directories(hbl PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_link_libraries(hbl PUBLIC PkgConfig::Ibverbs
                          PRIVATE hblsim_provider_headers hblsim_formats ${CMAKE_DL_LIBS})
target_compile_options(hbl PRIVATE -fno-semantic-interposition)
# libibverbs has no way to unregister a provider, so this one must never be unloaded.
set(map ${CMAKE_CURRENT_SOURCE_DIR}/libhbl.map)
target_link_options(hbl PRIVATE LINKER:--version-script=${map},-z,nodelete,-z,defs)
set_target_properties(hbl PROPERTIES SOVERSION 1 LINK_DEPENDS ${map})

# libibverbs looks for a plug-in under a name that holds its private version.
foreach(version 34 57 59 64 65)
  set(link $<TARGET_FILE_DIR:hbl>/libhbl-rdmav${version}.so)
  add_custom_command(TARGET hbl POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_SONAME_FILE_NAME:hbl> ${link})
  set_property(TARGET hbl APPEND PROPERTY HBLSIM_PLUGIN_LINKS ${link})
endforeach()
