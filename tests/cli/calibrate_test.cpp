#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "cli/calibrate/fit.h"
#include "cli/calibrate/measurement.h"
#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

using cli::Vector;

TEST(Fit, RecoversWhatTheDataDeterminesAndNamesTheRest) {
  // time = a + b + size / rate, in which `unused` plays no part.
  const auto model = [](const Vector& x) {
    Vector times;
    for (int i = 0; i < 40; ++i) {
      times.push_back(
          std::log(std::exp(x[0]) + std::exp(x[1]) + std::pow(1.3, i - 15) / std::exp(x[2])));
    }
    return times;
  };
  cli::FitProblem problem{model({0.7, 0.1, -0.5, 0}), 0.02, Vector(4, 0.05)};
  problem.predict = [&](const std::vector<Vector>& settings) {
    std::vector<Vector> rows(settings.size());
    std::ranges::transform(settings, rows.begin(), model);
    return rows;
  };
  std::mt19937 random(1);
  std::normal_distribution<double> noise(0, 0.02);
  for (double& time : problem.observed) time += noise(random);

  const std::vector<cli::Estimate> found = cli::fit(problem);
  EXPECT_TRUE(found[2].determined());
  EXPECT_NEAR(found[2].value, -0.5, 3 * found[2].deviation);
  // About 20 points bear on the rate.
  EXPECT_NEAR(found[2].deviation, 0.02 / std::sqrt(20), 0.002);
  EXPECT_FALSE(found[0].determined() || found[1].determined());
  EXPECT_EQ(found[0].rival, 1U);
  EXPECT_NEAR(std::exp(found[0].value) + std::exp(found[1].value), std::exp(0.7) + std::exp(0.1),
              0.06);
  EXPECT_FALSE(found[3].has_effect);
}

class Calibrate : public Shell {
 protected:
  std::string read(const std::string& text) const {
    std::string lines;
    for (const cli::Measurement& m : cli::read_measurements(scratch.write("m", text))) {
      lines += fmt::format("{} = {:.4g} {}\n", fmt::join(m.command, " "), m.value, m.unit());
    }
    return lines;
  }

  // Writes board.csv: results of a model with other parameters, with 1% of noise.
  void measure(const std::string& hidden, const std::vector<std::string>& commands) const {
    std::mt19937 random(5);
    std::normal_distribution<double> noise(1, 0.01);
    std::string csv = "command,value,unit\n";
    for (const std::string& command : commands) {
      const std::string line =
          ok(fmt::format("hblsim run {} -n 2 -- hbl_perf {} | tail -1", hidden, command));
      const std::string figure = line.substr(line.find(' ') + 1);
      csv += fmt::format("hbl_perf {},{},{}", command, std::stod(figure) * noise(random),
                         figure.substr(figure.find(' ')));
    }
    scratch.write("board.csv", csv);
  }
  double fitted(const std::string& key) const {
    return std::stod(ok("hblsim params --config calibrated.toml --format csv | grep ^" + key +
                        ", | cut -d, -f2"));
  }
  static std::vector<std::string> latencies() {
    std::vector<std::string> commands;
    for (const char* memory : {"host", "device"}) {
      for (const char* size : {"8", "512", "4KiB", "32KiB"}) {
        commands.push_back(fmt::format("write-lat --iters 9 --size {} --memory {}", size, memory));
      }
    }
    return commands;
  }
};
using LongCalibrate = Calibrate;

TEST_F(Calibrate, ReadsCsvAsSpreadsheetsSaveIt) {
  for (const char* text :
       {"command,value,unit\nhbl_perf write-lat --size 8,2.5,us\nib_write_bw -s 4096,12,GB/s\n",
        "\xEF\xBB\xBFOur board;;\r\n;;\r\nUnit;Command; VALUE\r\nNS;./HBL_PERF Write-Lat  --size "
        "8;2500,0\r\n"
        ";;\r\nGbps;ib_write_bw -s 4096;96;\r\n",
        "note\tcommand\tvalue\n\thbl_perf write-lat --size 8\t2.5 us\n# later\n"
        "\"a \"\"\tb\"\t\"ib_write_bw -s 4096\"\t96Gb/s"}) {
    EXPECT_EQ(read(text), "hbl_perf write-lat --size 8 = 2.5 us\nib_write_bw -s 4096 = 96 Gb/s\n");
  }
  const std::vector<std::array<std::string, 2>> cases{
      {"hbl_perf write-lat,2,5,us", "m:2: 4 fields under a header of 3"},
      {"hbl_perf write-lat,2.5,", "needs a number and a unit"},
      {"hbl_perf write-lat,2.5,Gb/s", "ns, ps, us"},
      {"hbl_perf write-bw,0,Gb/s", "zero"},
      {"ib_read_bw,1,Gb/s", "unknown benchmark"},
      {"", "has no results"}};
  for (const auto& c : cases) {
    EXPECT_CONTAINS(refusal([&] { read("command,value,unit\n" + c[0]); }), c[1]);
  }
}

