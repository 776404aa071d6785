file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(hblsim_analysis STATIC ${sources})
hblsim_publish_headers(hblsim_analysis)
target_link_libraries(hblsim_analysis PUBLIC hblsim_sim)
