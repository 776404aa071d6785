// The installed tree, after a move, as its users meet it.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "sim/card.h"
#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Installed : public Shell {
 protected:
  void SetUp() override {
    // Naming the only component spares the manifest of the developer's own installation.
    ok(
        fmt::format("cmake --install {} --component Unspecified --prefix first && "
                    "mv first prefix && chmod -R a+rX .",
                    build_dir().string()));
  }

  // With no way to the build tree's programs.
  std::string use(const std::string& command) const {
    return ok("PATH=$PWD/prefix/bin:/usr/bin:/bin; " + command, 280);
  }

  // The output of CMake on a project of these lines.
  Outcome configure(const std::string& languages, const std::string& lines,
                    const std::string& environment = "") const {
    scratch.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.25)\nproject(mine " +
                                        languages + ")\nenable_testing()\n" + lines);
    return sh("rm -rf b; " + environment +
              " cmake -S . -B b -G Ninja -DCMAKE_PREFIX_PATH=$PWD/prefix");
  }

  std::string build_and_test(const std::string& example) const {
    return use("cp -r prefix/share/doc/hblsim/examples/" + example +
               " mine && cmake -S mine -B b -G Ninja && ninja -C b && ctest --test-dir b -V");
  }

  // What bash offers for the last of these words.
  std::string offers(const std::string& words) const {
    return use(fmt::format(
        ". prefix/share/bash-completion/completions/hblsim; COMP_WORDS=({}); "
        "COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _hblsim $COMP_WORDS; echo -n ${{COMPREPLY[*]}}",
        words));
  }
};

TEST_F(Installed, RunsForAnyUserThroughLinks) {
  const std::string as_user =
      geteuid() == 0 ? "setpriv --reuid 65534 --regid 65534 --clear-groups " : "";
  use("mkdir links && ln -s ../prefix/bin/hblsim ../prefix/bin/hbl_perf links && chmod a+rx links");
  EXPECT_CONTAINS(use(as_user + "links/hblsim run -- ibv_devinfo"), "hca_id:\thbl_1");
  const std::string run = as_user + "links/hblsim run -n 2";
  const std::string transfer = " -- links/hbl_perf write-bw --iters 20 --check";
  EXPECT_CONTAINS(use(run + transfer), "data check passed");
  EXPECT_CONTAINS(use(run + " --rtl all" + transfer), "data check passed");
  EXPECT_EQ(use("hblsim --version; hbl_perf --version"),
            "hblsim " HBLSIM_VERSION "\nhbl_perf " HBLSIM_VERSION "\n");
}

TEST_F(Installed, LeadsBackToNeitherTheBuildNorTheSource) {
  const std::string dynamic = use("readelf -d prefix/bin/* prefix/lib/hblsim/{hbl_perf,*.so}");
  EXPECT_CONTAINS(dynamic, "[libhbl.so.1]");
  EXPECT_THAT(dynamic, Not(testing::ContainsRegex("RPATH|RUNPATH")));
  EXPECT_EQ(use("find prefix -xtype l -o -lname '/*'"), "");
  EXPECT_EQ(use(fmt::format("! grep -rlIF -e {}/ -e $PWD/first -e \"$(sed -n "
                            "'s/^hblsim_SOURCE_DIR:STATIC=//p' {}/CMakeCache.txt)/\" "
                            "prefix/lib prefix/include prefix/share/{{hblsim,pkgconfig}}",
                            build_dir().string(), build_dir().string())),
            "");
}

TEST_F(Installed, ShadowsNoOtherLibhbl) {
  EXPECT_EQ(use("cd prefix; LC_ALL=C; echo * lib/* include/*"),
            "bin include lib share lib/cmake lib/hblsim include/hblsim\n");

  // hbl_perf takes ours only if the loader knows no other.
  const std::string loaded = "LD_DEBUG=files hbl_perf --version 2>&1 | grep 'calling init.*libhbl'";
  EXPECT_CONTAINS(use(loaded), "/prefix/lib/hblsim/libhbl.so.1");
  use("mkdir real && cp prefix/lib/hblsim/libhbl.so.1 real");
  EXPECT_THAT(use("LD_LIBRARY_PATH=$PWD/real " + loaded),
              testing::AllOf(HasSubstr("/real/libhbl.so.1"), Not(HasSubstr("/prefix/"))));

  // So does a program that was linked against ours.
  use("cc prefix/share/doc/hblsim/examples/embed/verbs_write.c "
      "$(PKG_CONFIG_PATH=prefix/share/pkgconfig pkg-config --cflags --libs hblsim-provider)");
  EXPECT_THAT(use("ldd a.out"), Not(HasSubstr("prefix/")));
  EXPECT_EQ(use("hblsim run -- ./a.out"), "262144 bytes verified\n");
}

