# The ABI that Intel ships. `shipping` in the build folder is laid out as Intel's RDMA_CORE_ROOT is.
set(root ${PROJECT_BINARY_DIR}/shipping/build)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${root}/lib)

# Intel's libibverbshl is libibverbs with "hl" before the name of each of these.
set(verbs
  ack_async_event ack_cq_events alloc_pd attach_mcast close_device create_ah create_ah_from_wc
  create_comp_channel create_cq create_qp create_srq dealloc_pd dereg_mr destroy_ah
  destroy_comp_channel destroy_cq destroy_qp destroy_srq detach_mcast event_type_str fork_init
  free_device_list get_async_event get_cq_event get_device_guid get_device_index get_device_list
  get_device_name get_pkey_index import_device import_dm import_mr import_pd init_ah_from_wc
  is_fork_initialized modify_qp modify_srq node_type_str open_device port_state_str qp_to_qp_ex
  query_device query_ece query_gid query_pkey query_port query_qp query_qp_data_in_order query_srq
  rate_to_mbps rate_to_mult reg_dmabuf_mr reg_mr reg_mr_iova reg_mr_iova2 rereg_mr resize_cq
  resolve_eth_l2_from_gid set_ece unimport_dm unimport_mr unimport_pd wc_status_str)
list(TRANSFORM verbs PREPEND ibv_)
foreach(name ${verbs} _ibv_query_gid_ex _ibv_query_gid_table mbps_to_ibv_rate mult_to_ibv_rate)
  string(REGEX REPLACE "^(_?)(.+)$" "\\1hl\\2" renamed ${name})
  string(APPEND renames "#define ${name} ${renamed}\n")
  string(APPEND undo_renames "#undef ${name}\n")
  if(NOT name STREQUAL ibv_get_device_list)
    string(APPEND jumps "jump ${renamed}, ${name}\n")
  endif()
endforeach()
configure_file(verbs.h.in ${root}/include/infiniband/verbs.h @ONLY)
foreach(header hbldv.h hbldv_next.h)
  configure_file(../include/infiniband/${header} ${root}/include/infiniband/${header} COPYONLY)
endforeach()
configure_file(jumps.cpp.in jumps.cpp @ONLY)

set(map ${CMAKE_CURRENT_SOURCE_DIR}/libibverbshl.map)
add_library(ibverbshl SHARED ibverbshl.cpp ${CMAKE_CURRENT_BINARY_DIR}/jumps.cpp)
target_link_libraries(ibverbshl PRIVATE PkgConfig::Ibverbs ${CMAKE_DL_LIBS})
target_include_directories(ibverbshl INTERFACE $<BUILD_INTERFACE:${root}/include>)
target_link_options(ibverbshl PRIVATE LINKER:--version-script=${map},-z,defs)
set_target_properties(ibverbshl PROPERTIES SOVERSION 1 LINK_DEPENDS ${map})

# HCL looks up the hlibv_ names through libhbl's handle, so that must need libibverbshl.
hblsim_add_libhbl(hbl_shipping)
target_link_libraries(hbl_shipping PUBLIC ibverbshl)
target_link_options(hbl_shipping PRIVATE LINKER:--no-as-needed,--enable-new-dtags)
set_target_properties(hbl_shipping PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
