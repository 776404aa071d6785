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
