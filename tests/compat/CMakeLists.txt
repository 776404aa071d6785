# 0.1/ and 0.2/ hold files that those releases wrote or shipped. They never change.
hblsim_add_test(compat_test SOURCES stored_files_test.cpp NEEDS product)
target_compile_definitions(compat_test PRIVATE HBLSIM_COMPAT_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")

# A sanitized library links only into a sanitized program.
if(NOT HBLSIM_SANITIZE)
  target_sources(compat_test PRIVATE projects_test.cpp)
endif()

# Never built here: it tells the linter how to read the projects' sources.
add_library(old_projects OBJECT EXCLUDE_FROM_ALL 0.1/embed/platform.cpp 0.1/embed/verbs_write.c
            headers/old_program.cpp)
target_link_libraries(old_projects PRIVATE hblsim_compat hbl)
