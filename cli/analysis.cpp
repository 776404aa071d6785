#include "cli/analysis.h"

#include <fmt/core.h>

#include <cstdlib>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "analysis/invariants.h"
#include "cli/messages.h"
#include "sim/fabric/cluster.h"

namespace hblsim::cli {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json budget_line(const Budget::Line& line) {
  return {{"mean_ns", line.mean_ns()},
          {"service_ns", line.mean_service_ns()},
          {"waiting_ns", line.mean_waiting_ns()},
          {"min_ns", line.percentile_ns(0)},
          {"p50_ns", line.percentile_ns(50)},
          {"p90_ns", line.percentile_ns(90)},
          {"p99_ns", line.percentile_ns(99)},
          {"p999_ns", line.percentile_ns(99.9)},
          {"max_ns", line.percentile_ns(100)}};
}

std::string budget_row(std::string_view name, const Budget::Line& line) {
  return fmt::format("  {:<18}{:>12.1f}{:>12.1f}{:>12.1f}{:>12.1f}{:>12.1f}\n", name,
                     line.mean_service_ns(), line.mean_waiting_ns(), line.percentile_ns(50),
                     line.percentile_ns(99), line.percentile_ns(100));
}

std::string budget_table(const Budget& budget) {
  std::string text = fmt::format("  {:<18}{:>12}{:>12}{:>12}{:>12}{:>12}\n", "ns per WQE",
                                 "service", "waiting", "median", "p99", "max");
  for (std::size_t i = 0; i < kStages; ++i) {
    if (budget.shows(i)) text += budget_row(kStageNames[i], budget.stages[i]);
  }
  return text + budget_row("total", budget.total);
}

// The busiest of each kind of resource.
std::string load_table(const std::vector<Load>& loads) {
  constexpr double kWorthALine = 0.05;
  std::string text;
  std::set<std::string_view> shown;
  for (const Load& load : loads) {
    if (load.utilisation < kWorthALine || !shown.insert(load.resource).second) continue;
    text += fmt::format("  {:<18}{:>11.1f}% {}  {}\n", load.resource, 100 * load.utilisation,
                        load.state(), load.place);
  }
  return text;
}

std::string hit_row(std::string_view name, std::optional<double> rate) {
  return rate ? fmt::format("  {:<18}{:>11.1f}% hits\n", name, 100 * *rate) : "";
}

Json over_time(const History& history) {
  std::vector<std::uint64_t> bytes, queues, pauses;
  std::map<std::size_t, std::vector<std::uint64_t>> by_card;
  for (const History::Bin& bin : history.bins()) {
    for (std::size_t card = 0; card < bin.payload_bytes.size(); ++card) {
      if (bin.payload_bytes[card] == 0) continue;
      by_card[card].resize(history.bins().size());
      by_card[card][bytes.size()] = bin.payload_bytes[card];
    }
    bytes.push_back(std::reduce(bin.payload_bytes.begin(), bin.payload_bytes.end()));
    queues.push_back(bin.longest_queue_bytes);
    pauses.push_back(bin.pauses);
  }
  Json cards = Json::array();
  for (const auto& [card, own] : by_card) cards.push_back({{"card", card}, {"payload_bytes", own}});
  return {{"interval_ns", to_ns(history.interval())},
          {"payload_bytes", bytes},
          {"longest_queue_bytes", queues},
          {"pauses", pauses},
          {"cards", cards}};
}

bool checks_invariants() { return std::getenv("HBLSIM_CHECK_INVARIANTS") != nullptr; }

}  // namespace

void add_distribution(Json& report, const char* name, const Budget::Line& line) {
  Json& points = report["distributions"][name];
  const auto add = [&](double percent) {
    points.push_back({percent, line.percentile_ns(percent)});
  };
  for (int percent = 0; percent < 100; percent += percent < 90 ? 5 : 1) add(percent);
  for (const double percent : {99.5, 99.9, 99.99, 100.0}) add(percent);
}

bool Analysis::wanted(const RunOptions& options) {
  return options.html || options.wqes || options.timeline || options.budget || options.report ||
         options.what_if || checks_invariants();
}

