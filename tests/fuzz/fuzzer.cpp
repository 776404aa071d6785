// libFuzzer's entry to the target that HBLSIM_FUZZ_TARGET names.
#include <cstdlib>

#include "tests/fuzz/targets.h"

#ifndef HBLSIM_FUZZ_TARGET  // the linter reads this in a build with no fuzzers
#define HBLSIM_FUZZ_TARGET ioctls
#endif

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t bytes) {
  hblsim::fuzz::HBLSIM_FUZZ_TARGET({data, bytes});
  return 0;
}

// SystemC's library needs the symbol. It is libFuzzer's main() that runs.
extern "C" int sc_main(int /*argc*/, char** /*argv*/) { std::abort(); }
