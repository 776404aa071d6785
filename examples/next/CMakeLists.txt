add_library(hbl_verbs STATIC verbs.cpp)
target_link_libraries(hbl_verbs PUBLIC hbl_raw)

foreach(program write_or_read stray_write key_cost qp_scaling)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE hbl_verbs)
endforeach()
target_sources(qp_scaling PRIVATE ../../hbl_perf/ranks.cpp)
target_include_directories(qp_scaling PRIVATE $<TARGET_PROPERTY:hbl_perf,INCLUDE_DIRECTORIES>)
