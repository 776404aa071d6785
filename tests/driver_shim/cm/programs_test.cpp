// Debian's programs over rdma_cm, and what its messages do on the wire. tests/linux has its rules.
#include <gmock/gmock.h>

#include <set>

#include "tests/examples/simulation.h"

namespace hblsim::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

const std::string kRping = "-- rping -s -V -C 20 : rping -c -a 198.18.0.1 -V -v -C 20";

Simulation on_next(const std::string& arguments) {
  return simulate_cleanly("--chip next --timeout 200s " + arguments);
}
std::string hash_of(const Simulation& result) { return after(result.report, "\"trace_hash\":"); }

struct Stock {
  std::string name;
  std::string server;
  std::string client;    // the arguments that it adds to the server's, or a command of its own
  double payload_bytes;  // at least, by the commands' sizes and counts
  std::string proof;     // a pattern in their output

  std::string arguments() const {
    return "-- " + server + " : " + (client.starts_with(' ') ? server : "") + client;
  }
};

const Stock kQuick[] = {
    {"rping", "rping -s -V -C 20 -S 4000", "rping -c -a 198.18.0.1 -V -v -C 20 -S 4000", 20 * 4000,
     "ping data: rdma-ping-19: "},
    {"rping_ipv6", "rping -s -V -C 5 -a ::", "rping -c -a 2001:2::c612:1 -V -v -C 5", 5 * 64,
     "ping data: rdma-ping-4: "},
    {"rping_link_local", "rping -s -V -C 5 -a ::", "rping -c -a fe80::ff:fe00:0%enp51s0 -V -v -C 5",
     5 * 64, "ping data: rdma-ping-4: "},
    {"ucmatose", "ucmatose -c 4 -C 10 -S 1000 -m", " -s 198.18.0.1", 2 * 4 * 10 * 1000,
     "return status 0.*return status 0"},
    {"udaddy", "udaddy -c 2 -C 10 -S 1000", " -s 198.18.0.1", 2 * 2 * 10 * 1000,
     "return status 0.*return status 0"},
    {"mckey", "mckey -m 239.1.2.3 -C 10 -S 1000", " -s", 10 * 1000,
     "return status 0.*return status 0"},
    {"rstream", "rstream -T v -S 4096 -C 10 -I 2", " -s 198.18.0.1", 2 * 2 * 10 * 4096,
     "custom +4k +10 +2 "},
    {"write_bw", "ib_write_bw -R -s 8192 -n 100", " 198.18.0.1", 100 * 8192, " 8192 +100 "},
};

Stock fio(const std::string& verb) {
  const std::string job = "fio --name=job --ioengine=rdma --port=8998 --bs=64k --size=2m ";
  return {"fio_" + verb, job + "--rw=read --iodepth=4",
          job + "--rw=write --iodepth=4 --hostname=198.18.0.1 --verb=" + verb,
          verb == "read" ? 0.0 : 2 << 20, "io=2048KiB"};
}

const Stock kLong[] = {
    {"send_lat", "ib_send_lat -R -s 64 -n 50", " 198.18.0.1", 2 * 50 * 64, " 64 +50 "},
    {"read_bw", "ib_read_bw -R -q 4 -s 8192 -n 100", " 198.18.0.1", 0, " 8192 +400 "},
    {"atomic_lat", "ib_atomic_lat -R -n 50", " 198.18.0.1", 0, " 8 +50 "},
    {"send_bw_ud", "ib_send_bw -R -c UD -s 1024 -n 100", " 198.18.0.1", 100 * 1024, " 1024 +100 "},
    fio("write"),
    fio("read"),
    fio("send"),
};

class CmStock : public testing::TestWithParam<Stock> {};

TEST_P(CmStock, Runs) {
  const Simulation result = on_next(GetParam().arguments());
  EXPECT_THAT(result.out, ContainsRegex(GetParam().proof));
  EXPECT_THAT(result.err, Not(ContainsRegex("rdma_cm rdma_[a-z_]*: E|Bad file descriptor")));
  EXPECT_GE(result.total("payload_bytes"), GetParam().payload_bytes);
}
const auto kName = [](const auto& each) { return each.param.name; };
INSTANTIATE_TEST_SUITE_P(Debian, CmStock, testing::ValuesIn(kQuick), kName);
INSTANTIATE_TEST_SUITE_P(LongDebian, CmStock, testing::ValuesIn(kLong), kName);