Analysis::Analysis(const RunOptions& options, const Settings& settings, Cluster& cluster,
                   const ActiveTime& active_time, Probes& probes)
    : cluster_(cluster),
      settings_(settings),
      active_time_(active_time),
      print_tables_(options.budget),
      tracker_(settings.card, settings.fabric, probes),
      utilisation_(cluster, settings.card, probes),
      history_(cluster.sites().size()),
      waits_(cluster.sites().size(), probes),
      cpu_time_(active_time, probes) {
  probes.follow_paths(history_);
  cluster.network().observe(history_);
  tracker_.add(waits_);
  tracker_.add(budget_);
  if (options.wqes) tracker_.add(csv_.emplace(*options.wqes));
  if (options.timeline) tracker_.add(timeline_.emplace(*options.timeline));
}

void Analysis::conclude(bool paced) {
  const Settings defaults({std::string(settings_.chip().name)});
  loads_ = utilisation_.loads(active_time_.length(), cpu_time_);
  suspects_ =
      find_suspects({loads_, budget_, waits_, cluster_, settings_.card,
                     Remedies(settings_.table, defaults.table), active_time_.length(), paced});
}

void Analysis::try_improvements(const RunOptions& options, const Figures& figures) {
  if (active_time_.goodput_gbps() == 0)
    return note("--what-if has nothing to compare: no data moved");
  Json report{{"goodput_gbps", active_time_.goodput_gbps()}};
  for (const auto& [name, value] : figures.fields) report[name] = value;
  what_if_.emplace(options, suspects_, report);
  fmt::print(stderr, "{}", what_if_->summary());
}

void Analysis::add_to(Json& report) const {
  const Suspect& bottleneck = suspects_.front();
  report["completed_bytes"] = tracker_.completed_bytes();
  report["in_flight_bytes"] = tracker_.in_flight_bytes();
  report["bottleneck"] = bottleneck.name;
  report["wqe_mean_ns"] = budget_.total.mean_ns();
  report["wqe_p50_ns"] = budget_.total.percentile_ns(50);
  report["wqe_p99_ns"] = budget_.total.percentile_ns(99);
  report["context_hit_rate"] = or_null(utilisation_.context_hit_rate());
  report["tlb_hit_rate"] = or_null(utilisation_.tlb_hit_rate());

  Json& budget = report["latency_budget"];
  budget["wqes"] = budget_.total.count();
  budget["unfinished_wqes"] = tracker_.unfinished();
  budget["total"] = budget_line(budget_.total);
  for (std::size_t i = 0; i < kStages; ++i) {
    if (!budget_.shows(i)) continue;
    budget["stages"][std::string(kStageNames[i])] = budget_line(budget_.stages[i]);
  }

  Json& utilisation = report["utilisation"];
  utilisation["verdict"] = bottleneck.reason;
  utilisation["resources"] = Json::array();
  for (const Load& load : loads_) {
    utilisation["resources"].push_back(
        {{"resource", load.resource},
         {"kind", load.kind == Load::Kind::kServer ? "server" : "window"},
         {"place", load.place},
         {"card", or_null(load.card)},
         {"port", or_null(load.port)},
         {"utilisation", load.utilisation}});
  }
  for (const Suspect& suspect : suspects_) {
    report["suspects"].push_back(
        {{"name", suspect.name}, {"share", suspect.share}, {"reason", suspect.reason}});
  }
  if (what_if_) what_if_->add_to(report);
  report["throughput"] = over_time(history_);
  add_distribution(report, "wqe", budget_.total);
}

std::string Analysis::summary() const {
  if (budget_.total.count() == 0) return "";
  std::string text;
  if (print_tables_) {
    text = fmt::format("hblsim: the latency budget of {} WQEs\n{}\n{}{}{}", budget_.total.count(),
                       budget_table(budget_), load_table(loads_),
                       hit_row("QP caches", utilisation_.context_hit_rate()),
                       hit_row("TLBs", utilisation_.tlb_hit_rate()));
  }
  return text + fmt::format("hblsim: bottleneck: {}\n", suspects_.front().reason);
}

bool Analysis::check_invariants() const {
  if (!checks_invariants()) return true;
  const auto lines = broken_invariants(cluster_, settings_.card, active_time_, tracker_);
  for (const std::string& line : lines) fmt::print(stderr, "hblsim: broken invariant: {}\n", line);
  return lines.empty();
}

void Analysis::close(Ending& ending) {
  if (csv_) ending.attempt([&] { csv_->close(); });
  if (timeline_) ending.attempt([&] { timeline_->close(); });
}

}  // namespace hblsim::cli
