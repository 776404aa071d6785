find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(Minpack REQUIRED IMPORTED_TARGET GLOBAL cminpack)
find_package(ZLIB REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(hblsim_cli STATIC ${sources})
hblsim_publish_headers(hblsim_cli)
target_compile_definitions(hblsim_cli PUBLIC HBLSIM_VERSION="${PROJECT_VERSION}")
target_link_libraries(hblsim_cli PUBLIC hblsim_analysis hblsim_testbench hblsim_waves hblsim_kernel
                                        hblsim_host
                      PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::Minpack
                              ZLIB::ZLIB)
target_include_directories(hblsim_cli SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
# These run once a command, and optimising their templates would take most of a minute.
set_source_files_properties(options.cpp report.cpp sweep/folder.cpp analysis.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)

add_executable(hblsim main.cpp)
target_link_libraries(hblsim PRIVATE hblsim_cli)
# It is of no use without what it loads into programs.
add_dependencies(hblsim hblsim_preload hbl hbl_shipping)
hblsim_skip_precompiled(temp_dir.cpp)
