pkg_check_modules(Dw REQUIRED IMPORTED_TARGET libdw libelf)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(hblsim_host STATIC ${sources})
hblsim_publish_headers(hblsim_host)
target_link_libraries(hblsim_host PUBLIC hblsim_kernel hblsim_sim
                                  PRIVATE hblsim_channel PkgConfig::Dw)
add_dependencies(hblsim_host hblsim_preload)
