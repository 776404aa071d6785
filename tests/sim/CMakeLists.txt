# The tests are a library too, so that they can be run again with other engines in the cards.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_library(hblsim_card_tests OBJECT rig.cpp ${sources})
target_link_libraries(hblsim_card_tests PUBLIC hblsim_analysis hblsim_testbench hblsim_test_main)
target_precompile_headers(hblsim_card_tests REUSE_FROM hblsim_test_main)

hblsim_add_test(card_test SOURCES event_loop.cpp model_engines.cpp next_card.cpp payload.cpp
                LIBRARIES hblsim_card_tests)
