add_executable(linux_checks checks.cpp descriptors.cpp ioctls.cpp memory.cpp objects.cpp paths.cpp
                            qp_states.cpp trees.cpp walk.cpp)
target_link_libraries(linux_checks PRIVATE hblsim_test_headers PkgConfig::Ibverbs)

pkg_check_modules(Rdmacm REQUIRED IMPORTED_TARGET librdmacm)
target_sources(linux_checks PRIVATE cm_addresses.cpp cm_connections.cpp)
target_link_libraries(linux_checks PRIVATE PkgConfig::Rdmacm)

hblsim_add_test(linux_test SOURCES linux_test.cpp NEEDS hblsim hbl_perf linux_checks)
target_compile_definitions(linux_test PRIVATE TEST_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
