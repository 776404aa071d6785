# A sanitized library links only into a sanitized program, and is not one to install.
if(HBLSIM_SANITIZE)
  return()
endif()

hblsim_add_test(install_test SOURCES builds_test.cpp install_test.cpp LIBRARIES hblsim_sim NEEDS product)
target_compile_definitions(install_test PRIVATE HBLSIM_VERSION="${PROJECT_VERSION}"
                           HBLSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Never built here: it tells the linter how to read the example.
set(example ${PROJECT_SOURCE_DIR}/examples/embed)
add_library(embed_example OBJECT EXCLUDE_FROM_ALL ${example}/platform.cpp ${example}/verbs_write.c)
target_link_libraries(embed_example PRIVATE hblsim_compat hblsim_rtl hbl)
