hblsim_add_test(api_test SOURCES api_test.cpp LIBRARIES hblsim_api)

# A sanitized library loads only into a sanitized program.
if(NOT HBLSIM_SANITIZE)
  hblsim_add_test(bindings_test SOURCES bindings_test.cpp NEEDS hblsim_api hblsim)
  target_compile_definitions(bindings_test PRIVATE HBLSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endif()
