// The port contract: designs that keep it pass, and each way to break it is caught by name.
#include <fmt/core.h>

#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

class Contract : public Shell {
 protected:
  static std::string with(const std::string& block, const std::string& design) {
    return fmt::format(" --rtl {}={}/lib/{}.so", block, build_dir().string(), design);
  }

  const std::string lazy = with("cq_writer", "lazy_cq_writer");
};
using LongContract = Contract;

TEST_F(Contract, a_cq_writer_may_reorder_cqs_coalesce_indices_and_write_in_beats) {
  ok("hblsim stress --seeds 1-4" + lazy);
  EXPECT_CONTAINS(
      ok("hblsim run -n 2" + lazy + " -- hbl_perf write-bw --size 8 --batch 16 --check"),
      "data check passed");
}

TEST_F(Contract, a_block_may_queue_every_channel) {
  for (const std::string block : {"qp_context", "wqe_fetch", "mmu", "cq_writer"}) {
    scratch.write("t",
                  "hblsim-traffic 1\nqp a\nwrite a count=9\nexercise " + block + " count=600\n");
    ok("BLOCK=" + block + " hblsim stress t" + with(block, "queued_block"));
  }
}

TEST_F(Contract, each_bug_is_caught_at_its_port) {
  // In the order of lazy_cq_writer.sv's list.
  const char* const messages[] = {"as offered, until taken",
                                  "rsp_valid_o is 0 until a ready is high",
                                  "rsp_valid_o is 0 until a ready is high",
                                  "rsp_valid_o is 0x1, not 0x0",
                                  "rsp_taken_o",
                                  "write_address_o",
                                  "rsp_pi_o",
                                  "(QPN)",
                                  "write_data_o",  // the index is early, or changes in a stall
                                  "the block is idle",
                                  "write_address_o",
                                  "the block is idle",
                                  "rsp_taken_o is 0x0, not 0x1"};
  ok("for n in 1 2 3 4; do printf 'hblsim-traffic 1\\nseed %s\\nexercise cq_writer\\n' $n > t$n; "
     "done");
  int bug = 0;
  for (const char* message : messages) {
    const Outcome outcome =
        sh(fmt::format("BUG={} hblsim stress t? --fail-fast -j 1 --no-shrink{}", ++bug, lazy));
    EXPECT_EQ(outcome.status, 125) << bug;
    EXPECT_CONTAINS(outcome.err, "fails the exercise check: cq_writer at");
    EXPECT_CONTAINS(outcome.err, message);
  }
}

TEST_F(Contract, a_random_start_shows_a_missing_reset_in_a_card) {
  scratch.write("t", "hblsim-traffic 1\nqp a\nqp b port=1\nqp c port=2\nqp d port=3\nwrite a\n");
  ok("hblsim run --traffic t" + lazy);
  EXPECT_CONTAINS(sh("BUG=4 hblsim run --traffic t" + lazy).err, "field        rsp_valid_o");
}

TEST_F(Contract, a_failed_exercise_shrinks_and_has_waves) {
  const std::string err = sh("hblsim stress --seeds 1 --print --rtl all | grep -E "
                             "'^(hblsim|exercise)' > t; BUG=6 hblsim stress t --out stress" +
                             lazy)
                              .err;
  EXPECT_CONTAINS(err, "shrinks to");
  EXPECT_CONTAINS(ok("cat stress/t.shrunk.traffic"), "exercise cq_writer");
  EXPECT_CONTAINS(sh("BUG=6 hblsim stress stress/t.shrunk.traffic --waves w.vcd" + lazy).err,
                  "in cq_writer, exercised alone");
  EXPECT_CONTAINS(read_file(scratch / "w.vcd"), " first_index_i ");
}

TEST_F(Contract, coverage_names_what_a_short_exercise_leaves_out) {
  scratch.write("t", "hblsim-traffic 1\nexercise mmu count=3\nexercise cq_writer count=3\n");
  const Outcome outcome = sh("hblsim stress t --out out --full-coverage --rtl mmu");
  EXPECT_EQ(outcome.status, 125);
  EXPECT_CONTAINS(outcome.err, "gaudi2 rtl.mmu.toggle.req_bytes_i");
  EXPECT_CONTAINS(ok("cat out/coverage.csv"), "gaudi2,rtl.mmu.toggle.req_valid_i,1,1,");
  EXPECT_EQ(sh("grep rtl.cq_writer out/coverage.csv").out, "");

  scratch.write("t", "hblsim-traffic 1\nexercise mmu\nexercise mmu\n");
  expect_refusal("hblsim stress t", "t:3: mmu has an exercise already");
  scratch.write("t", "hblsim-traffic 1\nexercise tx\n");
  expect_refusal("hblsim stress t", "unknown block 'tx'");
}

TEST_F(Contract, a_recording_holds_its_back_pressure) {
  scratch.write("t", "hblsim-traffic 1\nback-pressure 60%\nqp a\nwrite a size=64 count=20\n");
  ok("hblsim run --traffic t --rtl all --record r");
  for (const std::string vectors : {"", "--vectors v"})
    EXPECT_CONTAINS(ok("hblsim replay r --rtl all 2>&1 " + vectors), "has the recorded trace_hash");
}

TEST_F(LongContract, the_default_campaign_accepts_each_design_and_hits_every_point_of_the_blocks) {
  ok("hblsim stress" + lazy, 600);
  for (const std::string block : {"qp_context", "wqe_fetch", "mmu", "cq_writer"})
    ok("BLOCK=" + block + " hblsim stress" + with(block, "queued_block"), 600);
  ok("hblsim stress --rtl all", 600);
  EXPECT_GT(std::stoi(ok("grep -c ,rtl[.] stress/coverage.csv")), 150);
  EXPECT_EQ(sh("grep ',rtl[.][^,]*,0,' stress/coverage.csv").out, "");
}

}  // namespace
}  // namespace hblsim::test
