// Fabrics of many switches, against closed forms and against htsim.
#include <fmt/core.h>

#include <cmath>
#include <cstdlib>
#include <numeric>
#include <sstream>

#include "tests/network/network_run.h"

namespace hblsim::test {
namespace {

// Of `flows` that share a link, each of so many writes of eight packets.
constexpr double link_us(double flows, unsigned writes) { return flows * writes * 8 * kPacketUs; }

const std::string kLeafSpine = "--fabric leaf-spine --set fabric.card_ports=1 ";
const std::string kSpray = " --set switch.spray=true";

class Fabric : public NetworkRun {
 protected:
  static std::string shift(unsigned cards, unsigned by, unsigned writes,
                           const std::string& keys = "") {
    std::string traffic;
    for (unsigned card = 0; card < cards; ++card) {
      traffic += flow(card, (card + by) % cards, writes, keys);
    }
    return traffic;
  }
  std::string topology(const std::string& text) const {
    return "--topology " + scratch.write("fabric.toml", text) + " ";
  }
};

TEST_F(Fabric, oversubscription_divides_the_bandwidth) {
  for (const unsigned ratio : {1, 2, 4}) {
    const Played run = play(
        fmt::format("--servers 2 {} --set fabric.oversubscription={}{}", kLeafSpine, ratio, kSpray),
        shift(16, 8, 64));
    EXPECT_NEAR(run.active_us() / link_us(ratio, 64), 1.02, 0.02) << ratio;
    EXPECT_EQ(run["/retransmitted_packets"], 0);
    EXPECT_GT(run["/links/leaf0 > spine1/utilisation"], 0.95);
    EXPECT_NEAR(run["/links/hbl_3 port 9 > leaf0/utilisation"], 1.0 / ratio, 0.04);
  }
}

TEST_F(Fabric, a_fat_tree_does_not_block) {
  const Played run = play(
      "--servers 4 --fabric fat-tree --set fabric.card_ports=1 --set fabric.pod_leaves=2" + kSpray,
      shift(32, 16, 64));
  EXPECT_NEAR(run.active_us() / link_us(1, 64), 1.03, 0.03);
  EXPECT_EQ(run["/switches/core15/tier"], 2);
  // Each packet crosses five switches.
  EXPECT_GE(run["/switch/forwarded_frames"], 5 * run["/data_packets"]);
}

TEST_F(Fabric, ecmp_keeps_each_flow_on_one_path) {
  std::string traffic;
  for (unsigned card = 0; card < 8; ++card) traffic += flow(card, card + 8, 32);
  const Played run = play("--servers 2 " + kLeafSpine, traffic);
  double most = 0;
  for (unsigned spine = 0; spine < 8; ++spine) {
    const auto frames =
        run.numbers.find(fmt::format("/links/leaf0 > spine{}/queues/0/frames", spine));
    if (frames == run.numbers.end()) continue;
    EXPECT_EQ(std::fmod(frames->second, 32 * 8), 0);
    most = std::max(most, frames->second / (32 * 8));
  }
  EXPECT_GE(most, 2);  // eight flows miss each other once in 416 times
  EXPECT_NEAR(run.active_us() / link_us(most, 32), 1.02, 0.02);
  EXPECT_EQ(run["/out_of_sequence_psns"], 0);
}

const std::string kTwoPaths = R"(
  cards = 2
  switches = ["a", "b", "near", "far"]
  cables = ["0:8 = a", "1:8 = b", "a = near", "near = b", "a = far length=2km", "far = b"])";

TEST_F(Fabric, sprayed_frames_are_put_back_in_order) {
  const std::string options = topology(kTwoPaths) + kSpray;
  EXPECT_EQ(play(options, flow(0, 1, 8))["/out_of_sequence_psns"], 0);
  EXPECT_GT(play(options + " --set switch.resequence=0",
                 flow(0, 1, 8, "timeout=4"))["/out_of_sequence_psns"],
            0);
  const Played lossy = play(options + " --fault link.drop,nth=3,trunk=a:near", flow(0, 1, 8));
  EXPECT_EQ(lossy["/completed_bytes"], 8 << 16);
  EXPECT_GT(lossy.active_us(), 1000);
}

TEST_F(Fabric, a_cable_has_its_rate_and_length) {
  const auto run = [&](const std::string& keys, unsigned writes) {
    return play(topology(
                    "cards = 2\nswitches = ['a', 'b']\ncables = ['0:8 = a', '1:8 = b', 'a = b " +
                    keys + "']"),
                flow(0, 1, writes))
        .active_us();
  };
  EXPECT_NEAR(run("length=1km", 1) - run("length=0m", 1), 2 * 5, 0.01);
  EXPECT_NEAR(run("rate=25", 20) - run("rate=25", 10), link_us(4, 10), 0.1);
}

TEST_F(Fabric, routes_follow_a_failure_and_a_repair) {
  const std::string options = topology(kTwoPaths) + "--fault link.down,switch=";
  unsigned hit = 0;
  for (const char* spine : {"near", "far"}) {
    const Played run = play(options + spine + ",after=20us", flow(0, 1, 16, "timeout=5"));
    EXPECT_EQ(run["/completed_bytes"], 16 << 16);
    hit += run["/retransmitted_packets"] != 0 ? 1 : 0;
  }
  EXPECT_GE(hit, 1U);
  const Played cut = play(options + "a,after=20us,for=300us", flow(0, 1, 16, "timeout=5"));
  EXPECT_EQ(cut["/completed_bytes"], 16 << 16);
  EXPECT_GT(cut["/switch/no_route_drops"], 0);
  EXPECT_CONTAINS(cut.err, "no working cables lead to b");
}

TEST_F(Fabric, a_pause_stops_only_its_class) {
  // Cards 0 and 1 overload card 3, and card 2 shares their trunk on its way to card 4.
  const std::string options = topology(R"(
    cards = 5
    switches = ["a", "b"]
    cables = ["0-2:8 = a", "3:8 = b rate=10", "4:8 = b", "a = b"])");
  const std::string traffic = flow(0, 3, 32) + flow(1, 3, 32) + flow(2, 4, 32, "dscp=24");
  EXPECT_GT(play(options, traffic).flow_times_us().at(2), link_us(10, 32));
  const Played apart = play(options + "--set switch.classes=true", traffic);
  EXPECT_LT(apart.flow_times_us().at(2), link_us(1.5, 32));
  EXPECT_GT(apart["/links/a > b/queues/0/pauses"], 0);
  EXPECT_EQ(apart["/links/a > b/queues/1/class"], 3);
  EXPECT_EQ(apart["/links/a > b/queues/1/pauses"], 0);
}

TEST_F(Fabric, classes_share_a_link_equally_or_by_priority) {
  const std::string traffic = flow(1, 0, 128) + flow(2, 0, 128) + flow(3, 0, 128, "dscp=16");
  const std::string options = "--servers 1 --set switch.classes=true ";
  EXPECT_NEAR(play(options, traffic).flow_times_us().at(3) / link_us(2, 128), 1, 0.02);
  EXPECT_NEAR(play(options + "--set switch.strict_priority=true", traffic).flow_times_us().at(3) /
                  link_us(1, 128),
              1, 0.02);
}

// With a dynamic threshold, each of n users holds alpha B / (1 + n alpha).
TEST_F(Fabric, a_shared_buffer_is_divided_by_alpha) {
  const std::string options = "--servers 1 --set switch.shared=4MB --set switch.shared_alpha=0.5 ";
  std::string traffic;
  for (unsigned card = 1; card <= 4; ++card) traffic += flow(card, 0, 48, "timeout=7");
  const Played lossless = play(options, traffic);
  EXPECT_NEAR(lossless["/switch/longest_queue_bytes"], 4 * 2e6 / 3, 1e5);
  EXPECT_EQ(lossless["/switch/buffer_drops"], 0);
  EXPECT_NEAR(play(options + "--set switch.pfc=false", traffic)["/switch/longest_queue_bytes"],
              2e6 / 1.5, 2e4);
}

// PFC holds the queue between XON and XOFF, in the middle of a long ramp.
TEST_F(Fabric, ecn_marks_along_its_curve) {
  const Played run = play(
      "--servers 1 --set switch.ecn_threshold=0 --set switch.ecn_full=2MB --set "
      "switch.ecn_probability=0.8",
      flow(1, 0, 256) + flow(2, 0, 256));
  const double share = 0.8 * run["/links/the switch > hbl_0 port 9/queues/0/mean_bytes"] / 2e6;
  EXPECT_GT(share, 0.05);
  // Four standard deviations of the binomial distribution.
  EXPECT_NEAR(run["/switch/ecn_marks"], 4096 * share, 4 * std::sqrt(4096 * share));
}

const std::string kRing = R"(
  cards = 5
  switches = ["a", "b", "c", "d", "e"]
  cables = ["0:8 = a", "1:8 = b", "2:8 = c", "3:8 = d", "4:8 = e",
            "a = b", "b = c", "c = d", "d = e", "e = a"])";

