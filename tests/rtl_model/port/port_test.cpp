// --rtl port and --rtl partner, as a user types them.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

std::string plug_in(const std::string& name) {
  return (build_dir() / "lib" / name).string() + ".so";
}

class RtlPort : public Shell {
 protected:
  void write_traffic(const std::string& lines) const {
    scratch.write("case", "hblsim-traffic 1\n" + lines + "\n");
  }
  double figure(const std::string& filter) const {
    return std::stod(ok("jq '" + filter + "' r.json"));
  }
  double total(const std::string& counter) const {
    return figure("[.ports[]." + counter + "] | add");
  }
  void expect_failure(const std::string& command, const std::string& words) const {
    const Outcome outcome = sh(command);
    EXPECT_EQ(outcome.status, 125) << command;
    EXPECT_CONTAINS(outcome.err, words);
  }
};

TEST_F(RtlPort, moves_the_same_data_as_the_model_with_either_as_its_peer) {
  // An external port tunnels its frames, through the switch.
  for (const std::string work : {"write-bw --size 20001 --iters 6", "write-lat --size 8 --iters 20",
                                 "write-bw --size 5000 --iters 9 --first-port 9 --mtu 1024"}) {
    std::string by_model;
    for (const std::string rtl : {"", "--rtl port", "--rtl port@0", "--rtl port@1"}) {
      EXPECT_CONTAINS(
          ok(fmt::format("hblsim run --strict --report r.json -n 2 {} -- hbl_perf {} --check", rtl,
                         work)),
          "data check passed");
      const std::string counts =
          ok("jq -c '[.data_packets, .payload_bytes, .doorbells, .wqes, .cqes]' r.json");
      if (rtl.empty()) by_model = counts;
      EXPECT_EQ(counts, by_model) << rtl << " " << work;
    }
  }
}

TEST_F(RtlPort, recovers_from_loss) {
  EXPECT_CONTAINS(ok("hblsim run --rtl port --fault link.drop=2% --report r.json -n 2 -- hbl_perf "
                     "write-bw --size 32KiB --mtu 1024 --iters 12 --memory host --check"),
                  "data check passed");
  EXPECT_EQ(total("data_packets"), 12 * 32);
  EXPECT_GT(total("retransmitted_packets"), 0);
}

// Nothing follows the lost packet, so only the timer can tell. Its 4 us << 13 cost no cycles.
TEST_F(RtlPort, resends_after_its_timeout_and_then_gives_up) {
  write_traffic("port retries=3\nfault link.drop=100%\nqp a\nwrite a size=8");
  const Outcome run = sh("hblsim run --rtl port --traffic case --report r.json --log=refusal");
  EXPECT_EQ(run.status, 1);
  EXPECT_CONTAINS(run.err, "syndrome 0x40");
  EXPECT_EQ(total("retransmitted_packets"), 3);
  EXPECT_EQ(total("timeouts"), 4);
  EXPECT_NEAR(figure(".sim_time_ns"), 4 * (4'000 << 13), 30'000);
}

// The pool of CQEs fills, then the MAC's buffer, and the peer is paused.
TEST_F(RtlPort, a_full_cq_pauses_the_peer_and_loses_nothing) {
  write_traffic(
      "set rx.xon_cells=20\nset rx.xoff_cells=40\ncq card=1 entries=4 lag=2us\n"
      "qp a entries=512\nwrite a size=300 count=500 step=300 batch=100 remote-cqe");
  ok("hblsim stress --rtl port case --report r.json");
  EXPECT_EQ(total("cqes"), 1000);
  EXPECT_GT(total("cq_stalls"), 0);
  EXPECT_GT(total("tx_pause_frames"), 0);
}

TEST_F(RtlPort, passes_random_cases) {
  EXPECT_CONTAINS(sh("hblsim stress --rtl port --seeds 1-8").err, "8 passed, 0 failed");
}

TEST_F(RtlPort, refuses_other_work_by_name) {
  const std::vector<std::array<std::string, 3>> cases{
      {"port", "qp a wide\nwrite a size=64 stride=local run=64", "stride writes (qp 1)"},
      {"port", "qp a\nwrite a size=64 reduce=add to=device", "reductions (qp 1)"},
      {"port@0", "qp a peer-type=read-endpoint\nread a size=64", "a rendezvous (qp 1)"},
      {"port@1", "qp a peer-type=sender\nrendezvous a size=64", "a WQ that serves a rendezvous"},
      {"port@1", "qp a wide\nwrite a size=64 stride=both run=64", "stride writes (qp 1)"},
      {"port@1", "qp a\nwrite a size=64 reduce=add to=device", "reductions (qp 1)"}};
  for (const auto& [rtl, traffic, name] : cases) {
    write_traffic(traffic);
    expect_failure("hblsim run --traffic case --rtl " + rtl,
                   "the RTL port does not support " + name);
  }
}

TEST_F(RtlPort, bad_options_are_refused_by_name) {
  write_traffic("qp a\nwrite a");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"port --chip gaudi3", "covers only gaudi2, and the chip is gaudi3"},
      {"port@2", "there is no card 2"},
      {"port@0@1", "is not port[@CARDS][=FILE.so]"},
      {"port,mmu", "leaves no place for a block"},
      {"port --rtl-coverage c.dat", "COVERAGE"},
      {"port=" + plug_in("echo"), "does not fit port: it lacks `input s_axil_awaddr`"},
      {"partner=" + plug_in("echo"), "is not partner@CARD:PORT=FILE.so"},
      {"partner@1:0", "is not partner@CARD:PORT=FILE.so"},
      {"partner@1:24=" + plug_in("echo"), "port"}};
  for (const auto& [options, cause] : cases) {
    expect_refusal("hblsim run --traffic case --rtl " + options, cause);
  }
}

