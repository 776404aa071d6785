#include "collectives/schedule.h"

#include <algorithm>
#include <numeric>

namespace hblsim::collectives {
namespace {

// HCL's defaults: HCL_SLICE_SIZE, HCL_SCALEUP_SIMB_COUNT on Gaudi2, and its scale-out buffers.
constexpr std::uint64_t kMaxSliceBytes = 512 << 10;
constexpr std::uint64_t kStepsInFlight = 13;
constexpr std::uint64_t kReducedSlicesInFlight = 5;

constexpr std::uint64_t kCacheLine = 128;
constexpr std::uint64_t kPacketBytes = 8192;

constexpr std::uint64_t divide_up(std::uint64_t a, std::uint64_t b) { return (a + b - 1) / b; }
constexpr std::uint64_t share(std::uint64_t bytes, std::uint64_t shares, std::uint64_t unit) {
  return divide_up(divide_up(bytes, shares), unit) * unit;
}

// The last ones may be short, or empty.
constexpr Range nth(Range whole, std::uint64_t index, std::uint64_t bytes) {
  const std::uint64_t start = std::min(index * bytes, whole.bytes);
  return {whole.offset + start, std::min(bytes, whole.bytes - start)};
}

}  // namespace

double network_factor(Kind kind, unsigned ranks) {
  const double others = ranks - 1;
  if (kind == Kind::kBroadcast || kind == Kind::kSendRecv) return 1;
  if (kind == Kind::kAllGather) return others;
  return (kind == Kind::kAllReduce ? 2 : 1) * others / ranks;
}

unsigned group_size(std::span<const unsigned> server_of_rank) {
  std::size_t size = server_of_rank.size();
  for (std::size_t rank = 1; rank < server_of_rank.size(); ++rank) {
    if (server_of_rank[rank] != server_of_rank[rank - 1]) size = std::gcd(size, rank);
  }
  return static_cast<unsigned>(size);
}

unsigned count_pieces(std::uint64_t bytes, std::size_t links) {
  return static_cast<unsigned>(std::clamp<std::uint64_t>(bytes / kPacketBytes, 1, links));
}

Range piece_of(std::uint64_t bytes, unsigned piece, unsigned pieces) {
  return nth({0, bytes}, piece, share(bytes, pieces, kCacheLine));
}

std::vector<Schedule::Role> Schedule::roles_of(const Collective& collective) {
  using enum Role;
  const Kind kind = collective.kind;
  if (kind == Kind::kSendRecv) return {kPair};
  if (collective.algorithm == Algorithm::kRing && has_ring(kind))
    return {kind == Kind::kBroadcast ? kChain : kRing};

  std::vector<Role> roles;
  const auto add = [&](bool wanted, std::initializer_list<Role> phase) {
    for (const Role role : phase) {
      const bool out =
          role == kReduceOut || role == kGatherOut || role == kShuffleOut || role == kChain;
      if (wanted && (out ? collective.group < collective.ranks : collective.group > 1))
        roles.push_back(role);
    }
  };
  add(reduces(kind), {kReduceUp, kReduceOut});
  add(kind == Kind::kAllReduce || kind == Kind::kAllGather, {kGatherOut, kGatherUp});
  add(kind == Kind::kAllToAll, {kShuffleUp, kShuffleOut});
  add(kind == Kind::kBroadcast, {kScatter, kChain, kSpread});
  return roles;
}

Schedule::Schedule(const Collective& collective)
    : collective_(collective),
      roles_(roles_of(collective)),
      data_bytes_(collective.size * (collective.kind == Kind::kAllGather ? collective.ranks : 1)) {
  const Kind kind = collective.kind;
  const bool ring = collective.algorithm == Algorithm::kRing && has_ring(kind);
  if (ring) collective_.group = 1;
  unsigned parts = collective.ranks;
  if (kind == Kind::kBroadcast || kind == Kind::kSendRecv) {
    parts = kind == Kind::kBroadcast ? collective_.group : 1;
  } else {
    rounds_ = ring ? (kind == Kind::kAllReduce ? 2 : 1) * (collective.ranks - 1) : groups();
  }
  part_bytes_ = share(data_bytes_, parts, collective.element_bytes);
  slices_ = std::max<std::uint64_t>(divide_up(part_bytes_, kMaxSliceBytes), 1);
  slice_bytes_ = share(part_bytes_, slices_, kCacheLine);
}

// A ring sends all slices one hop before the next hop, so that none waits for the one before it.
std::uint64_t Schedule::slice_of(Step step) const {
  return (roles_[0] == Role::kRing ? step.index : step.index / rounds_) % slices_;
}

unsigned Schedule::round_of(Step step) const {
  return static_cast<unsigned>((roles_[0] == Role::kRing ? step.index / slices_ : step.index) %
                               rounds_);
}

bool Schedule::may_start(Step step, const StepCounts& arrived, const StepCounts& done) const {
  const auto [stream, index] = step;
  const Role role = roles_[stream];
  const auto reduction = [](Role one) { return one == Role::kReduceUp || one == Role::kReduceOut; };
  const std::uint64_t slice = index / rounds_;

  // The data must be there: what earlier streams bring in this step, or the slice's whole sum.
  for (unsigned earlier = 0; earlier < stream; ++earlier) {
    const bool sum = reduction(roles_[earlier]) && !reduction(role);
    if (arrived[earlier] < (sum ? (slice + 1) * rounds_ : index + 1)) return false;
  }
  if (role == Role::kChain && arrived[stream] <= index) return false;
  if (role == Role::kRing && round_of(step) != 0 && arrived[stream] + slices_ <= index)
    return false;

  // So must a free buffer. A step keeps one until the next stream has passed its data on.
  const bool scale_out_sum = reduction(role) && groups() > 1;
  const bool has_next = stream + 1 < streams() && role != Role::kReduceOut;
  if (std::min(done[stream], done[stream + (has_next ? 1 : 0)]) + kStepsInFlight <= index)
    return false;
  if (scale_out_sum && slice >= kReducedSlicesInFlight) {
    const std::uint64_t first_step = (slice - kReducedSlicesInFlight) * rounds_;
    const bool gathers = collective_.kind == Kind::kAllReduce;
    if (done[streams() - 1] < first_step + (gathers ? 1 : rounds_)) return false;
  }

  return !collective_.serial || *std::min_element(done.begin(), done.begin() + streams()) >=
                                    index - index % steps_in_iteration();
}

// As in hccl_demo: the next group, or if there is only one, even and odd ranks in pairs.
unsigned Schedule::partner(unsigned rank, bool forwards) const {
  const unsigned ranks = collective_.ranks;
  if (groups() == 1) return std::min(rank ^ 1, ranks - 1);
  return (rank + (forwards ? collective_.group : ranks - collective_.group)) % ranks;
}

std::vector<unsigned> Schedule::neighbours(unsigned rank, Step step, bool forwards) const {
  const unsigned ranks = collective_.ranks;
  const unsigned group = collective_.group;
  const auto away = [&](unsigned distance) {
    return (rank + (forwards ? distance : ranks - distance)) % ranks;
  };
  std::vector<unsigned> found;
  switch (roles_[step.stream]) {
    case Role::kPair:
      found = {partner(rank, forwards)};
      break;
    case Role::kRing:
    case Role::kChain:
      found = {away(group)};
      break;
    case Role::kReduceOut:
    case Role::kGatherOut:
    case Role::kShuffleOut:
      found = {away(round_of(step) * group)};
      break;
    default:
      for (unsigned i = 1; i < group; ++i)
        found.push_back(rank - rank % group + (rank + i) % group);
  }
  std::erase(found, rank);
  return found;
}

Range Schedule::slice(unsigned part, Step step) const {
  return nth(nth({0, data_bytes_}, part, part_bytes_), slice_of(step), slice_bytes_);
}

void Schedule::add_transfers(unsigned from, unsigned to, Step step,
                             std::vector<Transfer>& list) const {
  const unsigned ranks = collective_.ranks;
  const unsigned group = collective_.group;
  const unsigned round = round_of(step);
  const auto ahead = [&](unsigned rank) { return (rank + round * group) % ranks; };
  const auto put = [&](Transfer transfer) {
    if (transfer.bytes != 0) list.push_back(transfer);
  };
  const auto copy = [&](unsigned part) {
    const Range range = slice(part, step);
    put({to, range.offset, range.offset, range.bytes});
  };
  const std::uint64_t in_part = slice_of(step) * slice_bytes_;
  const auto add = [&](unsigned part, unsigned inbox_slot) {
    const Range range = slice(part, step);
    put({to, range.offset, range.offset, range.bytes, true, inbox_slot * part_bytes_ + in_part});
  };
  // An all-to-all's buffer is its input, its output, and a place for parts on their way.
  const auto output = [&](unsigned source) { return (ranks + source) * part_bytes_ + in_part; };
  const auto relay = [&](unsigned slot) { return output(ranks + slot); };

  switch (roles_[step.stream]) {
    case Role::kReduceUp:
      return add(ahead(to), ahead(from));
    case Role::kReduceOut:
      return add(to, from);
    case Role::kGatherOut:
      return copy(from);
    case Role::kGatherUp:
      return copy((from + ranks - round * group) % ranks);
    case Role::kShuffleUp: {
      const Range range = slice(ahead(to), step);
      return put({to, range.offset, round == 0 ? output(from) : relay(ahead(from)), range.bytes});
    }
    case Role::kShuffleOut:
      for (unsigned place = 0; place < group; ++place) {
        const Range range = slice(to, step);
        const unsigned source = from - from % group + place;
        put({.peer = to,
             .from = source == from ? range.offset : relay(ahead(source)),
             .to = output(source),
             .bytes = range.bytes,
             .last = place + 1 == group});
      }
      return;
    case Role::kScatter:
      if (from == 0) copy(to);
      return;
    case Role::kChain:
      if (to >= group) copy(from % group);
      return;
    case Role::kSpread:
      if (to != 0) copy(from % group);
      return;
    case Role::kPair: {
      const Range range = slice(0, step);
      return put({to, range.offset, data_bytes_ + range.offset, range.bytes});
    }
    case Role::kRing: {
      // A part is summed on its way to its owner, and then goes round once more.
      const bool sums = reduces(collective_.kind);
      const unsigned part = (from + 2 * ranks - round - (sums ? 1 : 0)) % ranks;
      return sums && round + 1 < ranks ? add(part, part) : copy(part);
    }
  }
}

std::vector<Transfer> Schedule::sends(unsigned rank, Step step) const {
  std::vector<Transfer> list;
  for (const unsigned to : neighbours(rank, step, true)) add_transfers(rank, to, step, list);
  return list;
}

std::vector<Transfer> Schedule::receives(unsigned rank, Step step) const {
  std::vector<Transfer> list;
  for (const unsigned from : neighbours(rank, step, false)) {
    const std::size_t first = list.size();
    add_transfers(from, rank, step, list);
    for (Transfer& transfer : std::span(list).subspan(first)) transfer.peer = from;
  }
  return list;
}

std::vector<unsigned> Schedule::peers(unsigned rank) const {
  std::vector<unsigned> all;
  for (unsigned stream = 0; stream < streams(); ++stream) {
    for (unsigned round = 0; round < (roles_[0] == Role::kRing ? 1 : rounds_); ++round) {
      for (const bool forwards : {true, false}) {
        const std::vector<unsigned> some = neighbours(rank, {stream, round}, forwards);
        all.insert(all.end(), some.begin(), some.end());
      }
    }
  }
  std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

std::uint64_t Schedule::buffer_bytes() const {
  if (collective_.kind == Kind::kAllToAll) return (streams() + 1) * inbox_bytes();
  return data_bytes_ * (collective_.kind == Kind::kSendRecv ? 2 : 1);
}

Range Schedule::input(unsigned rank) const {
  if (collective_.kind == Kind::kBroadcast && rank != 0) return {};
  return {collective_.kind == Kind::kAllGather ? rank * part_bytes_ : 0, collective_.size};
}

std::vector<Result> Schedule::results(unsigned rank) const {
  const Range all{0, data_bytes_};
  const Range own = nth(all, rank, part_bytes_);
  const unsigned ranks = collective_.ranks;
  std::vector<Result> list;
  switch (collective_.kind) {
    case Kind::kAllReduce:
      return {{all, Result::kSum, 0}};
    case Kind::kReduceScatter:
      return {{own, Result::kSum, own.offset}};
    case Kind::kBroadcast:
      return {{all, 0, 0}};
    case Kind::kSendRecv:
      if (const unsigned source = partner(rank, false); source != rank)
        list.push_back({{data_bytes_, data_bytes_}, source, 0});
      break;
    case Kind::kAllGather:
      for (unsigned source = 0; source < ranks; ++source)
        list.push_back({input(source), source, 0});
      break;
    case Kind::kAllToAll:
      for (unsigned source = 0; source < ranks; ++source) {
        if (source != rank)
          list.push_back({{(ranks + source) * part_bytes_, own.bytes}, source, own.offset});
      }
  }
  return list;
}

}  // namespace hblsim::collectives
