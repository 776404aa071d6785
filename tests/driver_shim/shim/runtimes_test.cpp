// Runtimes that make their own system calls, or bind their own symbols. Each test builds its
// program, as a user would.
#include "tests/driver_shim/shim/programs.h"

namespace hblsim::test {
namespace {

using testing::HasSubstr;

struct Sanitizer {
  const char* compiler;
  const char* name;
  const char* finding;
};

class Sanitized : public Programs, public testing::WithParamInterface<Sanitizer> {};

TEST_P(Sanitized, BehavesAsItDoesNatively) {
  const auto [compiler, name, finding] = GetParam();
  // MemorySanitizer stops in libibverbs' own libraries, which are not built for it.
  const char* libraries = name == std::string("memory") ? "" : " -Wl,--no-as-needed -libverbs";
  pass(std::string(compiler) + " -g -fsanitize=" + name +
       " " TEST_SOURCE_DIR "/guest/sanitized.c -o program" + libraries);
  // Address randomisation can be too wide for older sanitizers, and hblsim turns it off too.
  const std::string natively = "setarch -R ./program ";
  const Finished clean = pass("sim -- ./program");
  EXPECT_EQ(clean.out, pass(natively).out);
  EXPECT_EQ(clean.err, "");
  const Finished buggy = script(std::string("sim -- ./program ") + name);
  EXPECT_EQ(buggy.status, script(natively + name).status);
  EXPECT_THAT(buggy.err, HasSubstr(finding));
}

std::vector<Sanitizer> sanitizers_of(const char* compiler) {
  std::vector<Sanitizer> all{{compiler, "address", "heap-buffer-overflow"},
                             {compiler, "thread", "data race"},
                             {compiler, "leak", "detected memory leaks"},
                             {compiler, "undefined", "signed integer overflow"}};
  if (compiler == std::string("clang")) all.push_back({compiler, "memory", "uninitialized"});
  return all;
}

std::string name_of(const testing::TestParamInfo<Sanitizer>& info) { return info.param.name; }

INSTANTIATE_TEST_SUITE_P(Gcc, Sanitized, testing::ValuesIn(sanitizers_of("gcc")), name_of);
INSTANTIATE_TEST_SUITE_P(LongClang, Sanitized, testing::ValuesIn(sanitizers_of("clang")), name_of);

using Runtimes = Programs;

TEST_F(Runtimes, ALibraryLoadedWithDeepBindOpensACard) {
  scratch_.write("script", R"(
import ctypes, os
verbs = ctypes.CDLL("libibverbs.so.1", os.RTLD_NOW | os.RTLD_DEEPBIND)
verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
verbs.ibv_open_device.restype = ctypes.c_void_p
count = ctypes.c_int()
devices = verbs.ibv_get_device_list(ctypes.byref(count))
print(count.value, verbs.ibv_open_device(ctypes.c_void_p(devices[0])) is not None)
)");
  EXPECT_EQ(pass("sim --chip next -- /usr/bin/python3 script").out, "2 True\n");
}

TEST_F(Runtimes, OpenMpRunsOnSimulatedTime) {
  scratch_.write("main.c", R"(
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
  const double start = omp_get_wtime();
  int order = 0;
#pragma omp parallel num_threads(4)
  for (int round = 0; round < 2; ++round) {
    sleep(1000 * (4 - omp_get_thread_num()));
#pragma omp critical
    order = 10 * order + omp_get_thread_num();
#pragma omp barrier
  }
  printf("%d %.0f\n", order, omp_get_wtime() - start);
}
)");
  pass("gcc -fopenmp main.c -o program -Wl,--no-as-needed -libverbs");
  EXPECT_EQ(pass_reproducibly("sim -- ./program").out, "32103210 8000\n");
}

}  // namespace
}  // namespace hblsim::test
