# Only `./dev bench` builds these.
add_executable(speed EXCLUDE_FROM_ALL speed.cpp rows.cpp measure.cpp)
hblsim_publish_headers(speed)
target_link_libraries(speed PRIVATE fmt::fmt)

# By name, because Debian's pkg-config files for ns-3 are broken.
add_executable(ns3_stream EXCLUDE_FROM_ALL ns3_stream.cpp)
set_target_properties(ns3_stream PROPERTIES CXX_STANDARD 17)
target_link_libraries(ns3_stream
                      PRIVATE ns3-core ns3-network ns3-internet ns3-point-to-point ns3-traffic-control)

add_executable(register_pages EXCLUDE_FROM_ALL programs/register_pages.c)
target_link_libraries(register_pages PRIVATE ibverbs)

# Likewise, so that MPI need not be there when the build is configured.
add_executable(mpi_all_reduce EXCLUDE_FROM_ALL programs/mpi_all_reduce.c)
target_include_directories(mpi_all_reduce SYSTEM PRIVATE /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}/mpi)
target_link_libraries(mpi_all_reduce PRIVATE mpi)
