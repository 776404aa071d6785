find_package(nlohmann_json REQUIRED)

add_library(dctcp MODULE ${PROJECT_SOURCE_DIR}/examples/congestion/dctcp.cpp)
target_link_libraries(dctcp PRIVATE hblsim_congestion)
set_target_properties(dctcp PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

hblsim_add_test(network_test SOURCES congestion_test.cpp fabric_test.cpp laws_test.cpp network_run.cpp
                LIBRARIES hblsim_congestion nlohmann_json::nlohmann_json fmt::fmt
                NEEDS hblsim hbl_perf dctcp)
