#include "testbench/workload/graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace hblsim::workload {

Dependencies::Dependencies(std::size_t operations, std::span<const Edge> edges)
    : first_(operations + 1), followers_(edges.size()) {
  for (const Edge& edge : edges) ++first_[edge.first];
  std::partial_sum(first_.begin(), first_.end(), first_.begin());
  for (auto edge = edges.rbegin(); edge != edges.rend(); ++edge) {
    followers_[--first_[edge->first]] = edge->second;
  }
}

std::vector<Id> Dependencies::count_waits() const {
  std::vector<Id> waits(first_.size() - 1);
  for (const Id follower : followers_) ++waits[follower];
  return waits;
}

std::vector<Id> Dependencies::find_cycle() const {
  std::vector<Id> waits = count_waits();
  std::vector<Id> free;
  for (Id id = 0; id < waits.size(); ++id) {
    if (waits[id] == 0) free.push_back(id);
  }
  for (std::size_t i = 0; i < free.size(); ++i) {
    for (const Id follower : followers(free[i])) {
      if (--waits[follower] == 0) free.push_back(follower);
    }
  }
  if (free.size() == waits.size()) return {};

  // Each that is left waits for another that is left, so a walk among them ends in a cycle.
  std::vector<Id> awaited(waits.size());
  Id inside = 0;
  for (Id id = 0; id < waits.size(); ++id) {
    if (waits[id] == 0) continue;
    inside = id;
    for (const Id follower : followers(id)) awaited[follower] = id;
  }
  for (std::size_t step = 0; step < waits.size(); ++step) inside = awaited[inside];
  std::vector<Id> cycle{inside};
  while (awaited[cycle.back()] != inside) cycle.push_back(awaited[cycle.back()]);
  std::ranges::rotate(cycle, std::ranges::min_element(cycle));
  return cycle;
}

Id Graph::add(const Operation& operation) {
  if (operations.size() == kMaxOperations) {
    throw std::invalid_argument(
        fmt::format("a workload has at most {} operations, over all ranks", kMaxOperations));
  }
  if (operation.bytes > kMaxBytes) throw std::invalid_argument("a size is at most 1024 GiB");
  operations.push_back(operation);
  return static_cast<Id>(operations.size() - 1);
}

Id Graph::add_name(std::string name) {
  names.push_back(std::move(name));
  return static_cast<Id>(names.size() - 1);
}

Id Graph::lane_of(unsigned rank, bool on_host, std::int64_t thread) {
  const auto [found, fresh] = threads_.try_emplace({rank, on_host, thread}, lanes());
  if (fresh) members_.emplace_back();
  return found->second;
}

Id Graph::lane_of(const std::vector<unsigned>& members) {
  const auto [found, fresh] = groups_.try_emplace(members, lanes());
  if (fresh) members_.push_back(members);
  return found->second;
}

void Graph::refuse_cycles() const {
  constexpr std::size_t kMostNamed = 8;
  std::vector<Id> cycle = Dependencies(operations.size(), edges).find_cycle();
  if (cycle.empty()) return;
  // One row or node may have become several operations.
  const auto name = [&](Id id) { return operations[id].name; };
  cycle.erase(std::ranges::unique(cycle, {}, name).begin(), cycle.end());
  if (cycle.size() > 1 && name(cycle.back()) == name(cycle.front())) cycle.pop_back();

  std::string chain = describe(cycle.front()) + " waits for ";
  for (std::size_t i = 1; i < std::min(cycle.size(), kMostNamed); ++i) {
    chain += describe(cycle[i]) + ", which waits for ";
  }
  if (cycle.size() > kMostNamed)
    chain += fmt::format("{} more, the last of which waits for ", cycle.size() - kMostNamed);
  throw std::invalid_argument("the dependencies form a cycle: " + chain + describe(cycle.front()));
}

std::string Graph::describe(Id id) const {
  return "'" + printable(names[operations[id].name]) + "'";
}

std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, ' ');
  return text;
}

}  // namespace hblsim::workload
