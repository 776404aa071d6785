// The library from Python and from SystemVerilog.
#include <gmock/gmock.h>

#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

using Bindings = Shell;

const std::string kSource = HBLSIM_SOURCE_DIR;

TEST_F(Bindings, the_python_tests_pass) {
  const Outcome outcome =
      sh("PYTHONPATH=" + (build_dir() / "lib/python").string() + ":" + kSource +
         "/examples/golden python3 -B " + kSource + "/tests/api/python_test.py");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_CONTAINS(outcome.err, "Ran 14 tests");
}

TEST_F(Bindings, the_guides_python_example_passes) {
  EXPECT_CONTAINS(ok("PYTHONPATH=" + (build_dir() / "lib/python").string() + " python3 -B " +
                     kSource + "/examples/golden/lossy_cable.py 2"),
                  "CASE_PASSED");
}

TEST_F(Bindings, a_dpi_bench_under_verilator_plays_cases_through_its_design) {
  ok("export PKG_CONFIG_PATH=" + (build_dir() / "share/pkgconfig").string() +
         "; verilator --binary --timescale 1ps/1ps --top-module cable_bench"
         " -MAKEFLAGS 'OPT_FAST= OPT_GLOBAL=' -LDFLAGS \"$(pkg-config --libs hblsim)\""
         " $(pkg-config --variable dpi_package hblsim) " +
         kSource + "/examples/golden/*.sv",
     280);
  for (const std::string chip : {"gaudi2", "next"}) {
    EXPECT_THAT(ok("obj_dir/Vcable_bench +seed=2 +chip=" + chip),
                testing::ContainsRegex("passed, with [1-9][0-9]+ frames and [1-9][0-9]+ accesses"));
  }
  EXPECT_CONTAINS(sh("obj_dir/Vcable_bench +seed=2 +spoil").out, "the case failed: memory: byte");
  EXPECT_CONTAINS(sh("obj_dir/Vcable_bench +chip=z80").out, "hblsim: unknown chip 'z80'");
}

TEST_F(Bindings, the_library_exports_what_the_header_declares) {
  const std::string declared =
      ok("grep -oP '^\\w.*\\b\\Khblsim_\\w+(?=\\()' " + kSource + "/api/include/hblsim.h | sort");
  EXPECT_EQ(ok("nm -D --defined-only " + (build_dir() / "lib/libhblsim.so").string() +
               " | grep -oP ' [TW] \\K\\w+' | grep -v sc_main | sort"),
            declared);
  EXPECT_EQ(
      ok("grep -oP 'DPI-C.* \\Khblsim_\\w+' " + kSource + "/api/include/hblsim_pkg.sv | sort"),
      declared);
  EXPECT_CONTAINS(declared, "hblsim_run\n");
}

}  // namespace
}  // namespace hblsim::test
