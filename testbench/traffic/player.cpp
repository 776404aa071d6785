#include "testbench/traffic/player.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <stdexcept>

#include "sim/core/run_ahead.h"
#include "sim/fabric/cluster.h"

namespace hblsim::stress {
namespace {

namespace wq_type = formats::wq_type;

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
}

}  // namespace

Player::Player(const Traffic& traffic, Cluster& cluster, Probes& probes, std::uint64_t seed)
    : traffic_(traffic), random_(seed) {
  check_cards(traffic, cluster.sites().size());
  for (const Site& site : cluster.sites()) {
    drivers_.push_back(
        std::make_unique<bench::Driver>(cluster.card(site.card), site, *traffic.chip));
  }
  probes.add(*this);
  simulate(Time{0});

  for (const auto& each : drivers_) {
    if (traffic.pages_64k) each->host().use_64k_pages();
  }
  buffers_.emplace(traffic, drivers_);
  for (const PortPlan& port : traffic.ports) open(port);
  connect();
}

// Each address space has work queues of its own, at the one address that the port knows.
void Player::open(const PortPlan& plan) {
  bench::Driver& owner = driver(plan.card);
  const bench::PortOptions& options = plan.options;
  std::set<std::uint32_t> asids;
  for (const End& end : traffic_.ends) {
    if (end.card == plan.card && end.port == plan.number) asids.insert(end.options.asid);
  }
  for (const std::uint32_t asid : asids) {
    bench::AddressSpace& space = owner.space(asid);
    const std::uint64_t page = space.page_bytes(options.wq_memory);
    const std::uint64_t bytes = std::uint64_t{options.qps} * options.max_entries *
                                (formats::swqe::kWideBytes + formats::rwqe::kBytes);
    const std::uint64_t frame = options.wq_memory == Memory::kDevice
                                    ? owner.host().take_hbm(bytes, 1 << 20)
                                    : owner.host().take_ram(bytes, page);
    space.map(options.wq_memory, options.wq_address, frame, bytes);
  }

  bench::Port& port = owner.port(plan.number, options);
  port.on_cqe = [this, where = PortId{plan.card, plan.number}](const bench::SeenCqe& cqe) {
    if (on_cqe) on_cqe(where, cqe);
    const auto end = cqe.requester ? end_at(where, cqe.qpn) : std::nullopt;
    if (!end) return;
    senders_[*end].qp->free_through(cqe.wqe_index);
    feed(*end);
  };
}

void Player::connect() {
  for (const End& end : traffic_.ends) {
    bench::Qp& qp = driver(end.card).add_qp(end.port, end.options);
    ends_[key({end.card, end.port}, qp.qpn)] = senders_.size();
    senders_.push_back({&qp, {traffic_.chip->chip, end.options.entries}});
  }
  for (std::size_t i = 0; i < senders_.size(); ++i) {
    bench::Qp& qp = *senders_[i].qp;
    qp.requester.trust = traffic_.ends[i].secured ? 1 : 0;
    qp.connect(*senders_[peer_of(i)].qp);
    if (traffic_.ends[i].wrong_key) {
      qp.write_requester_field(formats::requester::kRemoteKey, ~qp.requester.remote_key);
    }
  }
}

std::optional<std::size_t> Player::end_at(PortId where, std::uint32_t qpn) const {
  const auto found = ends_.find(key(where, qpn));
  return found == ends_.end() ? std::nullopt : std::optional(found->second);
}

bool Player::play(const Phase& phase, Ending ending, Time deadline) {
  ending_ = ending;
  start(phase);
  do {
    if (!run_ahead_until_idle(deadline)) return false;
  } while (free_silent_entries());
  for (Sender& sender : senders_) sender.queue.clear();
  return true;
}

