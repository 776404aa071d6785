// ./dev bench [--rounds N] [ROW...]: hblsim's speed against its targets. A machine's speed drifts,
// so each ratio is of runs made one after the other. docs/internals/testing.md has the method.
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "benchmarks/floor.h"
#include "benchmarks/measure.h"

namespace hblsim::speed {
namespace {

struct Sample {
  double figure;
  std::string detail;
};

struct Row {
  enum class Goal : bool { kAtLeast, kAtMost };

  std::string name;
  const char* unit;
  Goal goal;
  double target;
  std::function<Sample()> sample;
};

std::string hbl_perf(const std::string& arguments, const std::string& options = "-n 2") {
  return fmt::format("hblsim run {} -- hbl_perf {}", options, arguments);
}

Sample rate_ratio(const std::string& command, const std::string& yardstick) {
  const double theirs = measure(yardstick).packets_per_s();
  const double ours = measure(command).packets_per_s();
  return {ours / theirs,
          fmt::format("{:.0f}k against {:.0f}k packets/s", ours / 1e3, theirs / 1e3)};
}

std::function<Sample()> against_ns3(const std::string& command) {
  return [command] { return rate_ratio(command, "ns3_stream 200000"); };
}

Sample ping_pong() {
  constexpr int kRoundTrips = 20'000;
  const std::string arguments = fmt::format("write-lat --iters {}", kRoundTrips);
  // A report costs time, and every run has the same counts.
  static const Cost counted =
      measure(hbl_perf(arguments, "-n 2 --report /dev/stdout") + " 2>&1 | cat");
  const double floor_s = counted.after("\"traps\":") * seconds_per_trap() +
                         counted.after("\"turns\":") * seconds_per_handoff();
  const double wall_s = measure(hbl_perf(arguments)).wall_s;
  return {wall_s / floor_s, fmt::format("{:.1f} against {:.1f} us a round trip",
                                        wall_s * 1e6 / kRoundTrips, floor_s * 1e6 / kRoundTrips)};
}

// Of the packets that a long run has over a short one, which leaves out making the QPs.
double seconds_per_packet(unsigned qps) {
  const auto run = [qps](unsigned messages) {
    return measure(
        hbl_perf(fmt::format("write-bw --size 8KiB --depth 16 --qp-timeout 17 --qps {} --iters {}",
                             qps, messages / qps)));
  };
  const Cost brief = run(16'000);
  const Cost longer = run(256'000);
  return (longer.wall_s - brief.wall_s) / (longer.packets() - brief.packets());
}

Sample many_qps() {
  const double few = seconds_per_packet(8);
  const double many = seconds_per_packet(8000);
  return {many / few, fmt::format("{:.1f} against {:.1f} us a packet", many * 1e6, few * 1e6)};
}

Sample flat_memory() {
  const auto mib = [](unsigned messages) {
    return measure(
               hbl_perf(fmt::format("write-bw --size 8KiB --iters {}", messages), "-n 2 --budget"))
        .largest_mib;
  };
  const double brief = mib(20'000);
  const double longer = mib(200'000);
  return {longer / brief, fmt::format("{:.1f} against {:.1f} MiB", longer, brief)};
}

// An all-reduce in each server, on all 21 internal ports of every card.
Sample many_cards() {
  constexpr unsigned kCards = 64;
  constexpr unsigned kFirstTcpPort = 18'600;
  std::string command = "hblsim run --servers 8";
  for (unsigned card = 0; card < kCards; ++card) {
    command += fmt::format(
        " {} hbl_perf allreduce --size 4MiB --iters 2 --card {} --ranks 8 --rank {} --tcp-port {}",
        card == 0 ? "--" : ":", card, card % 8, kFirstTcpPort + card / 8);
  }
  const Cost cost = measure(command, Memory::kWatched);
  return {cost.total_mib, fmt::format("{:.0f} MiB of it in hblsim", cost.largest_mib)};
}

std::vector<Row> rows() {
  using enum Row::Goal;
  const std::string messages = "write-bw --size 8KiB --batch 1 --cq-interval 1 --iters 120000";
  const auto all_reduce = [] {
    return rate_ratio(hbl_perf("allreduce --iters 32", "-n 8 --topology server"),
                      hbl_perf("allreduce --iters 32"));
  };
  const auto idle = [](Memory memory) { return measure("hblsim run -- true", memory); };
  return {
      {"hbm", "x ns-3", kAtLeast, 4, against_ns3(hbl_perf("write-bw --size 1MiB --iters 10000"))},
      {"host", "x ns-3", kAtLeast, 1.5,
       against_ns3(hbl_perf("write-bw --size 1MiB --iters 4000 --memory host"))},
      {"messages", "x ns-3", kAtLeast, 0.3, against_ns3(hbl_perf(messages))},
      {"batched", "x ns-3", kAtLeast, 0.6,
       against_ns3(hbl_perf(messages, "-n 2 --set host.wake_interval=10us"))},
      {"ping-pong", "x floor", kAtMost, 2, ping_pong},
      {"all-reduce", "x 2 cards", kAtLeast, 0.6, all_reduce},
      {"qps", "x 8 QPs", kAtMost, 1.5, many_qps},
      {"growth", "x memory", kAtMost, 1.05, flat_memory},
      {"start-time", "ms", kAtMost, 100,
       [=] { return Sample{idle(Memory::kUnwatched).wall_s * 1e3}; }},
      {"start-memory", "MiB", kAtMost, 50,
       [=] {
         const Cost cost = idle(Memory::kWatched);
         return Sample{std::max(cost.total_mib, cost.largest_mib)};
       }},
      {"64-cards", "MiB", kAtMost, 2048, many_cards},
  };
}

void run(const Row& row, unsigned rounds) {
  std::vector<Sample> samples(rounds);
  std::ranges::generate(samples, row.sample);
  std::ranges::sort(samples, {}, &Sample::figure);
  const bool at_least = row.goal == Row::Goal::kAtLeast;
  // Of two middle samples, the worse.
  const Sample& median = samples[(at_least ? rounds - 1 : rounds) / 2];
  const bool met = at_least ? median.figure >= row.target : median.figure <= row.target;
  fmt::print("{:<13}{:>8.2f} {:<10}{:<17}{} {:<6}{:<8}{}\n", row.name, median.figure, row.unit,
             fmt::format("{:.2f}-{:.2f}", samples.front().figure, samples.back().figure),
             at_least ? ">=" : "<=", row.target, met ? "met" : "MISSED", median.detail);
  std::fflush(stdout);
}

void run_all(const std::vector<std::string>& words) {
  const std::vector<Row> all = rows();
  std::vector<Row> chosen;
  int rounds = 5;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (const auto row = std::ranges::find(all, *word, &Row::name); row != all.end()) {
      chosen.push_back(*row);
    } else if (*word != "--rounds" || ++word == words.end() ||
               (rounds = std::atoi(word->c_str())) < 1) {
      std::string usage = "usage: ./dev bench [--rounds N] [ROW...]\nrows:";
      for (const Row& each : all) usage += " " + each.name;
      throw std::invalid_argument(usage);
    }
  }
  fmt::print("{:<13}{:>8} {:<10}{:<17}{}\n", "row", "median", "", "range", "target");
  for (const Row& row : chosen.empty() ? all : chosen) run(row, rounds);
}

}  // namespace
}  // namespace hblsim::speed

int main(int argc, char** argv) {
  try {
    hblsim::speed::run_all({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
