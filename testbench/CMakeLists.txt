file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(hblsim_testbench STATIC ${sources})
hblsim_publish_headers(hblsim_testbench)
target_link_libraries(hblsim_testbench PUBLIC hblsim_sim hblsim_collectives)
