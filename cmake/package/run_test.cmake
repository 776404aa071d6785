# Adds a CTest test that runs under `hblsim run`.
#
#   hblsim_add_run_test(NAME [RANKS n] [OPTIONS option...] COMMAND program [arg...] [: program...])
#
# A program may be the name of an executable target.
function(hblsim_add_run_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "RANKS" "OPTIONS;COMMAND")
  if(NOT DEFINED arg_COMMAND OR DEFINED arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES MATCHES RANKS)
    message(FATAL_ERROR "hblsim_add_run_test(${name}): usage: NAME [RANKS n] [OPTIONS option...] "
                        "COMMAND program [arg...]")
  endif()
  set(words "")
  if(DEFINED arg_RANKS)
    list(APPEND words -n ${arg_RANKS})
  endif()
  set(command "")
  set(previous ":")
  foreach(word IN LISTS arg_COMMAND)
    if(previous STREQUAL ":" AND word MATCHES "^[A-Za-z0-9_.:+-]+$")
      # Left to a generator expression, since the target may be defined later.
      set(word "$<IF:$<TARGET_EXISTS:${word}>,$<$<TARGET_EXISTS:${word}>:$<TARGET_FILE:${word}>>,${word}>")
    endif()
    set(previous "${word}")
    string(REPLACE ";" "$<SEMICOLON>" word "${word}")
    list(APPEND command "${word}")
  endforeach()
  add_test(NAME ${name} COMMAND hblsim::hblsim run ${words} ${arg_OPTIONS} -- ${command})
endfunction()