TEST_F(RtlPort, a_users_adapter_gets_the_decoded_set_up) {
  write_traffic(
      "cq number=5 entries=16\n"
      "qp a number=7 peer-number=9 key=0xabc mtu=2KiB entries=32 psn=77 cq=5\nwrite a size=5000");
  const Outcome run = sh("hblsim stress case --rtl port@0=" + plug_in("wrapped_port"));
  EXPECT_EQ(run.status, 0) << run.err;
  EXPECT_CONTAINS(run.err, "requester 7: to 9, key 0xabc, mtu 1, last index 31, psn 77\n");
  EXPECT_CONTAINS(run.err, "cq 5: 16 entries\n");
}

TEST_F(RtlPort, an_adapter_in_a_plug_ins_folder_must_be_one) {
  write_traffic("qp a\nwrite a");
  ok("mkdir p.so.d; cp " + plug_in("wrapped_port") + " p.so; cp " + plug_in("echo") +
     " p.so.d/adapter.so");
  expect_refusal("hblsim run --traffic case --rtl port=p.so", "hblsim_port_adapter_entry");
}

TEST_F(RtlPort, each_breach_of_axi_is_a_mismatch) {
  write_traffic("back-pressure 30%\nqp a\nwrite a size=5000 count=3 to=host+5");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"m_axi_arvalid:m_axi_arlen=255", "a burst that stays within 4 KiB"},
      {"m_axi_arvalid:m_axi_arburst=0", "1 (INCR)"},
      {"m_axi_awvalid:m_axi_awsize=7", "beats of at most the bus's 64 bytes"},
      {"m_axi_wvalid:m_axi_wlast=0", "1, on beat"},
      {"m_axi_wvalid:m_axi_wlast=1", "0, on beat 1 of"},
      {"m_axi_wvalid:m_axi_wstrb=255", "only lanes"},
      {"m_axi_wvalid:m_axi_wdata=time", "no change, until taken"},
      {"s_axil_bready:s_axil_bvalid=0", "1, until taken"},
      {"m_axi_bready:m_axis_tvalid=1", "0 until the first edge after reset"},
      {"s_axil_awvalid:s_axil_rvalid=1", "0, until a read's address is taken"},
      {"s_axil_awvalid:s_axil_bvalid=1", "0, until a write's address and data are taken"},
      {"s_axil_bvalid:s_axil_bresp=2", "0 (OKAY)"},
      {"m_axis_tvalid:m_axis_tkeep=127", "all ones, but in a frame's last beat"},
      {"m_axis_tlast:m_axis_tkeep=254", "ones from bit 0 up"},
      {"m_axis_tlast:m_axis_tdata=1", "the ICRC is"},
      {"m_axis_tvalid:m_axis_tlast=0,m_axis_tvalid:m_axis_tkeep=255", "1, within 9600 bytes"}};
  for (const auto& [plant, rule] : cases) {
    expect_failure(
        "PLANT=" + plant + " hblsim run --traffic case --rtl port=" + plug_in("wrapped_port"),
        rule);
  }
}

TEST_F(RtlPort, a_valid_that_waits_for_its_ready_is_a_mismatch_and_no_hang) {
  write_traffic("back-pressure 30%\nqp a\nwrite a size=64 count=8 every=20us");
  for (const char* channel : {"m_axi_ar", "m_axi_aw", "m_axi_w", "m_axis_t", "s_axil_b"}) {
    for (const char* always_busy : {"", ",rst_ni:busy_o=1"}) {
      expect_failure(
          fmt::format("PLANT=-{0}ready:{0}valid=0{1} hblsim run --traffic case --rtl port@0={2}",
                      channel, always_busy, plug_in("wrapped_port")),
          fmt::format("{}valid\n  expected     1, without waiting for ready", channel));
    }
  }
}

TEST_F(RtlPort, shows_in_waves) {
  write_traffic("qp a\nwrite a size=8");
  ok("hblsim run --traffic case --rtl port@0 --waves w.vcd --waves-blocks port");
  EXPECT_CONTAINS(read_file(scratch / "w.vcd"), "m_axis_tvalid");
}