void Player::start(const Phase& phase) {
  for (const Remap& change : phase.remaps) buffers_->remap(change);
  for (const CqPlan& cq : phase.cqs) {
    bench::CqOptions options = cq.options;
    if (cq.asid != 0) options.space = &driver(cq.card).space(cq.asid);
    driver(cq.card).port(cq.port).set_up_cq(cq.number, options);
  }
  if (const auto& doorbell = phase.doorbell) {
    bench::Qp& qp = *senders_[doorbell->end].qp;
    qp.port.doorbell(doorbell->absent_qpn.value_or(qp.qpn), doorbell->pi.value_or(qp.pi()),
                     qp.port.fifo_of(doorbell->asid));
  }
  for (const Invalidation& each : phase.invalidations) {
    invalidations_.push(each.buffer, now() + each.at);
  }
  for (const Work& work : phase.work) queue(work);
  for (std::size_t end = 0; end < senders_.size(); ++end) feed(end);
}

void Player::queue(const Work& work) {
  // The endpoint retires an entry for each read, too.
  const bool read = work.request.opcode == formats::opcode::kReadRendezvous;
  expected_ += work.qps * work.count * (read ? 2 : 1);
  for (std::size_t member = 0; member < work.qps; ++member) {
    const Time first = work.poisson ? gap(work) : Time{work.every / work.qps * member};
    senders_[work.first_end + 2 * member].queue.push({&work, member, 0, now() + work.at + first});
  }
}

Time Player::gap(const Work& work) {
  if (!work.poisson) return work.every;
  return std::chrono::duration_cast<Time>(work.every * -std::log1p(-random_.fraction()));
}

void Player::wake_due() {
  while (!arrivals_.empty() && arrivals_.top().first <= now()) {
    const std::size_t end = arrivals_.top().second;
    arrivals_.pop();
    senders_[end].asleep = false;
    feed(end);
  }
  if (!arrivals_.empty()) arrival_.schedule_by(arrivals_.top().first);
}

void Player::feed(std::size_t end) {
  Sender& sender = senders_[end];
  while (!sender.queue.empty() && sender.qp->has_room()) {
    Cursor& next = sender.queue.front();
    if (next.arrival > now()) {
      if (!std::exchange(sender.asleep, true)) arrivals_.emplace(next.arrival, end);
      return arrival_.schedule_by(next.arrival);
    }
    const Work& work = *next.work;
    sender.qp->write_next(sender.encoder.next(work, next.member, next.repeat),
                          traffic_.ends[end].planted);
    ++sender.unrung;
    const bool last = ++next.repeat == work.count;
    if (last ? work.rings : next.repeat % work.batch == 0) ring(end);
    if (last) {
      sender.queue.pop();
    } else {
      next.arrival += gap(work);
    }
  }
  // A batch that a full ring cuts short waits for room, if enough is under way to make some.
  if (sender.queue.empty() || 2 * sender.unrung > sender.qp->options.entries) ring(end);
}

void Player::ring(std::size_t end) {
  bench::Qp& qp = *senders_[end].qp;
  if (std::exchange(senders_[end].unrung, 0) == 0) return;
  if (traffic_.ends[end].planted) qp.write_requester_field(formats::requester::kRemotePi, qp.pi());
  if (qp.options.wq_type != wq_type::kRead) qp.ring();
}

void Player::retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time /*at*/) {
  if (const auto end = end_at(where, qpn)) senders_[*end].last_retired = index;
  if (++retired_ == expected_ && ending_ == Ending::kRetired) pause_simulation();
}

// Without a CQE, software can only wait until an entry must be free.
bool Player::free_silent_entries() {
  bool moved = false;
  for (std::size_t end = 0; end < senders_.size(); ++end) {
    Sender& sender = senders_[end];
    if (sender.last_retired) sender.qp->free_through(*sender.last_retired);
    moved |= sender.unrung != 0 || (!sender.queue.empty() && sender.qp->has_room());
    feed(end);
    ring(end);
  }
  return moved;
}

}  // namespace hblsim::stress
