// The report's figures, against what the commands ask for, and every observer on `next`.
#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

class Figures : public Shell {
 protected:
  double figure(const std::string& filter) const {
    return std::stod(ok("jq '" + filter + "' r.json"));
  }

  static std::string on_next(const std::string& options, const std::string& program,
                             const std::string& client_card = "hbl_1") {
    return "hblsim run --chip next --report r.json " + options + " -- " + program +
           " -d hbl_0 : " + program + " -d " + client_card + " 127.0.0.1";
  }
};

TEST_F(Figures, PayloadCountsOnceWhateverIsLost) {
  for (const std::string program : {"ib_read_bw", "ib_write_bw", "ib_send_bw"}) {
    ok(on_next("--fault link.drop=1%", program + " -s 65536 -n 100 -u 6"));
    EXPECT_GT(figure(".retransmitted_packets"), 0) << program;
    for (const char* field : {".payload_bytes", ".delivered_bytes", ".completed_bytes"}) {
      EXPECT_EQ(figure(field), 100 * 65536) << program << field;
    }
    EXPECT_EQ(figure(".in_flight_bytes"), 0) << program;
  }
}

TEST_F(Figures, ARunThatIsCutShortIsNoFasterThanItsLink) {
  for (const std::string options :
       {"--timeout 1ms", "--timeout 500us", "--timeout 2ms --fault link.down,at=1ms"}) {
    const Outcome outcome = sh("hblsim run --report r.json -n 2 " + options +
                               " -- hbl_perf write-bw --size 8MiB --memory host");
    EXPECT_EQ(outcome.status, 124) << outcome.err;
    EXPECT_GT(figure(".goodput_gbps"), 30) << options;
    EXPECT_LE(figure(".goodput_gbps"), 100) << options;
    EXPECT_GT(figure(".in_flight_bytes"), 0) << options;
    EXPECT_EQ(figure(".completed_bytes + .in_flight_bytes"), figure(".delivered_bytes"));
  }
}

TEST_F(Figures, WaitingForAPeerIsNoActiveTime) {
  // The server posts its receive buffers long before the client sends.
  ok(on_next("", "ib_send_lat -s 64 -n 20"));
  EXPECT_LT(figure(".active_time_ns"), 40 * figure(".latency_budget.total.max_ns"));
}

TEST_F(Figures, APortThatSendsToItselfLosesNothing) {
  for (const std::string service : {"UD", "RC"}) {
    ok(on_next("", "ib_send_bw -s 4096 -n 1000 -c " + service, "hbl_0"));
    EXPECT_EQ(figure(".rx_buffer_drops + .retransmitted_packets"), 0) << service;
    EXPECT_EQ(figure(".delivered_bytes"), 1000 * 4096) << service;
  }
}

TEST_F(Figures, TheBudgetFollowsEachOperationOfNext) {
  const std::vector<std::array<std::string, 2>> cases{
      // A read's packets are its request and its answers.
      {"ib_write_bw -s 8192", "write,8192,2"},
      {"ib_send_bw -s 8192", "send,8192,2"},
      {"ib_send_bw -s 1000 -c UD", "send,1000,1"},
      {"ib_read_bw -s 8192", "read,8192,3"},
      {"ib_atomic_bw", "fetch_add,0,1"}};
  for (const auto& each : cases) {
    ok(on_next("--budget --html r.html --wqes w.csv --timeline t.json", each[0] + " -n 50"));
    EXPECT_EQ(ok("tail -n +2 w.csv | cut -d, -f9-11 | uniq -c | xargs"), "50 " + each[1] + "\n");
    EXPECT_EQ(figure(".latency_budget.unfinished_wqes"), 0) << each[0];
    EXPECT_EQ(ok("jq '[.traceEvents[] | select(.name == \"wqe_fetch\")] | length' t.json"), "50\n");
  }
}

TEST_F(Figures, TheVerdictNamesABottleneckOfNext) {
  const std::vector<std::array<std::string, 3>> cases{
      {"--set port.rate=25Gbps", "ib_write_bw -s 65536", "wire"},
      {"--set port.rate=25Gbps", "ib_read_bw -s 65536", "wire"},
      {"--set pcie.rate=16Gbps", "ib_write_bw -s 65536", "pcie_from_host"},
      {"--set cq_writer.entry_cycles=2000", "ib_write_bw -s 64 -Q 1", "cq_writer"}};
  for (const auto& each : cases) {
    ok(on_next(each[0], each[1] + " -n 100"));
    EXPECT_EQ(ok("jq -rj .bottleneck r.json"), each[2]) << each[0] << " " << each[1];
  }
}

TEST_F(Figures, WavesOfNextHaveEverySignalOfAGaudis) {
  const std::string names =
      " && awk '$1 == \"$scope\" { block = $3 } $1 == \"$var\" { print block \".\" $5 }' w.vcd"
      " | sort -u > ";
  const std::string program = "ib_write_bw -s 64 -n 100 -Q 1";
  ok(on_next("--waves w.vcd", program) + names + "next");
  ok("hblsim run --waves w.vcd -- " + program + " -d hbl_0 : " + program + " -d hbl_1 127.0.0.1" +
     names + "gaudi");
  EXPECT_GT(std::stoi(ok("wc -l < gaudi")), 70);
  EXPECT_EQ(ok("comm -23 gaudi next"), "");
}

TEST_F(Figures, ADumpOfNextShowsTheWorkThatFailed) {
  const Outcome outcome =
      sh(on_next("--dump-at error --fault link.drop=100%", "ib_write_bw -s 4096 -n 5 -u 1"));
  for (const char* text :
       {"when hbl_1 port 1 qp 2 completed entry 0 with status 12", "qp 2 (ERR): to qp 2",
        "qp 2 (RTR): to qp 2", "CQ 1: ", "page tables of ASID"}) {
    EXPECT_CONTAINS(outcome.err, text);
  }
  const std::string halfway = std::to_string(figure(".active_start_ns + .active_time_ns / 2"));
  const std::string waiting = sh(on_next("--fault link.drop=100% --dump-at " + halfway + "ns",
                                         "ib_write_bw -s 4096 -n 5 -u 1"))
                                  .err;
  for (const char* text :
       {"PI 5, sending ", "waits for an acknowledgement", "entry 0", "write wr_id="}) {
    EXPECT_CONTAINS(waiting, text);
  }
}

}  // namespace
}  // namespace hblsim::test
