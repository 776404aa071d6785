#include "cli/workloads/workload_run.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/launch.h"
#include "cli/messages.h"
#include "cli/workloads/figures.h"
#include "cli/workloads/readers.h"
#include "congestion/choice.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "sim/fabric/server_wiring.h"

namespace hblsim::cli {
namespace {

namespace fs = std::filesystem;

bool is_prefix(const fs::path& path) {
  return !is_chakra_file(path) && (!fs::exists(path) || fs::is_directory(path));
}

class GraphWorkload : public Workload {
 public:
  explicit GraphWorkload(const RunOptions& options) : options_(options), path_(*options.workload) {}

  host::Launch plan(const Settings& settings) override {
    const auto algorithm = static_cast<collectives::Algorithm>(
        choose("--algorithm", options_.algorithm,
               {collectives::kAlgorithmNames.begin(), collectives::kAlgorithmNames.end()}));
    const Topology topology = chosen_topology(options_, settings.chip());
    const std::vector<fs::path> files = workload_files(path_);
    const unsigned ranks = count_ranks(topology.sites.size(), files.size());
    graph_ =
        is_chakra_file(files.front()) ? read_chakra(files, ranks) : read_workload_csv(path_, ranks);
    blame(path_, [&] {
      graph_->refuse_cycles();
      routes_.emplace(*graph_, algorithm, topology, settings.chip());
    });
    if (std::ranges::none_of(graph_->operations, [](const workload::Operation& operation) {
          return operation.type == workload::Operation::Type::kCollective &&
                 has_ring(operation.kind);
        })) {
      note_no_effect(options_.given, {"--algorithm"},
                     "on a workload with no collective that has a ring");
    }
    blame("--cc", [&] { choose_law(settings, topology); });
    if (options_.qp_timeout) {
      routes_->set_timeout(
          blame("--qp-timeout", [&] { return parse_index("timeout", *options_.qp_timeout, 32); }));
    }
    return {.timeout = time_limit(options_)};
  }

  host::Result drive(const Model& model, const host::Launch& launch) override {
    const bool idle =
        workload::Runner(*graph_, *routes_, model.cluster, outcome_).run(launch.timeout);
    model.log.flush();
    if (const auto timeouts = model.cluster.total(&formats::regs::PortCounters::timeouts))
      note(fmt::format(
          "QPs waited {} times for a timer before resending; --qp-timeout sets how long",
          timeouts));
    if (outcome_.unfinished == 0) return {.status = 0};
    if (!idle) {
      fmt::print(stderr, "hblsim: the time limit is reached\n");
      return {.status = host::kTimedOut};
    }
    const auto stuck = std::ranges::find_if(outcome_.timings, [](const workload::Timing& timing) {
      return timing.arrival != kNever && timing.end == kNever;
    });
    fmt::print(stderr, "hblsim: {}: {} never completed, since a QP failed; --log=event says why\n",
               path_,
               graph_->describe(static_cast<workload::Id>(stuck - outcome_.timings.begin())));
    return {.status = 1};
  }

  bool paced() const override {
    return std::ranges::any_of(graph_->operations, [](const workload::Operation& operation) {
      return operation.start != Time{0};
    });
  }

  Figures figures() const override { return workload_figures(*graph_, outcome_); }

 private:
  void choose_law(const Settings& settings, const Topology& topology) {
    const congestion::Choice law(options_.cc);
    if (settings.chip().chip == Chip::kNext) law.require_hardware_law();
    // Making one checks a library and its settings.
    if (law.make({settings.card.port_gbps, 4096}) == nullptr) return;
    if (!routes_->control_congestion(options_.cc, topology))
      note("--cc has no effect on a workload that uses no external port");
    if (lower_case(options_.cc).starts_with("dcqcn") && !settings.fabric.ethernet_switch.ecn)
      note("--cc dcqcn has no effect without switch.ecn");
  }

  unsigned count_ranks(std::size_t cards, std::size_t files) const {
    const bool given = std::ranges::count(options_.given, "-n") != 0;
    const bool file_each = is_prefix(path_) && files > 1;
    const std::uint64_t ranks = given ? blame("-n", [&] { return parse_whole(options_.copies); })
                                : file_each ? files
                                            : cards;
    if (ranks == 0) throw std::invalid_argument("-n takes 1 rank or more");
    if (file_each && ranks > files) {
      throw std::invalid_argument(fmt::format(
          "rank {1} is missing: -n is {0}, but there is no {2}.{1}.et", ranks, files, path_));
    }
    if (file_each && ranks < files) {
      throw std::invalid_argument(
          fmt::format("-n is {}, but {} has {} ranks", ranks, path_, files));
    }
    if (ranks > cards) {
      throw std::invalid_argument(
          fmt::format("{} ranks need as many cards, but the topology has {}; try --servers {}",
                      ranks, cards, (ranks - 1) / kCardsInServer + 1));
    }
    if (is_prefix(path_) && !file_each)
      note(fmt::format("{} has a file only for rank 0, so all {} ranks run that", path_, ranks));
    return static_cast<unsigned>(ranks);
  }

  const RunOptions& options_;
  std::string path_;
  std::optional<workload::Graph> graph_;
  std::optional<workload::Routes> routes_;
  workload::Outcome outcome_;
};

}  // namespace

std::vector<fs::path> workload_files(const fs::path& path) {
  return is_prefix(path) ? find_chakra_files(path) : std::vector{path};
}

int run_workload(RunOptions options) {
  if (!options.command.empty() || options.traffic)
    throw std::invalid_argument("--workload takes the place of programs, and of --traffic");
  if (!options.topology) options.topology = "server";
  GraphWorkload workload(options);
  return run(options, workload);
}

}  // namespace hblsim::cli
