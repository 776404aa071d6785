# Parsing the standard library is about half of each compile, so the larger targets do it once.
set(CMAKE_PCH_WARN_INVALID OFF)

function(hblsim_precompile target)
  set(headers ${ARGN} algorithm array chrono cstdint cstring deque filesystem functional map memory
      optional set span stdexcept string string_view unordered_map utility variant vector)
  list(TRANSFORM headers REPLACE "(.+)" "$<$<COMPILE_LANGUAGE:CXX>:<\\1$<ANGLE-R>>")
  target_precompile_headers(${target} PRIVATE ${headers})
endfunction()

# With precompiled headers, GCC 12 wrongly finds overflows in some joins of short strings.
function(hblsim_skip_precompiled)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()
