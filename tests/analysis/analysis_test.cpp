// The reports, pages and studies, as a user gets them. jq, awk and Chromium read the files.
#include <unistd.h>

#include <array>
#include <vector>

#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

class Analysis : public Shell {
 protected:
  std::string query(const std::string& file, const std::string& filter) const {
    return ok("jq -rj '" + filter + "' " + file);
  }
  double number(const std::string& file, const std::string& filter) const {
    return std::stod(query(file, filter));
  }
  // The page after its scripts have run, without them.
  std::string render(const std::string& page) const {
    return ok(std::string("chromium --headless --disable-gpu --disable-quic --no-first-run ") +
              "--disable-background-networking --disable-component-update --disable-sync " +
              "--user-data-dir=$PWD/profile " + (geteuid() == 0 ? "--no-sandbox " : "") +
              "--dump-dom file://$PWD/" + page + " | sed '/<script id=\"report\"/,$d'");
  }
};

const std::string kWrites = " -n 2 -- hbl_perf write-bw --memory host ";

TEST_F(Analysis, UtilisationIsTheWorkOverTheActiveTime) {
  ok("hblsim run --report r.json" + kWrites + "--size 64KiB --iters 100");
  const double active_ns = number("r.json", ".active_time_ns");
  const auto busy_ns = [&](const std::string& resource, const std::string& card) {
    return active_ns * number("r.json", ".utilisation.resources[] | select(.resource == \"" +
                                            resource + "\" and .card == " + card + ").utilisation");
  };
  EXPECT_NEAR(busy_ns("wire", "0"), 800 * (8192 + 98) * 8 / 100.0, 1);
  EXPECT_NEAR(busy_ns("pcie_to_host", "1"), 800 * 8192 * (280 / 256.0) * 8 / 252, 50);
  EXPECT_EQ(number("r.json", ".throughput.payload_bytes | add"), 100 * 65536);
}

TEST_F(Analysis, TheCsvHasEachWqeAndAgreesWithTheReport) {
  ok("hblsim run --report r.json --wqes w.csv --fault link.drop=0.01" + kWrites +
     "--size 20000 --iters 1000 --cq-interval 4 --qp-timeout 5");
  EXPECT_EQ(ok("head -n 2 w.csv | cut -d, -f 1-3,6,9-11,15-17 | sed '2s/,[0-9]*,[0-9]*,[0-9]*$//'"),
            "schema,card,port,peer_card,operation,bytes,packets,total_ps,doorbell_service_ps,"
            "doorbell_waiting_ps\n1,0,0,1,write,20000,3\n");
  EXPECT_EQ(ok("awk -F, 'NR > 1 { s = 0; for (i = 16; i <= 35; ++i) s += $i; n += s == $15; "
               "c += $13 } END { print n, c }' w.csv"),
            "1000 250\n");
  const double p99_ns = std::stod(ok("sed 1d w.csv | cut -d, -f 15 | sort -n | sed -n 990p")) / 1e3;
  EXPECT_NEAR(number("r.json", ".wqe_p99_ns"), p99_ns, p99_ns / 256);
  EXPECT_NEAR(number("r.json", ".latency_budget | ([.stages[].mean_ns] | add) - .total.mean_ns"), 0,
              1e-6);
}

TEST_F(Analysis, ObserversLeaveTheRunAsItWas) {
  const std::string program = " -n 2 -- hbl_perf write-lat --iters 50";
  EXPECT_EQ(ok("hblsim run --pcap a" + program),
            ok("hblsim run --pcap b --budget --html h --wqes w --timeline t" + program));
  ok("cmp a b");
}

TEST_F(Analysis, TheTimelineNestsAndItsFlowsCrossCards) {
  ok("hblsim run --timeline t.json" + kWrites + "--size 20000 --iters 50 --qps 2");
  const std::string slices =
      ".traceEvents | map(select(.ph == \"X\") | .a = (.ts * 1000 | round) | .z = .a + (.dur * "
      "1000 | round))";
  EXPECT_EQ(number("t.json", slices + "| map(select(.name == \"write 20000 B\")) | length"), 100);
  EXPECT_EQ(query("t.json", slices + "| group_by(.tid) | map(. as $lane | .[] as $x | $lane[] | "
                                     "select($x.a < .a and .a < $x.z and $x.z < .z)) | length"),
            "0");
  // Ports 1 of hbl_0 and hbl_1 are processes 1 and 25.
  EXPECT_EQ(
      query("t.json",
            ".traceEvents | map(select(.name == \"flow\")) | group_by(.id) | "
            "map(map(.ph, .pid) | join(\"\")) | group_by(.) | map(.[0], length) | join(\" \")"),
      "s1f25 100 s25f1 100");
}

TEST_F(Analysis, ThePageDrawsItsChartsAndKeepsNamesAsText) {
  const std::string name = "<img src=x><!--<script>&amp;";
  ok("ln -s $(command -v hbl_perf) '" + name +
     "'; hblsim run --html p.html --set pcie.latency=300ns --topology loopback -- './" + name +
     "' write-bw --size 1MiB --iters 20 --ranks 1 : true '</script><b>'");
  const std::string page = render("p.html");
  EXPECT_CONTAINS(page, "data-charts=\"4\"");
  EXPECT_CONTAINS(page, "&lt;img src=x&gt;&lt;!--&lt;script&gt;&amp;amp;");
  EXPECT_CONTAINS(page, "&lt;/script&gt;&lt;b&gt;");
  EXPECT_CONTAINS(page, "wire of hbl_0 port 1");
  EXPECT_CONTAINS(page, "<tr class=\"user\"><td>pcie.latency_ns</td><td>300</td>");

  ok("hblsim run --html idle.html -- true");
  EXPECT_CONTAINS(render("idle.html"), "no WQE completed");
}

