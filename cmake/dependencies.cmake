find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# A project that holds this one may bring its own fmt, of any release.
if(NOT TARGET fmt::fmt)
  find_package(fmt REQUIRED)
endif()
# From release 12, <fmt/core.h> declares fmt::format only if asked.
if(fmt_VERSION VERSION_GREATER_EQUAL 12 OR NOT PROJECT_IS_TOP_LEVEL)
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)
endif()

pkg_check_modules(SystemC REQUIRED IMPORTED_TARGET systemc)
# Debian builds SystemC as C++17, and its link-time version check encodes the language level.
target_compile_definitions(PkgConfig::SystemC
                           INTERFACE SC_CPLUSPLUS=201703L SC_INCLUDE_DYNAMIC_PROCESSES)

pkg_check_modules(Ibverbs REQUIRED IMPORTED_TARGET libibverbs)
