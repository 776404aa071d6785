// Congestion control on the cards.
#include <algorithm>

#include "tests/network/network_run.h"

namespace hblsim::test {
namespace {

const std::string kPaperCurve = " --set switch.ecn_threshold=5KB --set switch.ecn_full=200KB";

class Incast : public NetworkRun {
 protected:
  struct Half {
    double gbps;
    double pauses;
    double small_p99_us;
  };

  // Fifteen cards write to card 0, and one of them also sends small messages elsewhere.
  Half second_half(const std::string& options, const std::string& keys, unsigned writes) const {
    std::string traffic;
    for (unsigned card = 1; card < 16; ++card) traffic += flow(card, 0, writes, keys);
    traffic +=
        "qp small card=1 port=8 peer-card=2 peer-port=8\n"
        "write small size=256 count=1000 every=20us from=device to=device\n";
    const Played whole = play("--servers 2 " + options, traffic);
    EXPECT_EQ(whole.status, 0) << whole.err;
    EXPECT_EQ(whole["/retransmitted_packets"], 0);

    const double half_us = whole.active_us() / 2;
    double bytes = 0;
    std::vector<double> small;
    for (const Message& message : whole.messages) {
      if (message.end_us < half_us) continue;
      bytes += message.bytes;
      if (message.bytes == 256) small.push_back(message.end_us - message.start_us);
    }
    EXPECT_GT(small.size(), 300U);
    std::ranges::sort(small);
    const Played first =
        play("--servers 2 --timeout " + std::to_string(static_cast<int>(half_us)) + "us " + options,
             traffic);
    return {bytes * 8e-3 / half_us, whole["/switch/pauses_sent"] - first["/switch/pauses_sent"],
            small.at(small.size() * 99 / 100)};
  }
};

TEST_F(Incast, with_no_law_pauses_hold_up_a_bystander) {
  const Half half = second_half("", "cc=none", 256);
  EXPECT_GT(half.pauses, 1000);
  EXPECT_GT(half.small_p99_us, 200);
}

TEST_F(Incast, dcqcn_in_software_fills_the_link_with_no_pause) {
  const Half half = second_half(kPaperCurve, "cc=dcqcn", 256);
  EXPECT_GE(half.gbps, 90);
  EXPECT_EQ(half.pauses, 0);
  EXPECT_LT(half.small_p99_us, 20);
}

using LongIncast = Incast;

// Against the payload that the link can carry, in packets of half the size.
TEST_F(LongIncast, dcqcn_in_hardware_does_the_same) {
  const Half half = second_half("--chip next" + kPaperCurve, "cc=dcqcn", 512);
  EXPECT_GE(half.gbps, 0.9 * 200 * 4096 / (4096 + 82));
  EXPECT_EQ(half.pauses, 0);
  EXPECT_LT(half.small_p99_us, 20);
}

TEST_F(Incast, swift_does_the_same_with_no_marks) {
  const Half half = second_half("--set switch.ecn=false", "cc=swift", 256);
  EXPECT_GE(half.gbps, 90);
  EXPECT_EQ(half.pauses, 0);
  EXPECT_LT(half.small_p99_us, 20);
}

using Laws = NetworkRun;

TEST_F(Laws, a_lone_flow_keeps_its_rate) {
  const double plain_us = play("", flow(0, 1, 64)).active_us();
  for (const char* law : {"cc=dcqcn", "cc=swift"}) {
    EXPECT_NEAR(play("", flow(0, 1, 64, law)).active_us(), plain_us, 0.01 * plain_us) << law;
  }
}

// The second flow causes a mark and ends. The first then stays at the lowest rate.
TEST_F(Laws, a_paced_qp_sends_at_its_rate) {
  const std::string marks = "--servers 1 --set switch.ecn_threshold=0 ";
  const Played gaudi =
      play(marks, flow(1, 0, 256, "cc=dcqcn,min_rate=0.5,rate_timer_us=1e6,byte_counter_us=1e9") +
                      flow(2, 0, 1));
  EXPECT_NEAR(gaudi["/goodput_gbps"], 50, 0.5);
  const Played next = play(marks +
                               "--chip next --pcap p --set next.dcqcn_min_rate=0.5 --set "
                               "next.dcqcn_rate_timer_us=1e6 --set next.dcqcn_byte_counter_us=1e9",
                           flow(1, 0, 256, "cc=dcqcn") + flow(2, 0, 1));
  EXPECT_NEAR(next["/goodput_gbps"], 100.0 * 4096 / (4096 + 82), 1.5);
  // Only the QP that asked is notified.
  EXPECT_EQ(ok("tshark -r p -Y 'infiniband.bth.opcode == 0x81' -T fields -e ip.dst -e frame.len | "
               "sort -u"),
            "198.18.1.9\t74\n");
}

TEST_F(Laws, a_users_library_is_a_law) {
  ok("cp " + (build_dir() / "tests/dctcp.so").string() + " .");
  std::string traffic;
  for (unsigned card = 1; card < 8; ++card) traffic += flow(card, 0, 32, "cc=dctcp.so,gain=0.1");
  const Played run = play("--servers 1", traffic);
  EXPECT_EQ(run["/switch/pauses_sent"], 0);
  EXPECT_GT(run["/goodput_gbps"], 90);
  EXPECT_CONTAINS(ok("hblsim run -n 2 -- hbl_perf write-bw --first-port 9 --iters 8 --cc dctcp.so"),
                  "bandwidth");
}

TEST_F(Laws, hbl_perf_shares_a_slow_cable_with_no_pause) {
  scratch.write("slow.toml",
                "cards = 2\nexternal_ports = [8]\nswitches = ['s']\n"
                "cables = ['0:8 = s', '1:8 = s rate=50']");
  const auto pauses = [&](const std::string& chip, const std::string& law) {
    return std::stoi(
        ok("hblsim run --topology slow.toml --report r --set switch.xoff=2MiB --set "
           "switch.buffer=3MiB -n 2 --chip " +
           chip + " -- hbl_perf write-bw --first-port 9 --iters 200 --check --cc " + law +
           " >/dev/null && sed -n 's/.*\"pauses_sent\": //p' r"));
  };
  EXPECT_GT(pauses("gaudi2", "none"), 0);
  EXPECT_EQ(pauses("gaudi2", "dcqcn"), 0);
  EXPECT_EQ(pauses("gaudi3", "swift"), 0);
  EXPECT_GT(pauses("next", "none"), 0);
  EXPECT_EQ(pauses("next", "dcqcn"), 0);
}

TEST_F(Laws, what_a_chip_cannot_do_is_refused) {
  const auto refused = [&](const std::string& lines, const std::string& cause) {
    scratch.write("t", "hblsim-traffic 1\n" + lines);
    expect_refusal("hblsim run --traffic t", cause);
  };
  refused("qp a cc=dcqcn", "only on external ports");
  refused("qp a port=8 cc=dcqnc", "t:2: cc: unknown law 'dcqnc'");
  refused("qp a port=8 cc=swift window=4", "window= does not go with cc=");
  refused("qp a port=8 cc=absent.so", "QP 'a': cc: ./absent.so");
  refused("chip next\nqp a cc=swift", "next has its law in hardware");
  EXPECT_CONTAINS(sh("hblsim run -n 2 -- hbl_perf write-bw --cc swift").err,
                  "needs external ports");
  EXPECT_CONTAINS(sh("hblsim run --chip next -n 2 -- hbl_perf write-bw --cc swift").err,
                  "next has its law in hardware");
}

}  // namespace
}  // namespace hblsim::test
