// The patcher in traffic files, and in what observes a run.
#include <gmock/gmock.h>

#include "tests/cli/shell.h"
#include "tests/testbench/stress/parse.h"

namespace hblsim::test {
namespace {

using PatcherTraffic = Shell;

const std::string kExample = "'" HBLSIM_SOURCE_DIR "/examples/traffic/collective.traffic'";

TEST_F(PatcherTraffic, the_example_passes_the_reference_and_replays) {
  EXPECT_CONTAINS(sh("hblsim stress " + kExample).err, "and 0 cannot be known");
  ok("hblsim run --record r --report a.json --traffic " + kExample);
  ok("hblsim replay r");
  // Ten messages of two ranks, and a request of 16 bytes for each port.
  EXPECT_EQ(ok("jq .payload_bytes a.json"), std::to_string(10 * (200'020 + 6 * 16)) + "\n");
}

TEST_F(PatcherTraffic, the_log_the_budget_and_the_waves_show_it) {
  const Outcome run =
      sh("hblsim run --log=doorbell --report r.json --wqes w.csv --waves w.vcd "
         "--waves-blocks patcher --traffic " +
         kExample);
  EXPECT_EQ(run.status, 0) << run.err;
  EXPECT_CONTAINS(run.err, "hbl_0 port 1: fifo 1 set-ranks qp=16384 ranks=0,0,0,1,1,1,0,");
  EXPECT_CONTAINS(run.err, "hbl_0 port 3: fifo 1 set-last-rank qp=16384 ports=0x38");
  EXPECT_CONTAINS(run.err, "hbl_0 port 5: fifo 1 receive qp=16384 ports=0x3f");
  EXPECT_CONTAINS(run.err, "size=8333+1 rank_stride=25000+5");
  EXPECT_EQ(ok("jq '.latency_budget | [.wqes, .stages.patcher.service_ns > 0, "
               ".stages.context.max_ns == 0]' -c r.json"),
            "[120,true,true]\n");
  EXPECT_CONTAINS(ok("jq -r '.utilisation.resources[].resource' r.json"), "patcher");
  EXPECT_THAT(ok("head -1 w.csv"), testing::EndsWith(",patcher_service_ps,patcher_waiting_ps\n"));
  EXPECT_CONTAINS(ok("grep var w.vcd"), "req_port_size");

  scratch.write("plain", "hblsim-traffic 1\nchip gaudi3\nqp a\nwrite a\n");
  ok("hblsim run --report plain.json --traffic plain");
  EXPECT_EQ(ok("jq '.latency_budget.stages | has(\"patcher\")' plain.json"), "false\n");
  EXPECT_CONTAINS(ok("hblsim compare plain.json r.json"), "patcher service");
}

TEST(PatcherStatements, each_refusal_names_its_cause) {
  const auto said = [](const std::string& lines, const ChipFacts& chip = kGaudi3) {
    return stress::refusal([&] { stress::parse(lines, chip); });
  };
  const std::pair<const char*, const char*> declarations[] = {
      {"", "needs ports="},
      {"port=1", "takes no 'port'"},
      {"ports=0 count=2", "takes no 'count'"},
      {"ports=0,1,0", "port 0 comes twice"},
      {"ports=0-2 peer-ports=0", "as many ports"},
      {"ports=0-2 lag=2", "no whole number of LAGs of 2"},
      {"ports=0\nqp b number=16384", "must be below 16384"}};
  for (const auto& [words, cause] : declarations)
    EXPECT_CONTAINS(said(std::string("collective a ") + words), cause);
  const std::pair<const char*, const char*> work[] = {
      {"nop a", "takes only write, read and rendezvous"},
      {"write a.peer", "not at an end that serves"},
      {"write a inline", "stride or inline"},
      {"write a batch=2", "it rings no doorbell"},
      {"write a swqe[7]=1", "the patcher writes its entries"},
      {"write a size=2", "at least one unit"},
      {"write a unit=3", "unit takes 1, 2, 4, 128 or 256"},
      {"write a unit=2 reduce=add", "unit takes 4, 128 or 256"},
      {"write a unit=128 size=1000", "size must be a multiple of the unit"},
      {"write a size=64MiB", "choose a larger unit"},
      {"write a size=100 ignore-lag", "a residue with ignore-lag"},
      {"write a reduce=add type=bf16-widened", "except in a rendezvous"},
      {"rendezvous a remote-cqe", "signals twice"}};
  for (const auto& [line, cause] : work)
    EXPECT_CONTAINS(said(std::string("collective a ports=0-2 peer-type=sender\n") + line), cause);
  EXPECT_CONTAINS(said("collective a ports=0", kGaudi2), "only gaudi3 has collective QPs");
}

}  // namespace
}  // namespace hblsim::test
