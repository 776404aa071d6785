// Runs the schedules on plain memory, over links that take their turns at random.
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>

#include "collectives/progress.h"

namespace hblsim::collectives {
namespace {

// One number stands for this many bytes, so that large sizes cost little.
constexpr std::uint64_t kElement = 128;
constexpr std::uint64_t kMiB = 1 << 20;

std::uint64_t input(unsigned rank, std::uint64_t element) { return (rank + 1) * (element + 1000); }

class World : private Links {
 public:
  World(const Collective& collective, bool has_inbox)
      : schedule_(collective), has_inbox_(has_inbox) {
    for (unsigned rank = 0; rank < collective.ranks; ++rank) {
      ranks_.emplace_back(schedule_, rank);
      peers_.push_back(schedule_.peers(rank));
      auto& buffer = memory.emplace_back(schedule_.buffer_bytes() / kElement);
      inboxes_.emplace_back(schedule_.inbox_bytes() / kElement);
      const Range own = schedule_.input(rank);
      for (std::uint64_t i = 0; i < own.bytes / kElement; ++i)
        buffer.at(own.offset / kElement + i) = input(rank, i);
    }
  }

  // Whether all ranks finished.
  bool run() {
    std::mt19937 random(1);
    for (unsigned rank = 0; rank < ranks_.size(); ++rank) advance(rank);
    while (!wires_.empty()) {
      const auto wire = std::next(wires_.begin(), static_cast<int>(random() % wires_.size()));
      const auto [from, to] = wire->first;
      const auto [step, transfer] = wire->second.front();
      wire->second.pop_front();
      if (wire->second.empty()) wires_.erase(wire);
      deliver(from, transfer);
      if (!transfer.last) continue;
      ranks_[from].note_acknowledged(step);
      ranks_[to].note_arrived(step);
      advance(from);
      advance(to);
    }
    return std::ranges::all_of(ranks_, &Progress::finished);
  }

  std::vector<std::vector<std::uint64_t>> memory;
  std::map<std::pair<unsigned, unsigned>, std::uint64_t> bytes_sent;
  std::size_t most_queued = 0;

 private:
  void advance(unsigned rank) { ranks_[current_ = rank].advance(*this); }
  std::size_t links_to(unsigned /*peer*/) const override { return 1; }

  void send(Step step, const Transfer& transfer) override {
    EXPECT_TRUE(std::ranges::binary_search(peers_[current_], transfer.peer));
    EXPECT_TRUE(std::ranges::binary_search(peers_[transfer.peer], current_));
    auto& wire = wires_[{current_, transfer.peer}];
    wire.emplace_back(step, transfer);
    most_queued = std::max(most_queued, wire.size());
    bytes_sent[{current_, transfer.peer}] += transfer.bytes;
  }

  // The source is read only now, as late as a NIC may.
  void deliver(unsigned from, const Transfer& transfer) {
    for (std::uint64_t i = 0; i < transfer.bytes / kElement; ++i) {
      const std::uint64_t value = memory[from].at(transfer.from / kElement + i);
      std::uint64_t& target = memory[transfer.peer].at(transfer.to / kElement + i);
      if (transfer.add && has_inbox_) {
        inboxes_[transfer.peer].at(transfer.inbox / kElement + i) = value;
      } else {
        target = value + (transfer.add ? target : 0);
      }
    }
  }

  void take(const Transfer& received) override {
    for (std::uint64_t i = 0; received.add && has_inbox_ && i < received.bytes / kElement; ++i) {
      memory[current_][received.to / kElement + i] +=
          inboxes_[current_][received.inbox / kElement + i];
    }
  }

