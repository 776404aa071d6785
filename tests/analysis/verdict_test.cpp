// Each case plants a bottleneck. Reruns with each suspect improved are the judge of the verdict.
#include <fmt/core.h>

#include <string>
#include <vector>

#include "analysis/remedies.h"
#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

// Traffic, or else the arguments of programs.
const std::string kFromHost = "qp a\nwrite a size=256KiB count=8";
const std::string kToHbm = kFromHost + " to=device";
const std::string kInHbm = kToHbm + " from=device";
const std::string kSmall = "qp a count=8 entries=256\nwrite a size=64 count=200 batch=16";
const std::string kOneQp = "qp a entries=256\nwrite a size=64 count=1000 batch=16";
const std::string kManyQps = "port store=1ns\nqp a count=64\nwrite a size=64 count=16";
const std::string kManyPages =
    "buffer b size=4MiB\nbuffer c card=1 size=4MiB\nqp a count=8\n"
    "write a size=4KiB count=100 from=b to=c step=4KiB";
const std::string kWindowed = "qp a window=2\nwrite a size=256KiB count=4 from=device to=device";
const std::string kStream = "-n 2 -- hbl_perf write-bw --size 1MiB --iters 10";
const std::string kMessages = "-n 2 -- hbl_perf write-bw --size 64 --iters 300";
const std::string kPingPong = "-n 2 -- hbl_perf write-lat --iters 50";

// From each of these cards to the card that `peer` gives, through the switches.
std::string flows(unsigned first, unsigned last, unsigned (*peer)(unsigned)) {
  std::string text;
  for (unsigned card = first; card <= last; ++card) {
    text += fmt::format(
        "qp q{0} card={0} port=8 peer-card={1} peer-port=8\n"
        "write q{0} size=64KiB count=16 from=device to=device\n",
        card, peer(card));
  }
  return text;
}
const std::string kIncast = flows(1, 15, [](unsigned) { return 0U; });
const std::string kAcross = flows(0, 7, [](unsigned card) { return card + 8; });

struct Planted {
  std::string options;
  std::string work;
  std::string cause;
};

const std::vector<Planted> kPlanted{
    {"--set port.rate=25", kFromHost, "wire"},
    {"--set pcie.rate=32", kFromHost, "pcie_from_host"},
    {"--set pcie.latency=5us", kFromHost, "pcie_latency"},
    {"--set pcie.latency=5us", kStream + " --memory host", "pcie_latency"},
    {"--set hbm.latency=10us", kInHbm, "hbm_latency"},
    {"--set hbm.rate=40", kInHbm, "hbm"},
    {"--set tx.buffer_bytes=8KiB", kFromHost, "tx_buffer"},
    {"--set mmu.tlb_entries=4 --set mmu.line_cache_entries=1", kManyPages, "mmu"},
    {"--set qp_context.cache_entries=4", kManyQps, "requester_context"},
    {"--set mac.latency=3us", kWindowed, "link_latency"},
    {"--set mac.latency=2us", kPingPong, "link_latency"},
    {"", kPingPong, "pcie_latency"},
    {"--fault link.drop=0.02", kStream, "loss"},
    {"--set host.store=2us", kMessages, "cpu"},
    {"--servers 2", kIncast, "switch_port"},
    {"--servers 2 --fabric leaf-spine --set fabric.card_ports=1 --set fabric.oversubscription=8",
     kAcross, "trunk"},
    {"--chip gaudi3 --set rx.packet_cycles=200", kSmall, "rx_parser"},
    {"--chip gaudi3 --set tx.packet_cycles=200", kSmall, "tx_builder"},
    {"--chip gaudi3 --set cq_writer.entry_cycles=200", kSmall, "cq_writer"},
    {"--chip gaudi3 --set wqe_fetch.entry_cycles=200", kSmall, "wqe_fetch"},
    {"--chip gaudi3 --set wqe_fetch.prefetch_entries=1", kOneQp, "qp_turn"},
    {"--chip gaudi3 --set nic.datapath_bytes=8", kInHbm, "tx_datapath"},
    {"--chip gaudi3 --set hbm.latency=20us", kToHbm, "hbm_latency"},
    {"--chip gaudi3 --set pcie.latency=4us", kSmall, "pcie_latency"},
    {"--chip gaudi3 --set scheduler.pick_cycles=2000", kManyQps, "scheduler"},
    {"--chip gaudi3 --set doorbell_fifo.entry_cycles=500", kManyQps, "doorbell_fifo"},
    {"--chip next --set pcie.latency=5us", kFromHost, "pcie_latency"},
    {"--chip next --set tx.slices=2", kFromHost, "tx_slices"},
    {"--chip next --set qp_context.hit_cycles=200", kSmall, "qp_context"},
    {"--chip next --set mmu.hit_cycles=500", kManyPages, "mmu"},
    {"--chip next --set next.key_hit_cycles=2000", kSmall, "mmu"},
    {"--chip next --fault link.drop=0.02", kStream, "loss"},
    {"--chip next --set host.store=2us", kMessages, "cpu"},
};