TEST_F(Installed, HasThePublicHeadersAndOnlyWhatTheyInclude) {
  const std::string headers = use("cd prefix/include/hblsim; find * -name '*.h' | tee $OLDPWD/all");
  for (const char* header : {"sim/card.h", "testbench/driver/bench.h", "sim/bench/bench.h"}) {
    EXPECT_CONTAINS(headers, header);
  }
  for (const char* internal : {"sim/next/", "sim/port/tx", "testbench/stress/"}) {
    EXPECT_THAT(headers, Not(HasSubstr(internal)));
  }
  EXPECT_EQ(use("grep -rhoP '^#include \"\\K[^\"]+' prefix/include | grep -vxFf all; true"), "");
}

TEST_F(Installed, ManPagesAndCompletionHaveEveryCommandAndOption) {
  scratch.write("check.sh", R"sh(
    . prefix/share/bash-completion/completions/hblsim
    for program in hblsim hbl_perf; do
      for command in '' $($program --help | sed -n '/^Subcommands/,/^$/s/^  \([^ ]*\).*/\1/p'); do
        page=$(zcat prefix/share/man/man1/$program${command:+-$command}.1.gz |
               groff -man -ww -Tascii -P-cbou -rLL=200n)
        COMP_WORDS=($program $command -)
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _hblsim $program
        for option in $($program $command --help | grep -o '^  -[^ ]*' | tr , ' '); do
          grep -qE -- "^ +(-[^ ]+, )*$option([ ,]|$)" <<<"$page" || echo "no page has $option" >&2
          [[ " ${COMPREPLY[*]} " == *" $option "* ]] || echo "bash does not offer $option" >&2
          echo $program $command $option
        done
      done
    done)sh");
  const std::string checked = use("bash check.sh 2>faults");
  EXPECT_EQ(read_file(scratch / "faults"), "");
  EXPECT_GT(std::ranges::count(checked, '\n'), 150);
  EXPECT_CONTAINS(checked, "hblsim run --pcap\n");
  EXPECT_CONTAINS(checked, "hbl_perf write-bw --qp-timeout\n");

  EXPECT_EQ(offers("hblsim sw"), "sweep");
  EXPECT_EQ(offers("hblsim sweep --topo"), "--topology");
  EXPECT_EQ(offers("hblsim params --format t"), "text toml");
  EXPECT_EQ(offers("hblsim run --cpu = n"), "none");
  EXPECT_EQ(offers("hblsim run --report ''"), "");
  EXPECT_EQ(offers("hblsim run -- true : hbl_pe"), "hbl_perf");
  EXPECT_EQ(offers("hbl_perf write-bw --memory ''"), "host huge device");
}

TEST_F(Installed, AnotherProjectEmbedsTheCardAndRunsItsTests) {
  const std::string out = build_and_test("embed");
  EXPECT_CONTAINS(out, "100000 bytes verified, in 13 packets");  // of 8 KiB
  EXPECT_CONTAINS(out, "262144 bytes verified");
  EXPECT_THAT(out, testing::ContainsRegex("bytes verified, .* and [1-9][0-9]* cycles of RTL"));
  EXPECT_CONTAINS(out, "0 tests failed out of 4");
}

TEST_F(Installed, TheGoldenModelServesCAndPython) {
  scratch.write("bench.c", R"(#include <hblsim.h>
    int main(void) { return hblsim_create("next", "", "") == 0; })");
  const std::string found = "export PKG_CONFIG_PATH=$PWD/prefix/share/pkgconfig; ";
  use(found + "cc -std=c99 -Wpedantic -Werror bench.c $(pkg-config --cflags --libs hblsim) && " +
      "./a.out && test -f $(pkg-config --variable dpi_package hblsim)");
  EXPECT_CONTAINS(use(found + "PYTHONPATH=$(pkg-config --variable pythondir hblsim) python3 " +
                      "prefix/share/doc/hblsim/examples/golden/lossy_cable.py"),
                  "CASE_PASSED");
  ASSERT_EQ(configure("C", R"(
    find_package(hblsim REQUIRED)
    add_executable(bench bench.c)
    target_link_libraries(bench PRIVATE hblsim::api))")
                .status,
            0);
  use("ninja -C b && b/bench");
}

