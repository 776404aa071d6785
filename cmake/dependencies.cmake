find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
# From release 12, <fmt/core.h> declares fmt::format only if asked.
target_compile_definitions(fmt::fmt
  INTERFACE $<$<VERSION_GREATER_EQUAL:${fmt_VERSION},12>:FMT_DEPRECATED_HEAVY_CORE>)

pkg_check_modules(SystemC REQUIRED IMPORTED_TARGET systemc)
# Debian builds SystemC as C++17, and its link-time version check encodes the language level.
target_compile_definitions(PkgConfig::SystemC
                           INTERFACE SC_CPLUSPLUS=201703L SC_INCLUDE_DYNAMIC_PROCESSES)

pkg_check_modules(Ibverbs REQUIRED IMPORTED_TARGET libibverbs)