class Verdict : public Shell {
 protected:
  std::string command(const std::string& options, const std::string& work) const {
    const bool programs = work.starts_with('-');
    if (!programs) scratch.write("work", "hblsim-traffic 1\n" + work + "\n");
    return "hblsim run --report r.json " + options + " " + (programs ? work : "--traffic work");
  }
  std::string query(const std::string& filter) const { return ok("jq -j '" + filter + "' r.json"); }
  std::string verdict(const std::string& options, const std::string& work) const {
    ok(command(options, work));
    return query(".bottleneck");
  }
};

TEST_F(Verdict, NamesThePlantedCause) {
  for (const auto& [options, work, cause] : kPlanted) {
    EXPECT_EQ(verdict(options, work), cause) << options << ": " << query(".utilisation.verdict");
  }
}

TEST_F(Verdict, BlamesNoHardwareForWhatSoftwareDoes) {
  EXPECT_EQ(verdict("", "qp a\nwrite a size=4KiB count=50 every=3us"), "offered_load");
  EXPECT_EQ(verdict("--set scheduler.turns=1", "port store=1us\n" + kSmall + " batch=1"),
            "offered_load");
  EXPECT_EQ(verdict("", "cq entries=16 lag=20us\n" + kOneQp), "cq_consumer");
  EXPECT_EQ(verdict("--chip next", "qp a\nsend a count=10\nreceive a.peer count=10 every=100us"),
            "receive_buffers");
  EXPECT_EQ(verdict("", "-- true"), "none");
}

TEST_F(Verdict, TheCpuIsBusyForItsStores) {
  ok(command("--set host.store=2us --set host.load=1ns", kMessages));
  const double busy_ns = std::stod(query(
      ".active_time_ns * (.utilisation.resources[] | select(.place == \"rank 0\")).utilisation"));
  // A doorbell for each write, and at most as many reports of the CQ's index.
  EXPECT_GE(busy_ns, 299 * 2000);
  EXPECT_LE(busy_ns, 600 * 2002);
}

TEST_F(Verdict, WhatIfRanksTheGainsOfRerunsAndLeavesTheOutputsAlone) {
  const std::string slow = "--set port.rate=50 --wqes w.csv ";
  ok(command(slow, kInHbm + " count=64") + "; mv w.csv alone.csv");
  const Outcome outcome = sh(command(slow + "--what-if", kInHbm + " count=64"));
  EXPECT_CONTAINS(outcome.err, "port.rate_gbps=100");
  ok("cmp w.csv alone.csv");
  EXPECT_EQ(query(".what_if[0].suspect"), "wire");
  EXPECT_NEAR(std::stod(query(".what_if[0].gain")), 1, 0.01);
  EXPECT_EQ(query("[.what_if[].gain] | . == (sort | reverse)"), "true");

  ok(command("--what-if", "fault link.drop=0.1\n" + kInHbm));
  EXPECT_EQ(query(".what_if[0] | .change, \", \", .bottleneck"), "no link faults, wire");
}

TEST_F(Verdict, WhatIfAndImproveSayWhyTheyDoNothing) {
  EXPECT_CONTAINS(sh("hblsim run --what-if -- true").err, "no data moved");
  EXPECT_CONTAINS(sh("hblsim run --what-if -- false").err, "the run failed");
  expect_refusal("hblsim run --improve pcie_latnecy -- true", "pcie_latency");
  expect_refusal("hblsim run --improve loss -- true", "nothing to improve");
}

using LongVerdict = Verdict;

TEST_F(LongVerdict, NoOtherImprovementHelpsMore) {
  for (const auto& [options, work, cause] : kPlanted) {
    const std::string improved = options + " --improve ";
    ok(command(improved + cause, work));
    const double best_gbps = std::stod(query(".goodput_gbps"));
    for (const std::string_view other : Remedies::names()) {
      const Outcome rerun = sh(command(improved + std::string(other), work));
      if (rerun.err.find("nothing to improve") != std::string::npos) continue;
      ASSERT_EQ(rerun.status, 0) << rerun.err;
      EXPECT_LE(std::stod(query(".goodput_gbps")), best_gbps) << options << ": " << other;
    }
  }
}

}  // namespace
}  // namespace hblsim::test
