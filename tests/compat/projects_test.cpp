// Projects that were written against release 0.1 still build and run.
#include "tests/compat/old_release.h"

namespace hblsim::test {
namespace {

class WrittenFor01 : public OldRelease {
 protected:
  std::string install() const {
    // Naming the only component spares the manifest of the developer's own installation.
    ok("cmake --install " + build_dir().string() + " --component Unspecified --prefix prefix");
    return scratch / "prefix";
  }

  std::string build_and_test(const std::string& project, const std::string& prefix) const {
    return ok("rm -rf b && cmake -S " + project + " -B b -G Ninja -DCMAKE_PREFIX_PATH=" + prefix +
                  " && ninja -C b && ctest --test-dir b -V",
              280);
  }
};

TEST_F(WrittenFor01, TheEmbeddingExampleRuns) {
  const std::string out = build_and_test("embed", build_dir());
  EXPECT_CONTAINS(out, "100000 bytes verified, in 13 packets");
  EXPECT_CONTAINS(out, "0 tests failed out of 3");
}

TEST_F(WrittenFor01, EveryDocumentedNameIsInstalled) {
  EXPECT_CONTAINS(build_and_test(HBLSIM_COMPAT_TESTS "/headers", install()), "all checks hold");
}

using LongWrittenFor01 = WrittenFor01;

TEST_F(LongWrittenFor01, EachDocumentedHeaderGivesItsNamesAlone) {
  for (const std::string& prefix : {install(), build_dir().string()}) {
    EXPECT_CONTAINS(build_and_test(HBLSIM_COMPAT_TESTS "/headers -DALONE=ON", prefix),
                    "all checks hold");
    EXPECT_EQ(ok("ls b/*_h.cpp | wc -l"), "22\n");
  }
}

TEST_F(LongWrittenFor01, AnRtlPluginRuns) {
  EXPECT_CONTAINS(build_and_test("rtl", install()), "0 tests failed out of 1");
}

}  // namespace
}  // namespace hblsim::test
