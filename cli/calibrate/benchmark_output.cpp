// Reads what hbl_perf and perftest print, and works out the commands that would print it again.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <stdexcept>
#include <utility>

#include "cli/calibrate/measurement.h"
#include "cli/pattern.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

// The model has no noise to average out, so a long run is cut once its start no longer shows.
std::string enough_iterations(bool latency, std::uint64_t size, std::uint64_t qps,
                              std::uint64_t given) {
  constexpr std::uint64_t kFewest = 5;  // that perftest takes
  constexpr std::uint64_t kEnoughBytes = 64 << 20;
  const std::uint64_t by_bytes =
      std::max(kEnoughBytes / std::max<std::uint64_t>(size * qps, 1), kFewest);
  return std::to_string(std::min(given, latency ? 16 + 4 * qps : by_bytes));
}

// write-bw: size 64, iters 1000, ports 1, qps 1, mtu 8192, device memory
// ...
// bandwidth 1.23 Gb/s
class HblPerfReader {
 public:
  std::optional<Measurement> read(const std::string& line) {
    static const Pattern writes(
        "^(write-bw|write-lat): size ([0-9]+), iters ([0-9]+), ports ([0-9]+), qps ([0-9]+), "
        "mtu ([0-9]+), ([a-z]+) memory");
    static const Pattern collective(
        "^([a-z]+): size ([0-9]+), iters ([0-9]+), ranks ([0-9]+), ports [0-9]+, mtu ([0-9]+)"
        "(, ([a-z]+) memory)?(, bf16)?(, ring)?(, serial)?");
    static const Pattern result("^(latency|bandwidth|network bandwidth) ([0-9].*)");

    if (const Words w = writes.match(line); !w.empty()) {
      const std::string iterations =
          enough_iterations(w[0] == "write-lat", parse_whole(w[1]),
                            parse_whole(w[3]) * parse_whole(w[4]), parse_whole(w[2]));
      command_ = {"hbl_perf", w[0], "--size", w[1], "--iters", iterations, "--memory", w[6]};
      add_unless("--ports", w[3], "1");
      add_unless("--qps", w[4], "1");
      command_.insert(command_.end(), {"--mtu", w[5]});  // its default depends on the chip
    } else if (const Words c = collective.match(line); !c.empty()) {
      command_ = {"hbl_perf", c[0],
                  "--size",   c[1],
                  "--ranks",  c[3],
                  "--iters",  enough_iterations(false, parse_whole(c[1]), 1, parse_whole(c[2]))};
      command_.insert(command_.end(), {"--mtu", c[4], "--memory", c[6].empty() ? "device" : c[6]});
      if (!c[7].empty()) command_.insert(command_.end(), {"--type", "bf16"});
      if (!c[8].empty()) command_.insert(command_.end(), {"--algorithm", "ring"});
      if (!c[9].empty()) command_.emplace_back("--serial");
    } else if (const Words r = result.match(line); !r.empty()) {
      if (command_.empty())
        throw std::invalid_argument("a result without the line of its settings");
      return Measurement(std::exchange(command_, {}), r[1]);
    }
    return std::nullopt;
  }

 private:
  void add_unless(const char* flag, const std::string& value, const char* usual) {
    if (value != usual) command_.insert(command_.end(), {flag, value});
  }

  Words command_;
};

// A title, settings, and a table with a row for each size.
class PerftestReader {
 public:
  std::optional<Measurement> read(const std::string& line) {
    static const Pattern title("^(.*) (BW|Latency) Test$");
    static const Pattern setting(
        "^(Number of qps|TX depth|CQ Moderation|Post List|Mtu|Max inline data) *: ([0-9]+)");
    static const Pattern rate_header(R"(^#bytes.*BW average\[(Gb|MB|MiB)/sec\])");
    static const Pattern row("^([0-9]+)[ \t]+([0-9]+)[ \t]+[0-9.]+[ \t]+([0-9.]+)[ \t]+([0-9.]+)");

    if (const Words t = title.match(line); !t.empty()) {
      if (t[0] != "RDMA_Write" && t[0] != "RDMA_Write Post List") {
        throw std::invalid_argument(
            fmt::format("only plain write tests can be used, not '{}'", line));
      }
      *this = {};
    } else if (const Words s = setting.match(line); !s.empty()) {
      settings_[s[0]] = s[1];
    } else if (const Words h = rate_header.match(line); !h.empty()) {
      unit_ = h[0];
    } else if (line.starts_with("#bytes")) {
      if (line.find("t_typical") == std::string::npos) {
        throw std::invalid_argument(
            "this table has no t_typical: run ib_write_lat with -n, not -D");
      }
      unit_ = "us";
    } else if (const Words r = row.match(line); !r.empty() && !unit_.empty()) {
      return measurement(r);
    }
    return std::nullopt;
  }

 private:
  Measurement measurement(const Words& row) {
    const bool latency = unit_ == "us";
    const std::uint64_t qps = parse_whole(settings_.emplace("Number of qps", "1").first->second);
    // The table counts the iterations of all QPs.
    const std::uint64_t given = parse_whole(row[1]) / std::max<std::uint64_t>(qps, 1);
    const std::string iterations = enough_iterations(latency, parse_whole(row[0]), qps, given);
    Words command{latency ? "ib_write_lat" : "ib_write_bw", "-s", row[0], "-n", iterations};
    const auto add = [&](const char* flag, const char* name) {
      if (settings_.contains(name)) command.insert(command.end(), {flag, settings_[name]});
    };
    add("-m", "Mtu");
    add("-I", "Max inline data");
    if (latency) return {command, row[3] + "us"};

    add("-q", "Number of qps");
    add("-t", "TX depth");
    add("-Q", "CQ Moderation");
    add("-l", "Post List");
    // perftest's "MB" is 2^20 bytes.
    const long double gbps =
        parse_quantity(row[2], Unit::kCount) * (unit_ == "Gb" ? 1 : 0x1p20L * 8e-9L);
    return {command, fmt::format("{} Gbps", static_cast<double>(gbps))};
  }

  std::map<std::string, std::string> settings_;
  std::string unit_;  // of the table that is being read
};

}  // namespace

std::vector<Measurement> parse_benchmark_output(const std::string& name, std::string_view text) {
  HblPerfReader hbl_perf;
  PerftestReader perftest;
  std::vector<Measurement> found;
  std::size_t number = 0;
  for (const std::string_view view : split(text, '\n')) {
    blame(fmt::format("{}:{}", name, ++number), [&] {
      const std::string line(view);
      if (auto result = hbl_perf.read(line)) found.push_back(std::move(*result));
      if (auto result = perftest.read(line)) found.push_back(std::move(*result));
    });
  }
  return found;
}

}  // namespace hblsim::cli
