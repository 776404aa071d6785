// Projects that were written against release 0.1 still build and run.
#include "tests/compat/old_release.h"

namespace hblsim::test {
namespace {

class WrittenFor01 : public OldRelease {
 protected:
  std::string build_and_test(const std::string& project) const {
    return ok("cmake -S " + project + " -B b -G Ninja -DCMAKE_PREFIX_PATH=" + build_dir().string() +
                  " && ninja -C b && ctest --test-dir b -V",
              280);
  }
};

TEST_F(WrittenFor01, TheEmbeddingExampleRuns) {
  const std::string out = build_and_test("embed");
  EXPECT_CONTAINS(out, "100000 bytes verified, in 13 packets");
  EXPECT_CONTAINS(out, "0 tests failed out of 3");
}

using LongWrittenFor01 = WrittenFor01;

TEST_F(LongWrittenFor01, AnRtlPluginRuns) {
  EXPECT_CONTAINS(build_and_test("rtl"), "0 tests failed out of 1");
}

}  // namespace
}  // namespace hblsim::test