TEST_F(Installed, ARunTestPassesItsWordsAndItsFailureOn) {
  const Outcome configured = configure("NONE", R"(
    find_package(hblsim REQUIRED)
    find_package(hblsim REQUIRED)
    hblsim_add_run_test(words RANKS 2 COMMAND sh -c "echo rank $HBLSIM_RANK; echo 'a  b'"
                                      : hblsim::hbl_perf --version)
    hblsim_add_run_test(failing COMMAND false))");
  ASSERT_EQ(configured.status, 0) << configured.err;
  const std::string out = use("ctest --test-dir b -V -R words");
  for (const char* line : {": rank 0\n", ": rank 1\n", ": a  b\n", ": hbl_perf " HBLSIM_VERSION}) {
    EXPECT_CONTAINS(out, line);
  }
  EXPECT_CONTAINS(sh("ctest --test-dir b -R failing").out, "1 tests failed out of 1");
}

TEST_F(Installed, FindPackageSaysWhatIsMissing) {
  const auto refused = [&](const std::string& arguments, const std::string& environment = "") {
    const Outcome outcome =
        configure("NONE", "find_package(hblsim " + arguments + ")", environment);
    EXPECT_NE(outcome.status, 0) << arguments;
    return outcome.err;
  };
  EXPECT_CONTAINS(refused("REQUIRED COMPONENTS provider", "PKG_CONFIG_LIBDIR=$PWD"),
                  "needs libibverbs-dev");
  EXPECT_CONTAINS(refused("REQUIRED COMPONENTS card"), "needs CXX");
  EXPECT_CONTAINS(refused("REQUIRED COMPONENTS cards"), "no component 'cards'");
  EXPECT_CONTAINS(refused("99 REQUIRED"), "version: " HBLSIM_VERSION);
}

TEST(Embedding, ACardRefusesAnotherTimeResolution) {
  sc_core::sc_set_time_resolution(1, sc_core::SC_NS);
  const CardParams params(kGaudi2);
  Log log;
  Probes probes;
  EXPECT_CONTAINS(refusal([&] { const Card card("card", 0, params, log, probes); }),
                  "resolution of 1 ps, not 1 ns");
}

using LongInstalled = Installed;

TEST_F(LongInstalled, AnotherProjectBuildsAndRunsItsRtl) {
  EXPECT_CONTAINS(build_and_test("rtl"), "0 tests failed out of 1");
}

TEST_F(LongInstalled, TheExamplesBuildWhereTheyAre) {
  use("ln -s prefix/share/doc/hblsim/examples . && cmake -S examples -B b -G Ninja && ninja -C b");
  EXPECT_CONTAINS(use("hblsim run -- b/first_write"), "Hello over RDMA");
  EXPECT_CONTAINS(use("hblsim run --chip next -- b/write_or_read"), "by write: Hello over RDMA");
}

TEST_F(LongInstalled, TheBuildTreeServesAsAPrefix) {
  EXPECT_CONTAINS(use("cmake -S prefix/share/doc/hblsim/examples/embed -B b -G Ninja "
                      "-DCMAKE_PREFIX_PATH=" +
                      build_dir().string() +
                      " && ! grep /prefix/lib b/build.ninja && ninja -C b && ctest --test-dir b"),
                  "0 tests failed out of 4");
}

TEST_F(LongInstalled, TheDebianPackageIsCleanAndRuns) {
  use("cpack -B . --config " + (build_dir() / "CPackConfig.cmake").string());
  EXPECT_EQ(use("lintian --fail-on error,warning *.deb"), "");
  const std::string depends = use("dpkg-deb -f *.deb Depends");
  for (const char* package : {"libsystemc", "libibverbs1", "libzydis", "ibverbs-utils"}) {
    EXPECT_CONTAINS(depends, package);
  }
  EXPECT_EQ(use("dpkg-deb -x *.deb root && ls root"), "usr\n");
  EXPECT_CONTAINS(use("root/usr/bin/hblsim run -n 2 --rtl all -- "
                      "root/usr/bin/hbl_perf write-bw --iters 20 --check"),
                  "data check passed");
}

}  // namespace
}  // namespace hblsim::test
