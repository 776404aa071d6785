# Headers at the paths that earlier releases document. Only users' projects include them.
add_library(hblsim_compat INTERFACE)
target_include_directories(hblsim_compat INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_compile_features(hblsim_compat INTERFACE cxx_std_20)
target_compile_definitions(hblsim_compat INTERFACE FMT_DEPRECATED_HEAVY_CORE)
target_link_libraries(hblsim_compat INTERFACE hblsim_testbench)
