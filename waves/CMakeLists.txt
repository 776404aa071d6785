# GTKWave's FST library, as Verilator ships it.
find_package(ZLIB REQUIRED)
set(fst ${HBLSIM_VERILATOR_INCLUDE}/gtkwave)
add_library(hblsim_fst STATIC ${fst}/fstapi.c ${fst}/fastlz.c ${fst}/lz4.c)
target_compile_definitions(hblsim_fst PRIVATE FST_CONFIG_INCLUDE="fst_config.h")
target_compile_options(hblsim_fst PRIVATE -O1 -w)
target_include_directories(hblsim_fst SYSTEM PUBLIC ${HBLSIM_VERILATOR_INCLUDE})
target_link_libraries(hblsim_fst PUBLIC ZLIB::ZLIB)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(hblsim_waves STATIC ${sources})
hblsim_publish_headers(hblsim_waves)
target_link_libraries(hblsim_waves PUBLIC hblsim_rtl PRIVATE hblsim_fst)
