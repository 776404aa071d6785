// A workload: what the ranks compute and send, and what each of those waits for. Rank r is card r.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "collectives/schedule.h"
#include "sim/core/time.h"

namespace hblsim::workload {

using Id = std::uint32_t;

inline constexpr std::size_t kMaxOperations = 50'000'000;
inline constexpr std::uint64_t kMaxBytes = std::uint64_t{1} << 40;

struct Operation {
  enum class Type : std::uint8_t { kJoin, kCompute, kFlow, kCollective };

  bool communicates() const { return type == Type::kFlow || type == Type::kCollective; }

  Type type = Type::kJoin;  // which takes no time
  collectives::Kind kind{};
  bool on_host = false;  // a computation of the CPU's, which hides no communication
  Id name = 0;
  unsigned rank = 0;  // that computes; a flow's source; a broadcast's root
  unsigned destination = 0;
  Id lane = 0;  // of a computation or a collective
  std::uint64_t bytes = 0;
  Time start{0};  // at the earliest
  Time duration{0};
};

// The second waits for the first.
using Edge = std::pair<Id, Id>;

class Dependencies {
 public:
  Dependencies(std::size_t operations, std::span<const Edge> edges);

  std::span<const Id> followers(Id id) const {
    return std::span(followers_).subspan(first_[id], first_[id + 1] - first_[id]);
  }
  // By operation, how many it waits for.
  std::vector<Id> count_waits() const;
  // Each waits for the next, and the last for the first. Empty if there is no cycle.
  std::vector<Id> find_cycle() const;

 private:
  std::vector<std::size_t> first_;
  std::vector<Id> followers_;
};

// Its functions throw std::invalid_argument.
class Graph {
 public:
  explicit Graph(unsigned its_ranks) : ranks(its_ranks) {}

  Id add(const Operation& operation);
  Id add_name(std::string name);
  // A lane runs one operation at a time. Each thread or stream of a rank is one, and so is each set
  // of ranks, which must be in rising order.
  Id lane_of(unsigned rank, bool on_host, std::int64_t thread);
  Id lane_of(const std::vector<unsigned>& members);
  std::size_t lanes() const { return members_.size(); }
  const std::vector<unsigned>& members(const Operation& collective) const {
    return members_[collective.lane];
  }

  void refuse_cycles() const;
  // Its name in quotes, for a message.
  std::string describe(Id id) const;

  unsigned ranks;
  std::vector<Operation> operations;
  std::vector<Edge> edges;
  std::vector<std::string> names;

 private:
  std::map<std::tuple<unsigned, bool, std::int64_t>, Id> threads_;
  std::map<std::vector<unsigned>, Id> groups_;
  std::vector<std::vector<unsigned>> members_;  // by lane
};

// A user's text on one line, with nothing that a terminal would obey.
std::string printable(std::string text);

}  // namespace hblsim::workload
