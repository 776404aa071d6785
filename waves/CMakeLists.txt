find_package(ZLIB REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(hblsim_waves STATIC ${sources})
hblsim_publish_headers(hblsim_waves)
target_link_libraries(hblsim_waves PUBLIC hblsim_rtl PRIVATE ZLIB::ZLIB)