TEST_F(Fabric, a_deadlock_is_named_and_mere_congestion_is_not) {
  const Played stuck = play(topology(kRing), shift(5, 2, 64));
  EXPECT_EQ(stuck.status, 1);
  EXPECT_CONTAINS(stuck.err, "PFC deadlock in class 0: a -> b -> c -> d -> e -> a.");
  EXPECT_EQ(stuck["/deadlock/class"], 0);
  // Four of the flows close no cycle.
  const Played slow =
      play(topology(kRing), flow(0, 2, 64) + flow(1, 3, 64) + flow(2, 4, 64) + flow(3, 0, 64));
  EXPECT_EQ(slow.status, 0);
  EXPECT_GT(slow["/switch/pauses_sent"], 0);
  EXPECT_EQ(slow["/warnings"], 0);
}

TEST_F(Fabric, a_recording_keeps_its_fabric) {
  play(topology(kTwoPaths) + "--record rec" + kSpray, flow(0, 1, 4, "cc=swift"));
  EXPECT_CONTAINS(sh("hblsim replay rec").err, "has the recorded trace_hash");
}

TEST_F(Fabric, the_last_of_1024_cards_reaches_the_first) {
  EXPECT_EQ(play("--servers 128 --fabric fat-tree", flow(1023, 0, 1))["/completed_bytes"], 1 << 16);
}

