add_library(hblsim_sim STATIC)
hblsim_publish_headers(hblsim_sim)
target_link_libraries(hblsim_sim PUBLIC hblsim_formats PkgConfig::SystemC fmt::fmt)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(hblsim_sim PRIVATE ${sources})
