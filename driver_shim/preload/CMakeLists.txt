find_package(Zydis REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(hblsim_preload SHARED ${sources})
hblsim_publish_headers(hblsim_preload)
target_link_libraries(hblsim_preload PRIVATE hblsim_channel hblsim_file_tree Zydis::Zydis)

# It is loaded into every program and runs in signal handlers: no C++ runtime, no lazy binding,
# and no symbol but the hooks. It starts first, so that it sees the calls of other constructors.
set_target_properties(hblsim_preload PROPERTIES CXX_VISIBILITY_PRESET hidden
                                                VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(hblsim_preload PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics
                       -fasynchronous-unwind-tables -ftls-model=initial-exec -U_FORTIFY_SOURCE)
target_link_options(hblsim_preload PRIVATE LINKER:--as-needed,-z,now,-z,defs,-z,nodelete,-z,initfirst)
