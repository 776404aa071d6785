#include "testbench/traffic/player.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "sim/core/run_ahead.h"
#include "sim/fabric/cluster.h"

namespace hblsim::stress {
namespace {

std::uint64_t key(PortId where, std::uint32_t qpn) {
  return std::uint64_t{where.card} << 40 | std::uint64_t{where.port} << 32 | qpn;
}

void check_cards(const Traffic& traffic, std::size_t cards) {
  const auto check = [&](unsigned card) {
    if (card < cards) return;
    throw std::invalid_argument(fmt::format("{} uses card {}, but the topology has cards 0 to {}",
                                            traffic.name, card, cards - 1));
  };
  for (const PortPlan& port : traffic.ports) check(port.card);
  for (const Buffer& buffer : traffic.buffers) check(buffer.card);
  for (const Window& window : traffic.windows) check(window.card);
}

}  // namespace

Player::Player(const Traffic& traffic, Cluster& cluster, Probes& probes, std::uint64_t seed)
    : traffic_(traffic), random_(seed), messages_(traffic), backlogs_(2 * traffic.ends.size()) {
  check_cards(traffic, cluster.sites().size());
  for (std::size_t i = 0; i < traffic.ends.size(); ++i) {
    const End& end = traffic.ends[i];
    ends_[key({end.card, end.port}, end.options.number)] = i;
    for (const RingId ring : {RingId{i, false}, RingId{i, true}}) backlog_of(ring).ring = ring;
  }
  drivers_ = make_drivers(cluster, *traffic.chip);
  probes.add(*this);
  simulate(Time{0});

  for (const auto& each : drivers_) {
    if (traffic.pages_64k) each->host().use_64k_pages();
  }
  buffers_.emplace(traffic, drivers_);
  queues_ = (traffic.on_next() ? next_queues : gaudi_queues)(
      traffic, drivers_, [this](const ArrivedCqe& cqe) { take(cqe); });
}

Player::Backlog& Player::backlog_of(RingId ring) {
  return backlogs_[(ring.receive ? 0 : traffic_.ends.size()) + ring.end];
}

std::optional<std::size_t> Player::end_at(PortId where, std::uint32_t qpn) const {
  const auto found = ends_.find(key(where, qpn));
  return found == ends_.end() ? std::nullopt : std::optional(found->second);
}

bool Player::play(const Phase& phase, Ending ending, Time deadline) {
  ending_ = ending;
  paused_ = false;
  start(phase);
  do {
    const bool ended = run_ahead_until_idle(deadline);
    // After a pause, CQEs may still be on their way.
    if (!paused_ && (ended || unfinished() == 0)) messages_.complete_silent();
    if (!ended) return false;
  } while (free_silent_entries());
  // Receives that have found no room stay, for the messages of a later phase.
  for (std::size_t end = 0; end < traffic_.ends.size(); ++end) backlog_of({end}).lines.clear();
  return true;
}

void Player::start(const Phase& phase) {
  for (const Remap& change : phase.remaps) buffers_->remap(change);
  queues_->prepare(phase);
  for (const Invalidation& each : phase.invalidations) {
    invalidations_.push(each.buffer, now() + each.at);
  }
  for (const Work& work : phase.work) queue(work);
  for (Backlog& backlog : backlogs_) feed(backlog);
}

void Player::queue(const Work& work) {
  // The endpoint retires an entry for each read, too.
  const bool read = work.request.opcode == formats::opcode::kReadRendezvous;
  if (!work.receive) expected_ += work.qps * work.count * (read ? 2 : 1);
  for (std::size_t member = 0; member < work.qps && work.count != 0; ++member) {
    // The ends of a collective QP get their parts from one descriptor.
    const std::size_t turn = work.split ? 0 : member;
    const Time first = work.poisson ? gap(work) : Time{work.every / work.qps * turn};
    backlog_of({work.first_end + 2 * member, work.receive})
        .lines.push({&work, member, 0, now() + work.at + first});
  }
}

Time Player::gap(const Work& work) {
  if (!work.poisson) return work.every;
  return std::chrono::duration_cast<Time>(work.every * -std::log1p(-random_.fraction()));
}

void Player::wake_due() {
  while (!arrivals_.empty() && arrivals_.top().first <= now()) {
    Backlog& backlog = *arrivals_.top().second;
    arrivals_.pop();
    backlog.asleep = false;
    feed(backlog);
  }
  if (!arrivals_.empty()) arrival_.schedule_by(arrivals_.top().first);
}

void Player::feed(Backlog& backlog) {
  const RingId id = backlog.ring;
  while (!backlog.lines.empty() && queues_->has_room(id)) {
    Cursor& next = backlog.lines.front();
    if (next.arrival > now()) {
      if (!std::exchange(backlog.asleep, true)) arrivals_.emplace(next.arrival, &backlog);
      return arrival_.schedule_by(next.arrival);
    }
    const Work& work = *next.work;
    queues_->write(id, work, next.member, next.repeat);
    if (!id.receive) messages_.post(id.end, work.line, next.arrival);
    ++backlog.unrung;
    const bool last = ++next.repeat == work.count;
    if (last ? work.rings : next.repeat % work.batch == 0) ring(backlog);
    if (last) {
      backlog.lines.pop();
    } else {
      next.arrival += gap(work);
    }
  }
  // A batch that a full ring cuts short waits for room, if enough is under way to make some.
  if (backlog.lines.empty() || 2 * backlog.unrung > traffic_.ends[id.end].options.entries)
    ring(backlog);
}

void Player::ring(Backlog& backlog) {
  if (std::exchange(backlog.unrung, 0) != 0) queues_->ring_doorbell(backlog.ring);
}

void Player::wqe(PortId where, std::uint32_t qpn, std::uint32_t index, Raw entry, Time /*at*/) {
  if (const auto end = end_at(where, qpn))
    messages_.begin(*end, index, queues_->payload_bytes(*end, entry));
}

void Player::retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) {
  if (const auto end = end_at(where, qpn)) {
    backlog_of({*end}).last_retired = index;
    messages_.retire(*end, index, at);
  }
  if (++retired_ != expected_ || ending_ != Ending::kRetired) return;
  paused_ = true;
  pause_simulation();
}

void Player::take(const ArrivedCqe& cqe) {
  if (on_cqe) on_cqe(cqe);
  const auto end = end_at(cqe.where, cqe.qpn);
  // A Gaudi responder's CQE gives no entry back.
  if (!end || (!cqe.requester && !traffic_.on_next())) return;
  if (cqe.requester) messages_.complete(*end, cqe);
  const RingId ring{*end, !cqe.requester};
  queues_->free_through(ring, cqe.index);
  feed(backlog_of(ring));
}

// Without a CQE, software can only wait until an entry must be free.
bool Player::free_silent_entries() {
  bool moved = false;
  for (std::size_t end = 0; end < traffic_.ends.size(); ++end) {
    Backlog& backlog = backlog_of({end});
    if (backlog.last_retired) queues_->free_through(backlog.ring, *backlog.last_retired);
    moved |= backlog.unrung != 0 || (!backlog.lines.empty() && queues_->has_room(backlog.ring));
    feed(backlog);
    ring(backlog);
  }
  return moved;
}

}  // namespace hblsim::stress
