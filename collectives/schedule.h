// Who writes what to whom in a collective, and when. docs/reference/collectives.md describes the
// schedules. Each step is worked out when it is asked for, so a schedule takes no room.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace hblsim::collectives {

enum class Kind : std::uint8_t {
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kBroadcast,  // from rank 0
  kSendRecv,
};
inline constexpr std::array<const char*, 6> kKindNames{"allreduce", "allgather", "reducescatter",
                                                       "alltoall",  "broadcast", "sendrecv"};

enum class Algorithm : std::uint8_t { kHierarchical, kRing };
inline constexpr std::array<const char*, 2> kAlgorithmNames{"hierarchical", "ring"};

constexpr bool reduces(Kind kind) {
  return kind == Kind::kAllReduce || kind == Kind::kReduceScatter;
}
constexpr bool has_ring(Kind kind) { return kind != Kind::kAllToAll && kind != Kind::kSendRecv; }

// What hccl_demo multiplies the algorithm's bandwidth by, to get the network's.
double network_factor(Kind kind, unsigned ranks);

// The size of the largest equal groups of consecutive ranks that each lie in one server.
unsigned group_size(std::span<const unsigned> server_of_rank);

struct Collective {
  Kind kind = Kind::kAllReduce;
  Algorithm algorithm = Algorithm::kHierarchical;
  unsigned ranks = 2;
  unsigned group = 1;      // as group_size() gives it
  std::uint64_t size = 0;  // of each rank's input
  unsigned element_bytes = 1;
  std::uint64_t iterations = 1;
  bool serial = false;  // whether an iteration waits for the end of the last
};

struct Range {
  std::uint64_t offset;
  std::uint64_t bytes;
};

// A transfer is cut into pieces, one on each link to the peer but none shorter than a packet.
unsigned count_pieces(std::uint64_t bytes, std::size_t links);
Range piece_of(std::uint64_t bytes, unsigned piece, unsigned pieces);

// Each rank has one buffer, which the offsets are in.
struct Transfer {
  unsigned peer;
  std::uint64_t from;
  std::uint64_t to;
  std::uint64_t bytes;
  bool add = false;
  std::uint64_t inbox = 0;  // where an addend can wait, at a rank whose NIC cannot add
  // False if another of the same size follows to that peer, whose completions then speak for both.
  bool last = true;
};

// A part of a rank's result: the input of `source` from `from` on, or the sum of all the inputs.
struct Result {
  static constexpr unsigned kSum = ~0U;

  Range where;
  unsigned source;
  std::uint64_t from;
};

// A rank takes the steps of each stream in order, and the streams side by side.
struct Step {
  unsigned stream;
  std::uint64_t index;
};
inline constexpr unsigned kMaxStreams = 4;
using StepCounts = std::array<std::uint64_t, kMaxStreams>;  // from the start of each stream

class Schedule {
 public:
  explicit Schedule(const Collective& collective);

  const Collective& collective() const { return collective_; }
  unsigned streams() const { return static_cast<unsigned>(roles_.size()); }
  std::uint64_t steps() const { return collective_.iterations * steps_in_iteration(); }

  // Whether a rank may start `step`. A step has `arrived` once the rank has all that it is sent in
  // it, and is `done` once its own writes are acknowledged too.
  bool may_start(Step step, const StepCounts& arrived, const StepCounts& done) const;
  // In those that it receives, the peer is the sender.
  std::vector<Transfer> sends(unsigned rank, Step step) const;
  std::vector<Transfer> receives(unsigned rank, Step step) const;
  // All that `rank` writes to or hears from, in rising order.
  std::vector<unsigned> peers(unsigned rank) const;

  std::uint64_t buffer_bytes() const;
  std::uint64_t inbox_bytes() const { return part_bytes_ * collective_.ranks; }
  Range input(unsigned rank) const;
  // Less the part that a rank would copy to itself, which is no work of the NIC's.
  std::vector<Result> results(unsigned rank) const;

 private:
  // Scale-up is within a group, and scale-out between the ranks that have one place in theirs.
  enum class Role : std::uint8_t {
    kReduceUp,
    kReduceOut,
    kGatherOut,
    kGatherUp,
    kShuffleUp,
    kShuffleOut,
    kScatter,
    kChain,
    kSpread,
    kPair,
    kRing,
  };

  static std::vector<Role> roles_of(const Collective& collective);

  unsigned groups() const { return collective_.ranks / collective_.group; }
  std::uint64_t steps_in_iteration() const { return slices_ * rounds_; }
  std::uint64_t slice_of(Step step) const;
  unsigned round_of(Step step) const;
  unsigned partner(unsigned rank, bool forwards) const;
  std::vector<unsigned> neighbours(unsigned rank, Step step, bool forwards) const;
  Range slice(unsigned part, Step step) const;
  void add_transfers(unsigned from, unsigned to, Step step, std::vector<Transfer>& list) const;

  Collective collective_;
  std::vector<Role> roles_;  // by stream
  std::uint64_t data_bytes_;
  std::uint64_t part_bytes_;  // the data is cut into parts, and each part into slices
  std::uint64_t slice_bytes_;
  std::uint64_t slices_;
  unsigned rounds_ = 1;  // steps of a stream for each slice
};

}  // namespace hblsim::collectives
