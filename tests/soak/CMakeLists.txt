add_executable(soak_guest conductor.cpp end.cpp)
target_compile_options(soak_guest PRIVATE -O1)  # it makes and compares gigabytes
target_link_libraries(soak_guest PRIVATE hbl_verbs hblsim_test_headers)

hblsim_add_test(soak_test SOURCES soak_test.cpp NEEDS hblsim soak_guest)
target_compile_definitions(soak_test PRIVATE HBLSIM_SANITIZE=$<BOOL:${HBLSIM_SANITIZE}>)