TEST_F(Analysis, ATrafficRunHasTheDistributionOfTimesFromArrival) {
  scratch.write("t", "hblsim-traffic 1\nqp a entries=16\nwrite a size=64KiB count=100 every=1us\n");
  ok("hblsim run --traffic t --report r.json");
  EXPECT_EQ(number("r.json", ".distributions.from_arrival[-1][1]"),
            number("r.json", ".from_arrival_max_ns"));
}

TEST_F(Analysis, ThePageShowsTheFabricItsQueuesAndEachRank) {
  scratch.write("incast.csv", "name,type,src,dst,size\n<b>,flow,0,8,2MiB\nb,flow,1,8,2MiB\n");
  ok("hblsim run --html p.html --report r.json --servers 2 --fabric leaf-spine --workload "
     "incast.csv");
  EXPECT_EQ(number("r.json", ".throughput.longest_queue_bytes | max"),
            number("r.json", ".switch.longest_queue_bytes"));
  EXPECT_EQ(number("r.json", ".throughput.pauses | add"), number("r.json", ".switch.pauses_sent"));
  EXPECT_EQ(query("r.json", ".throughput.cards[] | .card, \" \", (.payload_bytes | add)"),
            "8 4194304");
  const std::string page = render("p.html");
  EXPECT_CONTAINS(page, "data-charts=\"5\"");
  EXPECT_CONTAINS(page, "<title>leaf1 &gt; hbl_8 port");
  EXPECT_CONTAINS(page, "data-rows=");
  EXPECT_CONTAINS(page, "at their defaults</summary>");
}

TEST_F(Analysis, CompareShowsOnlyWhatDiffers) {
  const std::string program = " -n 2 -- hbl_perf write-lat --iters 50 --memory host";
  ok("hblsim run --report a.json" + program + "; hblsim run --report same.json" + program +
     "; hblsim run --report b.json --set mac.latency=150ns" + program);
  EXPECT_CONTAINS(ok("hblsim compare a.json same.json"), "The reports agree.");
  const std::string text = ok("hblsim compare a.json b.json | tr -s ' '");
  EXPECT_CONTAINS(text, "mac.latency_ns 100 150 +50.0%");
  EXPECT_CONTAINS(text, "wire service 214.12 314.12 +46.7%");
  EXPECT_EQ(text.find("doorbell service"), std::string::npos);

  ok("jq '.schema = 2' a.json > later.json; jq '.parameters = [1]' a.json > odd.json; echo [ > "
     "cut.json");
  expect_refusal("hblsim compare a.json", "two reports");
  expect_refusal("hblsim compare a.json absent.json", "cannot read absent.json");
  expect_refusal("hblsim compare a.json .", "cannot read .");
  expect_refusal("hblsim compare cut.json a.json", "cut.json is not a file from");
  expect_refusal("hblsim compare a.json later.json", "schema 2");
  expect_refusal("hblsim compare a.json odd.json", "odd.json is damaged");
}

TEST_F(Analysis, OutputsAreCheckedBeforeAndAfterTheRun) {
  for (const std::string flag : {"--html", "--wqes", "--timeline"}) {
    expect_refusal("hblsim run " + flag + " no/such -- echo ran", "cannot write no/such");
    expect_refusal("hblsim run --report x " + flag + " x -- echo ran", "both name x");
    expect_refusal("hblsim run " + flag + " /dev/full -- true", "No space left");
  }
}

TEST_F(Analysis, PortCountersAreLiveInSysfs) {
  scratch.write("watch.sh", R"(
    send() { hbl_perf write-bw --memory host --size 64KiB --iters 10 --ranks 1 "$@" >/dev/null; }
    ports=/sys/class/infiniband/hbl_0/ports
    cat $ports/1/hw_counters/tx_Pkts1519toMaxOctets
    send
    cat $ports/[12]/hw_counters/tx_Pkts1519toMaxOctets
    cd $ports/1/hw_counters
    ls | grep -cv lifespan
    send
    cat rx_Pkts1519toMaxOctets ../state
  )");
  EXPECT_EQ(ok("hblsim run --topology loopback -- sh watch.sh"), "0\n80\n0\n88\n160\n4: ACTIVE\n");
}

TEST_F(Analysis, HugePagesTakeOneTlbEntryEach) {
  const auto misses = [&](const std::string& memory) {
    ok("hblsim run --report r.json -n 2 -- hbl_perf write-bw --size 5MiB --iters 1 --check "
       "--memory " +
       memory);
    return number("r.json", ".ports[1].tlb_misses");
  };
  EXPECT_EQ(misses("host"), 5 * 256);
  EXPECT_EQ(misses("huge"), 3);
}

using LongStudies = Shell;

TEST_F(LongStudies, TheDocumentedCommandsDrawThePlots) {
  ok("sed -n '/^## Five studies/,/^## Calibration/p' " HBLSIM_SOURCE_DIR
     "/docs/guides/sweeps.md | sed -n '/^```sh/,/^```$/p' | grep -v '```' | bash -e",
     900);
  EXPECT_EQ(ok("ls */*.svg | wc -l"), "5\n");
  // The plots in the manual are of today's model.
  ok("for plot in */*.svg; do cmp $plot " HBLSIM_SOURCE_DIR
     "/docs/images/studies/${plot%/*}.svg || exit; done");
}

}  // namespace
}  // namespace hblsim::test
