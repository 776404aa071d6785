# The Debian package that `./dev package` makes.
set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "The hblsim maintainers <maintainers@hblsim.example>"
    CACHE STRING "The Maintainer field of the .deb")
set(CPACK_PACKAGE_DESCRIPTION [[
A preloaded shim stands in for the kernel. Behind it, a cycle-approximate
SystemC model of the NIC fetches an unmodified program's work requests, moves
its bytes and writes its completions. It needs no root, kernel module or
virtual machine.

The suggested development packages are for find_package(hblsim).]])
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/package/debian_files.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS usr/lib/hblsim usr/lib/hblsim/shipping/build/lib)
# Without the providers' folder in /etc, libibverbs warns in every program.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ibverbs-providers, ibverbs-utils")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gnuplot-nox | gnuplot")
string(JOIN ", " CPACK_DEBIAN_PACKAGE_SUGGESTS perftest gtkwave tshark bash-completion
       cmake make ninja-build g++ pkgconf libibverbs-dev libsystemc-dev libfmt-dev libtomlplusplus-dev libisal-dev
       libpcap-dev verilator python3 iverilog)
include(CPack)
