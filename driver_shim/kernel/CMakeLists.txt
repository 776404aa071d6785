add_library(hblsim_kernel STATIC)
hblsim_publish_headers(hblsim_kernel)
target_link_libraries(hblsim_kernel PUBLIC hblsim_sim hblsim_file_tree)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(hblsim_kernel PRIVATE ${sources})