  Schedule schedule_;
  bool has_inbox_;
  std::vector<Progress> ranks_;
  std::vector<std::vector<unsigned>> peers_;
  std::vector<std::vector<std::uint64_t>> inboxes_;
  std::map<std::pair<unsigned, unsigned>, std::deque<std::pair<Step, Transfer>>> wires_;
  unsigned current_ = 0;
};

// What MPI's definitions put at an element of a rank's buffer, where they put anything.
std::optional<std::uint64_t> defined_result(const Collective& c, unsigned rank, std::uint64_t at) {
  const std::uint64_t count = c.size / kElement;
  const std::uint64_t part = (count + c.ranks - 1) / c.ranks;
  const std::uint64_t sum = input(0, at) * c.ranks * (c.ranks + 1) / 2;
  const auto block = [&](std::uint64_t length) { return static_cast<unsigned>(at / length); };
  switch (c.kind) {
    case Kind::kAllReduce:
      return sum;
    case Kind::kReduceScatter:
      return block(part) == rank ? std::optional(sum) : std::nullopt;
    case Kind::kAllGather:
      return input(block(count), at % count);
    case Kind::kBroadcast:
      return input(0, at);
    case Kind::kAllToAll: {
      const unsigned source = block(part) - c.ranks;
      if (source >= c.ranks || source == rank || rank * part + at % part >= count) return {};
      return input(source, rank * part + at % part);
    }
    case Kind::kSendRecv: {
      const unsigned source = c.group == c.ranks ? rank ^ 1 : (rank + c.ranks - c.group) % c.ranks;
      return at < count || source == c.ranks ? std::nullopt
                                             : std::optional(input(source, at - count));
    }
  }
  return {};
}

void expect_right(const Collective& c, bool has_inbox) {
  SCOPED_TRACE(testing::Message() << kKindNames[static_cast<int>(c.kind)] << ' '
                                  << kAlgorithmNames[static_cast<int>(c.algorithm)] << ", ranks "
                                  << c.ranks << ", group " << c.group << ", size " << c.size);
  World world(c, has_inbox);
  ASSERT_TRUE(world.run());
  for (unsigned rank = 0; rank < c.ranks; ++rank) {
    std::uint64_t unclaimed = 0;
    for (std::uint64_t at = 0; at < world.memory[rank].size(); ++at) {
      const std::optional<std::uint64_t> expected = defined_result(c, rank, at);
      unclaimed += expected ? kElement : 0;
      if (expected && world.memory[rank][at] != *expected)
        FAIL() << "rank " << rank << " at " << at;
    }
    for (const Result& result : Schedule(c).results(rank)) unclaimed -= result.where.bytes;
    EXPECT_EQ(unclaimed, 0U);
  }
}

std::vector<Collective> of_each_kind(unsigned ranks, unsigned group, std::uint64_t size) {
  std::vector<Collective> all;
  for (std::size_t i = 0; i < kKindNames.size(); ++i) {
    const auto kind = static_cast<Kind>(i);
    all.push_back({kind, Algorithm::kHierarchical, ranks, group, size, kElement});
    if (has_ring(kind)) all.push_back({kind, Algorithm::kRing, ranks, group, size, kElement});
  }
  return all;
}

TEST(Schedule, GivesEachCollectivesResultInAnyOrderOfArrival) {
  const std::vector<std::pair<unsigned, unsigned>> shapes{{2, 1}, {2, 2},  {3, 3}, {5, 1},
                                                          {8, 8}, {12, 4}, {30, 2}};
  for (const auto& [ranks, group] : shapes) {
    for (const std::uint64_t elements : {1, 67}) {
      for (const Collective& c : of_each_kind(ranks, group, elements * kElement)) {
        expect_right(c, false);
        if (reduces(c.kind)) expect_right(c, true);
      }
    }
  }
}

TEST(Schedule, IsRightWithMoreSlicesThanBuffers) {
  for (Collective c : of_each_kind(4, 2, 15 * kMiB + kElement)) {
    if (c.kind == Kind::kAllGather) c.size = 4 * kMiB;
    expect_right(c, true);
  }
}

TEST(Schedule, ManyIterationsEndAndKeepFewWritesQueued) {
  for (const bool serial : {false, true}) {
    for (Collective c : of_each_kind(6, 2, 6 * kElement)) {
      c.iterations = 40;
      c.serial = serial;
      World world(c, false);
      EXPECT_TRUE(world.run());
      EXPECT_LE(world.most_queued, serial ? 10U : 2 * 13U);
    }
  }
}

// A rank sends 2/8 of the data to each other card of its server, and 2/n to each peer outside.
TEST(Schedule, AHierarchicalAllReduceKeepsMostBytesInTheServer) {
  World world({Kind::kAllReduce, Algorithm::kHierarchical, 32, 8, kMiB, kElement}, false);
  ASSERT_TRUE(world.run());
  EXPECT_EQ(world.bytes_sent.size(), 32U * (7 + 3));
  for (const auto& [pair, bytes] : world.bytes_sent) {
    const bool inside = pair.first / 8 == pair.second / 8;
    EXPECT_TRUE(inside || pair.first % 8 == pair.second % 8);
    EXPECT_EQ(bytes, 2 * kMiB / (inside ? 8 : 32));
  }
}

TEST(Schedule, GroupsAreTheLargestEqualOnesWithinServers) {
  using Servers = std::vector<unsigned>;
  EXPECT_EQ(group_size(Servers{0, 0, 0}), 3U);
  EXPECT_EQ(group_size(Servers{0, 0, 0, 0, 1, 1}), 2U);
  EXPECT_EQ(group_size(Servers{0, 1, 0, 1}), 1U);
}

}  // namespace
}  // namespace hblsim::collectives
