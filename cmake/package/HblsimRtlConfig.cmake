# find_package(HblsimRtl) is find_package(hblsim COMPONENTS rtl).
include(CMakeFindDependencyMacro)
find_dependency(hblsim COMPONENTS rtl PATHS "${CMAKE_CURRENT_LIST_DIR}/../hblsim" NO_DEFAULT_PATH)