// qperf runs for a whole second, so the link is slow. Its rate is the link's, less the headers.
TEST(LongCmQperf, FillsTheLink) {
  const Simulation result =
      on_next("--set port.rate_gbps=0.5 -- qperf : qperf 198.18.0.1 -cm1 -t 1 -m 64K rc_bw quit");
  constexpr double kMegabytes = 500.0 / 8, kHeaderBytes = 14 + 20 + 8 + 12 + 4 + 4 + 20;
  EXPECT_NEAR(result.figure("bw  ="), kMegabytes * 4096 / (4096 + kHeaderBytes), 0.2) << result.out;
}

// The parameter says whether it is the installation that HBLSIM_LIBFABRIC names, or Debian's.
class LongCmLibfabric : public testing::TestWithParam<bool> {};

TEST_P(LongCmLibfabric, PingpongChecksItsDataOnEachEndpoint) {
  const char* const prefix = std::getenv("HBLSIM_LIBFABRIC");
  if (GetParam() && prefix == nullptr) GTEST_SKIP() << "HBLSIM_LIBFABRIC is not set";
  const std::string library =
      GetParam() ? std::string("env LD_LIBRARY_PATH=") + prefix + "/lib " : "";
  for (const char* endpoint :
       {"-p verbs -e msg", "-p 'verbs;ofi_rxm' -e rdm", "-p verbs -e dgram"}) {
    const Stock pair{.server = library + "fi_pingpong -c -I 50 -S 1024 " + endpoint,
                     .client = " 198.18.0.1"};
    const Simulation result = on_next(pair.arguments());
    EXPECT_EQ(occurrences(result.out, " =50 "), 2) << endpoint << result.out;
    EXPECT_GE(result.total("payload_bytes"), 2 * 50 * 1024) << endpoint;
  }
}
INSTANTIATE_TEST_SUITE_P(Each, LongCmLibfabric, testing::Bool(),
                         [](const auto& each) { return each.param ? "newer" : "debian"; });

// A hundred connections take some 500 MADs, so some are lost.
TEST(CmLoss, ConnectionsSurviveAndRepeat) {
  std::set<std::string> hashes;
  for (const std::string seed : {"1", "2", "1"}) {
    const Simulation result =
        on_next("--log=event --fault link.drop=2% --seed " + seed +
                " -- ucmatose -c 100 -C 2 : ucmatose -c 100 -C 2 -s 198.18.0.1");
    EXPECT_EQ(occurrences(result.out, "return status 0"), 2);
    EXPECT_GT(occurrences(result.err, "QP 1: sends"), occurrences(result.err, "QP 1: receives"));
    EXPECT_THAT(result.report, HasSubstr("\"reproducible\": true"));
    hashes.insert(hash_of(result));
  }
  EXPECT_EQ(hashes.size(), 2);
}

// The first three frames are the REQ, the REP and the RTU.
TEST(CmLoss, EachMessageOfTheHandshakeIsSentAgain) {
  for (const auto& [nth, message] : {std::pair{"1", "REQ"}, {"2", "REP"}, {"3", "RTU"}}) {
    const Simulation result =
        on_next(std::string("--log=event --fault link.drop,nth=") + nth + " " + kRping);
    EXPECT_EQ(occurrences(result.err, std::string("sends ") + message), 2) << result.err;
    EXPECT_THAT(result.out, HasSubstr("rdma-ping-19: "));
  }
}

TEST(CmLoss, DuplicatesMakeNoSecondConnection) {
  const Simulation result = on_next("--log=ioctl --fault link.duplicate=100% " + kRping);
  EXPECT_EQ(occurrences(result.err, "event=CONNECT_REQUEST"), 1);
  EXPECT_THAT(result.out, HasSubstr("rdma-ping-19: "));
}

// Linux tries 16 times, and waits 2^12 ms and two packet lifetimes of 2^10 ms after each.
TEST(CmLoss, ADeadLinkMakesThePeerUnreachable) {
  const Simulation result = simulate(
      "--chip next --log=event,ioctl --fault link.drop=100% -- rping -c -a 198.18.1.1 -C 1");
  EXPECT_EQ(occurrences(result.err, "sends REQ"), 16);
  EXPECT_THAT(result.err, HasSubstr("event=UNREACHABLE, status=-110"));
  const auto us_at = [&](const std::string& text) {
    return std::stod(result.err.substr(result.err.rfind('[', result.err.find(text)) + 1));
  };
  EXPECT_NEAR(us_at("gives up after 16 tries") - us_at("sends REQ"), 16 * 6144e3, 1);
}

