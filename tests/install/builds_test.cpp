// The other ways to build: a part alone, inside another project, and through ./dev.
#include <gmock/gmock.h>

#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

const std::string kSource = HBLSIM_SOURCE_DIR;

class Fetched : public Shell {
 protected:
  // One project of both examples, which fetches the present sources from a git repository.
  void SetUp() override {
    ok("mkdir repository && tar -C " + kSource +
       " --anchored --exclude=./.git --exclude=./build --exclude='./build-*' -c . |"
       " tar -C repository --no-same-owner -x");
    ok("cd repository && git init -q -b main && git add -A && "
       "git -c user.name=test -c user.email=test@example -c commit.gpgsign=false commit -qm all");
    ok("cp -r repository/examples/embed repository/rtl_model/example . && "
       "sed -i /^find_package/d {embed,example}/CMakeLists.txt");
    scratch.write("CMakeLists.txt", R"(
      cmake_minimum_required(VERSION 3.25)
      project(mine C CXX)
      include(CTest)
      # An fmt of its own, as fetching that gives.
      add_library(my_fmt INTERFACE)
      target_link_libraries(my_fmt INTERFACE -lfmt)
      add_library(fmt::fmt ALIAS my_fmt)
      include(FetchContent)
      FetchContent_Declare(hblsim GIT_REPOSITORY file://${PROJECT_SOURCE_DIR}/repository GIT_TAG main)
      FetchContent_MakeAvailable(hblsim)
      add_subdirectory(embed)
      add_subdirectory(example)
      # Names that a user may well have too.
      foreach(name product speed first_write lifecycle)
        add_custom_target(${name})
      endforeach())");
    ok("cmake -S . -B b -DCMAKE_DISABLE_FIND_PACKAGE_GTest=ON");
  }
};

TEST_F(Fetched, AProjectGetsThePackagesTargetsAndNoneOfOurTests) {
  EXPECT_CONTAINS(ok("ctest --test-dir b -N"), "Total Tests: 5\n");
  EXPECT_EQ(ok("cmake --install b --prefix prefix > /dev/null; ls -d prefix b/CPack*; true"), "");
  EXPECT_EQ(ok("grep -rl -e -Werror --include=flags.make b; true"), "");
  EXPECT_EQ(ok("grep -e -W b/embed/CMakeFiles/platform.dir/flags.make; true"), "");
}

using LongFetched = Fetched;

TEST_F(LongFetched, AProjectBuildsAndPassesItsTests) {
  EXPECT_CONTAINS(ok("cmake --build b -j $(nproc) && ctest --test-dir b", 3500),
                  "0 tests failed out of 5");
}

class ProviderAlone : public Shell {
 protected:
  void SetUp() override {
    ok("cmake -S " + kSource + "/provider -B b -G Ninja -DHBLSIM_WERROR=ON");
  }
};

TEST_F(ProviderAlone, NeedsOnlyLibibverbs) {
  EXPECT_EQ(ok("sed -n 's/_MODULE_NAME:INTERNAL=.*//p' b/CMakeCache.txt"), "Ibverbs\n");
  ok("ninja -C b CMakeFiles/hbl_objects.dir/plug_in.cpp.o");
}

using LongProviderAlone = ProviderAlone;

TEST_F(LongProviderAlone, BuildsAndCarriesAWrite) {
  ok("ninja -C b", 900);
  const std::string out = ok(
      "hblsim run --provider b/lib --log=ioctl -n 2 -- hbl_perf write-bw --iters 4 --check 2>&1");
  EXPECT_CONTAINS(out, scratch / "b/lib/libhbl");
  EXPECT_CONTAINS(out, "data check passed");
}

// The real script, on a project of one source that draws a warning.
using Dev = Shell;

TEST_F(Dev, WarningsFailTheTestsButNotABuild) {
  ok("cp " + kSource + "/{dev,CMakePresets.json} . && touch packages.txt");
  scratch.write("clean.c", "int main(void) { return 0; }\n");
  scratch.write("warns.c", "int main(void) { int unused; return 0; }\n");
  scratch.write("CMakeLists.txt", R"(
    cmake_minimum_required(VERSION 3.25)
    project(small C)
    include()" + kSource + R"(/cmake/compiler.cmake)
    add_executable(product warns.c)
    add_executable(rtl_coverage clean.c)
    install(TARGETS product)
    enable_testing()
    add_test(NAME runs COMMAND product))");

  EXPECT_CONTAINS(ok("./dev build"), "warning: unused variable");
  const Outcome strict = sh("./dev test");
  EXPECT_NE(strict.status, 0);
  EXPECT_CONTAINS(strict.out, "error: unused variable");
  EXPECT_CONTAINS(ok("./dev install prefix"), "warning: unused variable");

  // Once the tests have passed, a change of mode compiles nothing again.
  ok("cp clean.c warns.c && ./dev test");
  EXPECT_THAT(ok("./dev install prefix && ./dev test"),
              testing::Not(testing::HasSubstr("Building")));
}

}  // namespace
}  // namespace hblsim::test