TEST_F(Fabric, refusals_name_the_cause) {
  const std::string two = "cards = 2\nswitches = ['a', 'b']\n";
  const std::vector<std::pair<std::string, std::string>> files{
      {two + "cables = ['a = c']", "'c' is neither CARD:PORTS nor among"},
      {two + "cables = ['a = a']", "cannot be cabled to itself"},
      {two + "cables = ['0:0 = a']", "port 0 of card 0 is internal"},
      {two + "cables = ['0:8 = a', '0:8 = b']", "has a cable already"},
      {two + "cables = ['a = b length=30']", "as in length=30m"},
      {two + "cables = ['a = b rate=0']", "outside 0.1 to 10000"},
      {two + "cables = ['a = b rate=1 rate=2']", "gives rate twice"},
      {two + "cables = ['a = b count=1e9']", "at most 65536"},
      {two + "cables = ['0:8 = a count=2']", "count= is for cables between switches"},
      {two + "cables = ['0:8 = a rate=400']", "may not be faster than port.rate_gbps"},
      {two + "switch = true", "does not go with 'switches'"},
      {"cards = 2\nswitches = ['a', 'A']", "there is a switch 'A' already"},
      {"cards = 2\nswitches = ['<b>']", "cannot name a switch"}};
  for (const auto& [text, cause] : files)
    expect_refusal("hblsim run " + topology(text) + "true", cause);
  expect_refusal("hblsim run --fabric leafspine true", "did you mean 'leaf-spine'?");
  expect_refusal("hblsim run --fabric fat-tree " + topology(two) + "true",
                 "has its own 'switches'");
  expect_refusal("hblsim run " + kLeafSpine + "--set fabric.oversubscription=3 true",
                 "no whole number");
  expect_refusal("hblsim run " + kLeafSpine + "--fault link.down,at=1us,trunk=leaf0:spine8 true",
                 "no such cable");
}

// 128 cards on 16 leaves and 8 spines, with htsim's cables and PFC thresholds.
class LongHtsim : public Fabric {
 protected:
  using Flows = std::vector<std::pair<unsigned, unsigned>>;

  void SetUp() override {
    if (std::getenv("HBLSIM_HTSIM") == nullptr) GTEST_SKIP() << "HBLSIM_HTSIM is not set";
  }

  // ECMP's collisions are a matter of luck, so it compares means over seeds.
  void compare(const Flows& flows) const {
    constexpr unsigned kSeeds = 10;
    constexpr unsigned kWrites = 32;
    std::string traffic;
    std::string matrix = fmt::format("Nodes 128\nConnections {}\n", flows.size());
    for (unsigned id = 0; const auto& [from, to] : flows) {
      traffic += flow(from, to, kWrites);
      matrix += fmt::format("{}->{} id {} start 0 size {}\n", from, to, ++id, kWrites << 16);
    }
    scratch.write("matrix", matrix);
    std::vector<double> ours;
    std::vector<double> theirs;
    for (unsigned seed = 1; seed <= kSeeds; ++seed) {
      const Played run =
          play(fmt::format("--servers 16 {} --seed {} --set switch.latency=0 --set "
                           "link.external_latency=1us --set link.trunk_latency=1us --set "
                           "switch.xoff=122880 --set switch.xon=98304",
                           kLeafSpine, seed),
               traffic);
      for (const auto& [card, us] : run.flow_times_us()) ours.push_back(us);
      std::istringstream times(
          ok(fmt::format("$HBLSIM_HTSIM -tm matrix -nodes 128 -tiers 2 -strat ecmp_host -paths 1 "
                         "-mtu 8192 -linkspeed "
                         "100000 -end 100000 -q 1000 -queue_type lossless_input -seed {} | sed -n "
                         "'s/.*finished at "
                         "\\([^ ]*\\).*/\\1/p'",
                         seed)));
      for (double us = 0; times >> us;) theirs.push_back(us);
    }
    ASSERT_EQ(ours.size(), kSeeds * flows.size());
    ASSERT_EQ(theirs.size(), ours.size());
    const auto mean = [](const std::vector<double>& all) {
      return std::reduce(all.begin(), all.end()) / static_cast<double>(all.size());
    };
    fmt::print("mean flow time: hblsim {:.1f} us, htsim {:.1f} us\n", mean(ours), mean(theirs));
    EXPECT_NEAR(mean(ours) / mean(theirs), 1, 0.05);
  }
};

TEST_F(LongHtsim, a_permutation) {
  Flows flows;
  for (unsigned card = 0; card < 128; ++card) flows.emplace_back(card, (card + 37) % 128);
  compare(flows);
}

TEST_F(LongHtsim, an_incast) {
  Flows flows;
  for (unsigned card = 8; card < 128; card += 4) flows.emplace_back(card, 0);
  compare(flows);
}

}  // namespace
}  // namespace hblsim::test
