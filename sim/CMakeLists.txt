pkg_check_modules(Toml REQUIRED IMPORTED_TARGET GLOBAL tomlplusplus)
pkg_check_modules(Isal REQUIRED IMPORTED_TARGET GLOBAL libisal)
pkg_check_modules(Pcap REQUIRED IMPORTED_TARGET GLOBAL libpcap)

add_library(hblsim_sim STATIC)
hblsim_publish_headers(hblsim_sim)
target_link_libraries(hblsim_sim PUBLIC hblsim_formats hblsim_congestion PkgConfig::SystemC fmt::fmt
                      PRIVATE PkgConfig::Toml PkgConfig::Isal PkgConfig::Pcap)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(hblsim_sim PRIVATE ${sources})
hblsim_skip_precompiled(card_adapter.cpp)

# Every packet passes through these, so they are one unit, within which the compiler inlines. GCC
# would copy small structures with `rep movs`, which is slow to start.
set(packet_path core/event_loop.cpp core/packet.cpp core/payload.cpp memory/bus.cpp memory/dma.cpp
    memory/mmu.cpp memory/pcie.cpp memory/sparse_memory.cpp port/mac.cpp port/port_services.cpp
    port/scheduler.cpp port/timer.cpp port/tx_buffer.cpp gaudi/qp_table.cpp gaudi/requester.cpp
    gaudi/responder.cpp gaudi/rx.cpp gaudi/rx_operations.cpp gaudi/sender.cpp next/keys.cpp
    next/qp_table.cpp next/requester.cpp next/responder.cpp next/sender.cpp fabric/switch.cpp
    fabric/switch_port.cpp)
set_target_properties(hblsim_sim PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${packet_path} PROPERTIES UNITY_GROUP packet_path)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(strategy vector_loop:512:noalign,libcall:-1:noalign)
  set_source_files_properties(
    ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/hblsim_sim.dir/Unity/unity_packet_path_cxx.cxx
    PROPERTIES COMPILE_OPTIONS
               "$<$<NOT:$<CONFIG:Debug>>:-O3>;-mmemcpy-strategy=${strategy};-mmemset-strategy=${strategy}")
endif()
