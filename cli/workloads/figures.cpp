#include "cli/workloads/figures.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "sim/config/quantity.h"

namespace hblsim::cli {
namespace {

using Json = nlohmann::ordered_json;
using workload::Graph;
using workload::Id;
using workload::Operation;
using workload::Outcome;

constexpr std::size_t kMostListed = 40;

bool is_flow(const Operation& operation) { return operation.type == Operation::Type::kFlow; }

const char* type_of(const Operation& operation) {
  return is_flow(operation) ? "flow"
                            : collectives::kKindNames[static_cast<std::size_t>(operation.kind)];
}

Time time_of(const workload::Timing& timing) {
  return timing.end == kNever ? kNever : timing.end - timing.arrival;
}

Json ns_or_null(Time time) { return time == kNever ? Json() : Json(to_ns(time)); }

Json to_json(const workload::Intervals& intervals) {
  Json list = Json::array();
  for (const auto& [start, end] : intervals.all()) list.push_back({to_ns(start), to_ns(end)});
  return list;
}

void add_details(const Graph& graph, const Outcome& outcome, Json& details) {
  details["version"] = 1;
  Json ranks = Json::array();
  for (const workload::Activity& activity : outcome.ranks) {
    Json& entry = ranks.emplace_back();
    entry["rank"] = ranks.size() - 1;
    entry["compute_ns"] = to_ns(activity.compute.length());
    entry["communication_ns"] = to_ns(activity.communication.length());
    entry["exposed_communication_ns"] = to_ns(activity.exposed_communication());
    entry["compute"] = to_json(activity.compute);
    entry["communication"] = to_json(activity.communication);
  }
  details["ranks"] = std::move(ranks);
  Json& flows = details["flows"] = Json::array();
  for (Id id = 0; id < outcome.timings.size(); ++id) {
    const Operation& operation = graph.operations[id];
    if (!operation.communicates()) continue;
    Json& entry = flows.emplace_back();
    entry["name"] = graph.names[operation.name];
    entry["type"] = type_of(operation);
    if (is_flow(operation)) {
      entry["src"] = operation.rank;
      entry["dst"] = operation.destination;
    } else {
      entry["ranks"] = graph.members(operation).size();
    }
    entry["bytes"] = operation.bytes;
    entry["arrival_ns"] = ns_or_null(outcome.timings[id].arrival);
    entry["time_ns"] = ns_or_null(time_of(outcome.timings[id]));
  }
}

std::string table_of(const Graph& graph, const Outcome& outcome, std::span<const Id> flows) {
  constexpr std::string_view kRow = "  {:13} {:>12} {:>13} {:>10} {:>10}  {}\n";
  std::string text = fmt::format(kRow, "type", "ranks", "bytes", "arrival", "time", "name");
  for (const Id id : flows) {
    const Operation& operation = graph.operations[id];
    text += fmt::format(kRow, type_of(operation),
                        is_flow(operation)
                            ? fmt::format("{} to {}", operation.rank, operation.destination)
                            : std::to_string(graph.members(operation).size()),
                        operation.bytes, format_duration(outcome.timings[id].arrival),
                        format_duration(time_of(outcome.timings[id])),
                        workload::printable(graph.names[operation.name]));
  }
  return text;
}

void add_flow_times(const Graph& graph, const Outcome& outcome, Figures& figures) {
  std::vector<Id> flows;
  double sum_ns = 0;
  const auto time = [&](Id id) { return time_of(outcome.timings[id]); };
  for (Id id = 0; id < outcome.timings.size(); ++id) {
    if (!graph.operations[id].communicates() || time(id) == kNever) continue;
    flows.push_back(id);
    sum_ns += to_ns(time(id));
  }
  if (flows.empty()) return;
  std::vector<Id> slowest = flows;
  std::ranges::stable_sort(slowest, std::greater<>(), time);
  const Time median = time(slowest[flows.size() / 2]);
  const Time p99 = time(slowest[flows.size() / 100]);
  figures.fields.insert(figures.fields.end(),
                        {{"flow_time_mean_ns", sum_ns / static_cast<double>(flows.size())},
                         {"flow_time_p50_ns", to_ns(median)},
                         {"flow_time_p99_ns", to_ns(p99)},
                         {"flow_time_max_ns", to_ns(time(slowest.front()))}});
  if (flows.size() > kMostListed) {
    figures.summary += fmt::format(
        "hblsim: {} flows and collectives: median {}, p99 {}; --report has all, and these are the "
        "slowest:\n",
        flows.size(), format_duration(median), format_duration(p99));
    flows.assign(slowest.begin(), slowest.begin() + kMostListed / 4);
  }
  figures.summary += table_of(graph, outcome, flows);
}

}  // namespace

Figures workload_figures(const Graph& graph, const Outcome& outcome) {
  Figures figures;
  figures.add_details = [&](Json& report) { add_details(graph, outcome, report["workload"]); };
  if (outcome.unfinished == 0 && !outcome.ranks.empty()) {
    const auto mean = [&](auto time_of_rank) {
      const auto ranks = std::ssize(outcome.ranks);
      double sum = 0;
      for (const workload::Activity& rank : outcome.ranks)
        sum += static_cast<double>(time_of_rank(rank).count());
      return Time{std::llround(sum / static_cast<double>(ranks))};
    };
    const Time compute = mean([](const auto& rank) { return rank.compute.length(); });
    const Time communication = mean([](const auto& rank) { return rank.communication.length(); });
    const Time exposed = mean([](const auto& rank) { return rank.exposed_communication(); });
    figures.fields = {{"step_time_ns", to_ns(outcome.last_end)},
                      {"compute_ns", to_ns(compute)},
                      {"communication_ns", to_ns(communication)},
                      {"exposed_communication_ns", to_ns(exposed)}};
    figures.summary = fmt::format(
        "hblsim: step time {}; mean of {} ranks: compute {}, communication {}, exposed "
        "communication {}\n",
        format_duration(outcome.last_end), outcome.ranks.size(), format_duration(compute),
        format_duration(communication), format_duration(exposed));
  }
  add_flow_times(graph, outcome, figures);
  return figures;
}

}  // namespace hblsim::cli
