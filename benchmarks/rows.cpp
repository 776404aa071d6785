#include "benchmarks/rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "benchmarks/measure.h"

namespace hblsim::speed {
namespace {

constexpr const char* kHtsim = "HBLSIM_HTSIM";
constexpr const char* kBaseline = "HBLSIM_BASELINE";

std::string hbl_perf(const std::string& arguments, const std::string& options = "-n 2") {
  return fmt::format("hblsim run {} -- hbl_perf {}", options, arguments);
}

Sample rate_ratio(const Cost& theirs, const Cost& ours) {
  return {ours.packets_per_s() / theirs.packets_per_s(),
          fmt::format("{:.0f}k against {:.0f}k packets/s", ours.packets_per_s() / 1e3,
                      theirs.packets_per_s() / 1e3)};
}

std::string wall_times(const Cost& theirs, const Cost& ours) {
  return fmt::format("{:.2f} against {:.2f} s", ours.wall_s, theirs.wall_s);
}

Sample speed_ratio(const Cost& theirs, const Cost& ours) {
  return {theirs.wall_s / ours.wall_s, wall_times(theirs, ours)};
}

Sample time_ratio(const Cost& theirs, const Cost& ours) {
  return {ours.wall_s / theirs.wall_s, wall_times(theirs, ours)};
}

Sample memory_ratio(const Cost& theirs, const Cost& ours) {
  return {ours.largest_mib / theirs.largest_mib,
          fmt::format("{:.1f} against {:.1f} MiB", ours.largest_mib, theirs.largest_mib)};
}

Sample own_memory(const Cost& /*theirs*/, const Cost& ours) { return {ours.largest_mib}; }

using Figures = std::vector<Sample (*)(const Cost& theirs, const Cost& ours)>;

Round compare(const Figures& figures, const std::string& yardstick, const std::string& command) {
  return [=] {
    const Cost theirs = measure(yardstick);
    const Cost ours = measure(command);
    std::vector<Sample> samples;
    for (const auto figure : figures) samples.push_back(figure(theirs, ours));
    return samples;
  };
}

Round against_ns3(const std::string& command) {
  return compare({rate_ratio}, "ns3_stream 200000", command);
}

Round against_baseline(const std::string& programs) {
  const std::string arguments = " run --chip next -- " + programs;
  return compare({speed_ratio}, fmt::format("\"${}\"", kBaseline) + arguments,
                 "hblsim" + arguments);
}

std::string perftest(const std::string& program) {
  return fmt::format("{0} -d hbl_0 : {0} -d hbl_1 127.0.0.1", program);
}

constexpr const char* kMpirun =
    "mpirun --allow-run-as-root -np 16 --oversubscribe --bind-to none --mca btl self --mca pml ucx "
    "--mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=rc_verbs,ud_verbs,self "
    "sh -c 'UCX_NET_DEVICES=hbl_$((OMPI_COMM_WORLD_RANK % 2)):1 exec mpi_all_reduce'";

// Each of 128 hosts sends 32 MiB to the 37th after it.
Round permutation(const Figures& figures, const std::string& options) {
  constexpr unsigned kHosts = 128;
  std::ofstream matrix("permutation.tm");
  std::ofstream traffic("permutation.traffic");
  traffic << "hblsim-traffic 1\n";
  matrix << fmt::format("Nodes {0}\nConnections {0}\n", kHosts);
  for (unsigned host = 0; host < kHosts; ++host) {
    const unsigned peer = (host + 37) % kHosts;
    matrix << fmt::format("{}->{} id {} start 0 size {}\n", host, peer, host + 1, 32 << 20);
    traffic << fmt::format("qp q{0} card={0} port=8 peer-card={1} peer-port=8\n", host, peer)
            << fmt::format("write q{} size=1MiB count=32 from=device to=device\n", host);
  }
  return compare(figures,
                 fmt::format("\"${}\" -tm permutation.tm -nodes 128 -tiers 2 -strat ecmp_host "
                             "-paths 1 -mtu 8192 -linkspeed 100000 -end 100000 -q 100 "
                             "-queue_type lossless_input",
                             kHtsim),
                 "hblsim run --servers 16 --traffic permutation.traffic " + options);
}

std::string all_reduce(unsigned cards) {
  const std::string file = fmt::format("all_reduce_{}.csv", cards);
  std::ofstream(file) << fmt::format("name,type,ranks,size\nsum,allreduce,0-{},32MiB\n", cards - 1);
  return fmt::format("hblsim run --servers {} --fabric leaf-spine --no-payload --workload {}",
                     cards / 8, file);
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

std::vector<Sample> many_qps() {
  const double few = seconds_per_packet(8);
  const double many = seconds_per_packet(8000);
  return {{many / few, fmt::format("{:.1f} against {:.1f} us a packet", many * 1e6, few * 1e6)}};
}

// An all-reduce in each server, on all 21 internal ports of every card.
std::vector<Sample> many_cards() {
  constexpr unsigned kCards = 64;
  constexpr unsigned kFirstTcpPort = 18'600;
  std::string command = "hblsim run --servers 8";
  for (unsigned card = 0; card < kCards; ++card) {
    command += fmt::format(
        " {} hbl_perf allreduce --size 4MiB --iters 2 --card {} --ranks 8 --rank {} --tcp-port {}",
        card == 0 ? "--" : ":", card, card % 8, kFirstTcpPort + card / 8);
  }
  const Cost cost = measure(command, Memory::kWatched);
  return {{cost.total_mib, fmt::format("{:.0f} MiB of it in hblsim", cost.largest_mib)}};
}

std::vector<Sample> start_up() {
  const Cost cost = measure("hblsim run -- true");
  return {{cost.wall_s * 1e3}, {cost.largest_mib}};
}

}  // namespace

std::vector<Row> rows() {
  using enum Target::Goal;
  const std::string stream = "write-bw --size 1MiB --iters 1500";
  const std::string registrations = "hblsim run --chip next -- register_pages ";
  const auto messages = [](unsigned count, const std::string& options) {
    return hbl_perf(fmt::format("write-bw --size 8KiB --iters {}", count), options);
  };
  return {
      {"hbm",
       {{kAtLeast, 7, "x ns-3"}},
       against_ns3(hbl_perf("write-bw --size 1MiB --iters 4000"))},
      {"host", {{kAtLeast, 3, "x ns-3"}}, against_ns3(hbl_perf(stream + " --memory host"))},
      {"messages", {{kAtLeast, 0.6, "x ns-3"}}, against_ns3(messages(50'000, "-n 2"))},
      {"permutation", {{kAtLeast, 1.5, "x htsim"}}, permutation({speed_ratio}, ""), kHtsim},
      {"leaf-spine",
       {{kAtLeast, 2, "x htsim"}, {kAtMost, 5, "x its memory"}},
       permutation({speed_ratio, memory_ratio}, "--fabric leaf-spine --no-payload"),
       kHtsim},
      {"rtl",
       {{kAtMost, 4, "x the model"}},
       compare({time_ratio}, hbl_perf(stream), hbl_perf(stream, "-n 2 --rtl all"))},
      {"ib_write_bw",
       {{kAtLeast, 6, "x 0.1"}},
       against_baseline(perftest("ib_write_bw -D 1")),
       kBaseline},
      {"ib_write_lat",
       {{kAtLeast, 6, "x 0.1"}},
       against_baseline(perftest("ib_write_lat -n 5000")),
       kBaseline},
      {"mpi", {{kAtLeast, 4, "x 0.1"}}, against_baseline(kMpirun), kBaseline},
      {"reg_mr",
       {{kAtMost, 1.5, "x no mappings"}},
       compare({time_ratio}, registrations + "0", registrations + "4000")},
      {"1024-cards",
       {{kAtLeast, 0.5, "x 16 cards"}, {kAtMost, 4096, "MiB"}},
       compare({rate_ratio, own_memory}, all_reduce(16), all_reduce(1024))},
      {"qps", {{kAtMost, 1.5, "x 8 QPs"}}, many_qps},
      {"growth",
       {{kAtMost, 1.05, "x memory"}},
       compare({memory_ratio}, messages(20'000, "-n 2 --budget"),
               messages(200'000, "-n 2 --budget"))},
      {"start", {{kAtMost, 100, "ms"}, {kAtMost, 50, "MiB"}}, start_up},
      {"64-cards", {{kAtMost, 2048, "MiB"}}, many_cards},
  };
}

}  // namespace hblsim::speed