// Both ends of the connection are on one port, and each of their frames crosses the cable twice.
TEST_F(RtlPort, a_partner_has_faults_and_captures_as_usual) {
  write_traffic("qp a peer-card=0 timeout=3\nwrite a size=9000 count=20 step=9000");
  const std::string run =
      "hblsim run --strict --traffic case --report r.json --pcap p.pcap --rtl "
      "partner@1:0=" +
      plug_in("echo");
  ok(run);
  const std::string frames = "tshark -r p.pcap -Y 'infiniband.bth.opcode == 10' | wc -l";
  EXPECT_EQ(std::stoi(ok(frames)), 2 * 20 * 2);
  EXPECT_EQ(figure(".ports[0].retransmitted_packets"), 0);
  EXPECT_EQ(figure(".completed_bytes"), 20 * 9000);
  ok(run + " --fault link.drop=10%,card=1");
  EXPECT_EQ(figure(".ports[0].wqes"), 20);
  EXPECT_GT(figure(".ports[0].retransmitted_packets"), 0);
}

TEST_F(RtlPort, a_partner_gets_an_answer_to_arp) {
  write_traffic("qp a port=1\nwrite a");
  for (const std::string chip : {"gaudi2", "next"}) {
    const Outcome run = sh("hblsim run --traffic case --chip " + chip +
                           " --rtl partner@1:2=" + plug_in("arp_asker"));
    EXPECT_EQ(run.status, 0) << run.err;
    EXPECT_CONTAINS(run.err, "neither RoCE v2 nor ARP");
    // RFC 826: to the asker, from card 0's port 0; a reply; the sender's pair, then the target's.
    EXPECT_CONTAINS(run.err,
                    "heard 020000000102"
                    "020000000000"
                    "08060001080006040002"
                    "020000000000c6120001"
                    "020000000102c6120103" +
                        std::string(36, '0'));
  }
}

TEST_F(RtlPort, the_vendors_perf_test_passes_also_with_loss) {
  const char* program = std::getenv("HBLSIM_VENDOR_PERF_TEST");
  if (program == nullptr) GTEST_SKIP() << "HBLSIM_VENDOR_PERF_TEST is not set";
  for (const char* loss : {"", "--fault link.drop=2%"}) {
    for (const char* test : {"pp", "bw", "lt"}) {
      const std::string side = fmt::format("{} -n 200 -t {} -i 1 -g 0", program, test);
      const std::string out = ok(fmt::format(
          "hblsim run --rtl port --report r.json {0} -- {1} -d hbl_0 : {1} -d hbl_1 127.0.0.1",
          loss, side));
      EXPECT_NE(out.find("Exiting OK"), out.rfind("Exiting OK")) << out;
      EXPECT_GE(total("data_packets"), 400);
      EXPECT_EQ(total("retransmitted_packets") > 0, *loss != 0);
    }
  }
}

using LongRtlPort = RtlPort;

TEST_F(LongRtlPort, passes_200_random_cases) {
  EXPECT_CONTAINS(sh("hblsim stress --rtl port --seeds 1-200", 1800).err, "200 passed, 0 failed");
}

// hbl_perf's own figure leaves out the set-up, which would hide a difference.
TEST_F(LongRtlPort, the_model_agrees_with_it_on_whole_workloads) {
  const std::vector<std::string> workloads{
      "write-bw --size 1MiB --iters 4",
      "write-bw --size 1MiB --iters 4 --memory host",
      "write-bw --size 1MiB --iters 3 --memory host --ports 3",
      "write-bw --size 1MiB --iters 3 --memory host --ports 4",
      "write-bw --size 1MiB --iters 3 --memory host --ports 6",
      "write-bw --size 64KiB --iters 30 --memory host --mtu 1024",
      "write-bw --size 64KiB --iters 3 --memory host --qps 16",
      "write-bw --size 4KiB --iters 300",
      "write-bw --size 4KiB --iters 2 --memory host --depth 16 --qps 300",
      "write-bw --size 8 --iters 2000",
      "write-bw --size 8 --iters 2000 --batch 16 --cq-interval 16",
      "write-bw --size 8 --iters 20 --depth 16 --qps 300",
      "write-lat --size 8 --iters 100",
      "write-lat --size 8 --iters 100 --memory host",
      "write-lat --size 8KiB --iters 50 --memory host",
      "write-lat --size 64KiB --iters 10"};
  double sum = 0;
  for (const std::string& work : workloads) {
    const std::string label = work.starts_with("write-lat")               ? "latency"
                              : work.find("size 8 ") != std::string::npos ? "message rate"
                                                                          : "bandwidth";
    const auto measure = [&](const std::string& rtl) {
      const std::string out =
          ok(fmt::format("hblsim run -n 2 {} -- hbl_perf {} --check", rtl, work));
      return std::stod(out.substr(out.rfind(label) + label.size()));
    };
    const double model = measure("");
    const double rtl = measure("--rtl port");
    const double difference = std::abs(model / rtl - 1);
    fmt::print("| `{}` | {} | {} | {} | {:.1f}% |\n", work, label, model, rtl, 100 * difference);
    EXPECT_LE(difference, 0.08) << work;
    sum += difference;
  }
  const double mean = sum / static_cast<double>(workloads.size());
  fmt::print("| **mean** | | | | **{:.1f}%** |\n", 100 * mean);
  EXPECT_LE(mean, 0.03);
}

}  // namespace
}  // namespace hblsim::test
