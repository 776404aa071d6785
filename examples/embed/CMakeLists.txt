# A project of its own: copy this folder anywhere. docs/guides/embedding.md explains it.
cmake_minimum_required(VERSION 3.25)
project(my_project C CXX)

find_package(hblsim 0.1 REQUIRED COMPONENTS card provider)
enable_testing()

# The card, in a SystemC platform of ours.
add_executable(platform platform.cpp)
target_link_libraries(platform PRIVATE hblsim::card hblsim::card_rtl)
add_test(NAME platform COMMAND platform)
add_test(NAME platform_with_rtl COMMAND platform all)

# A verbs program, tested on simulated cards.
add_executable(verbs_write verbs_write.c)
target_link_libraries(verbs_write PRIVATE hblsim::provider)
hblsim_add_run_test(write_on_gaudi2 OPTIONS --strict COMMAND verbs_write)
hblsim_add_run_test(write_on_a_lossy_gaudi3 OPTIONS --chip gaudi3 --fault link.drop=5%
                    COMMAND verbs_write)
