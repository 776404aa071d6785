# Only `./dev bench` builds these.
add_executable(speed EXCLUDE_FROM_ALL speed.cpp measure.cpp floor.cpp)
hblsim_publish_headers(speed)
target_link_libraries(speed PRIVATE fmt::fmt)

# By name, because Debian's pkg-config files for ns-3 are broken.
add_executable(ns3_stream EXCLUDE_FROM_ALL ns3_stream.cpp)
set_target_properties(ns3_stream PROPERTIES CXX_STANDARD 17)
target_link_libraries(ns3_stream
                      PRIVATE ns3-core ns3-network ns3-internet ns3-point-to-point ns3-traffic-control)