TEST(CmWire, WiresharkDecodesTheMads) {
  const Scratch scratch;
  const auto decode = [&](const std::string& programs, const std::string& fields) {
    on_next("--pcap " + scratch / "cm.pcap" + " " + programs);
    return run("tshark -Y 'infiniband.bth.destqp == 1' -T fields -E separator=, -r " +
               scratch / "cm.pcap" + " -e ip.src -e infiniband.mad.attributeid -e _ws.malformed " +
               fields)
        .out;
  };
  EXPECT_THAT(decode("-- rping -s -p 7000 -C 1 : rping -c -a 198.18.0.3 -p 7000 -C 1",
                     "-e infiniband.cm.req.serviceid.dport -e infiniband.cm.req.ip_cm.sip4 "
                     "-e infiniband.cm.req.localqpn -e infiniband.cm.rep.localqpn"),
              testing::StartsWith("198.18.1.3,0x0010,,0x1b58,198.18.1.3,0x000002,\n"
                                  "198.18.0.3,0x0013,,,,,0x000002\n"
                                  "198.18.1.3,0x0014,,,,,\n"
                                  "198.18.1.3,0x0015,,,,,\n"));
  EXPECT_EQ(decode("-- udaddy : udaddy -s 198.18.0.1", ""),
            "198.18.1.1,0x0017,\n198.18.0.1,0x0018,\n");
}

TEST(CmWire, AReplayRepeatsTheRun) {
  const Scratch scratch;
  const Simulation first =
      on_next("--fault link.drop,nth=1 --record " + scratch / "cm.rec" + " " + kRping);
  const Outcome again =
      run("hblsim replay --report " + scratch / "again.json" + " " + scratch / "cm.rec");
  EXPECT_EQ(again.status, 0) << again.err;
  EXPECT_EQ(after(read_file(scratch / "again.json"), "\"trace_hash\":"), hash_of(first));
}

TEST(CmListener, AClientWaitsForALateOne) {
  const Simulation result =
      on_next("-- sh -c 'sleep 0.3; exec rping -s -C 1' : rping -c -a 198.18.0.1 -v -C 1");
  EXPECT_THAT(result.out, HasSubstr("rdma-ping-0: "));
}

TEST(CmListener, WithNoneTheRejectionIsExplained) {
  const Simulation result = simulate("--chip next -- rping -c -a 198.18.1.1 -p 7000 -C 1");
  EXPECT_THAT(result.err, HasSubstr("RDMA_CM_EVENT_REJECTED, error 8"));
  EXPECT_THAT(result.err, HasSubstr("listens on 198.18.1.1:7000"));
}

TEST(CmListener, AClientThatFailsIsNotTakenForATimeout) {
  const Simulation result =
      simulate("--chip next --timeout 60s -- rping -s : rping -c -a 127.0.0.1");
  EXPECT_THAT(result.err, HasSubstr("rank 1 (rping) exited with status"));
  EXPECT_THAT(result.err, Not(HasSubstr("timed out")));
}

TEST(CmFaults, ACommandCanBeMadeToFail) {
  const Simulation result = simulate("--chip next --fault verb.rdma_listen,errno=EIO -- rping -s");
  EXPECT_THAT(result.err, HasSubstr("rdma_listen: Input/output error"));
}

TEST(CmFaults, AConnectThatWaitsIsOneCall) {
  const Simulation result = simulate(
      "--chip next --timeout 200s --fault verb.rdma_connect,nth=2 -- "
      "sh -c 'sleep 0.3; exec rping -s -C 1' : rping -c -a 198.18.0.1 -C 1");
  EXPECT_EQ(result.status, 0) << result.err;
}

TEST(CmGaudi, PointsToNext) {
  for (const std::string chip : {"gaudi2", "gaudi3"}) {
    const Simulation result = simulate("--chip " + chip + " -- rping -s");
    EXPECT_NE(result.status, 0);
    EXPECT_EQ(occurrences(result.err, "--chip next"), 1) << result.err;
  }
}

}  // namespace
}  // namespace hblsim::test