TEST_F(Calibrate, ReadsWhatTheBenchmarksPrint) {
  const std::string printed =
      ok("hblsim run -n 2 -- hbl_perf write-bw --size 1MiB --iters 99 --qps 2 --mtu 4096 "
         "--memory host && hblsim run -n 2 -- hbl_perf write-lat --iters 30");
  // 100 Gb/s * 4096 / (4096 + 98) is 97.66.
  EXPECT_CONTAINS(
      read(printed),
      "hbl_perf write-bw --size 1048576 --iters 32 --memory host --qps 2 --mtu 4096 = 97.6");
  EXPECT_CONTAINS(read(printed),
                  "hbl_perf write-lat --size 8 --iters 20 --memory device --mtu 8192 = ");

  EXPECT_EQ(
      read("   RDMA_Write BW Test\n Number of qps   : 2\t\tTransport type : IB\n"
           " TX depth        : 128\n Mtu             : 4096[B]\n"
           " #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]\n"
           " 4096       2000             11000.00            10000.00\t\t   2.560000\n"
           "   RDMA_Write Latency Test\n"
           " #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]\n"
           " 2       1000          1.10           9.00         1.25     \t       1.30\n"),
      "ib_write_bw -s 4096 -n 1000 -m 4096 -q 2 -t 128 = 83.89 Gb/s\n"
      "ib_write_lat -s 2 -n 20 = 1.25 us\n");
  EXPECT_CONTAINS(refusal([&] { read("\n RDMA_Read BW Test"); }), "m:2: only plain write tests");
}

TEST_F(Calibrate, RecoversHiddenParametersFromNoisyResults) {
  measure("--set pcie.latency=450 --set hbm.latency=600 --set mac.latency=200", latencies());
  const std::string text =
      ok("hblsim calibrate --set mac.latency=200 --noise 1% "
         "--fit pcie.latency,hbm.latency,switch.latency board.csv",
         280);
  EXPECT_NEAR(fitted("pcie.latency_ns"), 450, 450 * 0.05) << text;
  EXPECT_NEAR(fitted("hbm.latency_ns"), 600, 600 * 0.10) << text;
  EXPECT_EQ(fitted("mac.latency_ns"), 200);
  EXPECT_CONTAINS(ok("grep -B1 switch.latency calibrated.toml"), "undetermined");
  const std::string label = "held out: 2 points, error ";
  ASSERT_TRUE(contains(text, label)) << text;
  EXPECT_LT(std::stod(text.substr(text.find(label) + label.size())), 3) << text;
}

TEST_F(Calibrate, FitsToWhatPerftestPrints) {
  ok("for test in 'ib_write_lat -s 64 -n 20' 'ib_write_bw -s 256 -n 300 -q 2'; do "
     "hblsim run --set pcie.latency=450 --set host.store=120 -- "
     "sh -c \"$test -d hbl_0 > /dev/null\" : $test -d hbl_1 127.0.0.1 || exit; done > board.txt");
  EXPECT_CONTAINS(ok("hblsim calibrate --fit pcie.latency,host.store --holdout 0 board.txt", 280),
                  "the fit is untested");
  EXPECT_NEAR(fitted("pcie.latency_ns"), 450, 450 * 0.03);
  EXPECT_NEAR(fitted("host.store_ns"), 120, 120 * 0.03);
}

TEST_F(LongCalibrate, SaysWhichParametersStandInForEachOther) {
  measure("--set pcie.latency=450 --set mac.latency=300 --set hbm.latency=120", latencies());
  const std::string text = ok("hblsim calibrate --noise 1% board.csv", 3000);
  const std::string label = "held out: 2 points, error ";
  ASSERT_TRUE(contains(text, label)) << text;
  EXPECT_LT(std::stod(text.substr(text.find(label) + label.size())), 3) << text;
  EXPECT_CONTAINS(ok("grep -B1 ^mac.latency calibrated.toml"), "can make up for it");
}

TEST_F(Calibrate, RefusesBeforeItFits) {
  scratch.write("m.csv", "command,value\nhbl_perf write-lat --bogus,2us");
  expect_refusal("hblsim calibrate", "needs a file");
  expect_refusal("hblsim calibrate m.csv --fit rx.pause", "cannot be fitted");
  expect_refusal("hblsim calibrate m.csv --out no/such.toml", "cannot write no/such.toml");
  expect_refusal("hblsim calibrate m.csv --out m.csv", "would overwrite");
  expect_refusal("hblsim calibrate m.csv", "this run gave no result (status 2)");
}

}  // namespace
}  // namespace hblsim::test
