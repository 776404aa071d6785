#include "sim/next/cqs.h"

#include <algorithm>

namespace hblsim::next {

using hw::doorbell::Kind;

void Cqs::configure(const hw::regs::CqSetup& setup) {
  const auto cq = static_cast<std::uint32_t>(setup.number);
  // What still waits for the old CQ goes nowhere.
  rings.erase(cq);
  notifications_.erase(cq);
  make_room(cq);
  if (queues_[cq].waiting.empty()) queues_.erase(cq);
  if (setup.entries == 0) return;
  rings[cq] = {{{1, formats::regs::kKernelAsid, setup.address, setup.entries, setup.pi_address}}};
  notifications_[cq] = std::make_shared<CqNotification>(CqNotification{setup.user});
}

void Cqs::resize(const hw::regs::Resize& resize) {
  const auto cq = static_cast<std::uint32_t>(resize.number);
  if (!notifications_.contains(cq) || resize.entries < rings[cq].ring.entries) return;
  rings[cq].ring.address = resize.address;
  rings[cq].ring.entries = resize.entries;
  make_room(cq);
}

void Cqs::set_limit(const hw::regs::CqLimit& limit) {
  const auto found = notifications_.find(static_cast<std::uint32_t>(limit.number));
  if (found != notifications_.end()) found->second->limit = limit.limit;
}

hw::regs::CqStatus Cqs::status(std::uint32_t cq) const {
  const auto found = rings.find(cq);
  return {found != rings.end() ? found->second.pi : 0};
}

bool Cqs::doorbell(unsigned user, std::uint32_t number, Kind kind, std::uint32_t ci) {
  const auto found = notifications_.find(number);
  if (found == notifications_.end() || found->second->user != user) return false;
  CqNotification& state = *found->second;
  if (kind == Kind::kSeen) {
    const std::uint32_t since = index_distance(ci, static_cast<std::uint32_t>(state.pi));
    if (since <= state.pi - state.announced_pi) state.announced_pi = state.pi - since;
    return true;
  }
  // An index that is older than the last, or past the producer's, says nothing new.
  const std::uint32_t consumed = index_distance(static_cast<std::uint32_t>(state.ci), ci);
  if (consumed <= state.pi - state.ci) state.ci += consumed;
  if (kind != Kind::kConsumed && state.armed != Kind::kArm) state.armed = kind;
  rings[number].ci = static_cast<std::uint32_t>(state.ci);
  make_room(number);
  notify(number, state, now());
  return true;
}

bool Cqs::complete(nic::CqWriter<Rings>& writer, std::uint32_t cq, Completion completion, Time at) {
  const auto found = notifications_.find(cq);
  if (found == notifications_.end()) return true;
  CqNotification& state = *found->second;
  completion.cq = found->second;
  if (state.limit != 0 && !state.overrun && !Rings::orphaned(completion) &&
      rings[cq].pi - rings[cq].ci + queues_[cq].waiting.size() >= state.limit) {
    state.overrun = true;
    events_port_.card.log.print(Topic::kRefusal, "hbl_{} CQ {}: overrun; it holds {} completions",
                                events_port_.id.card, cq, state.limit);
    events_port_.seams.event_queue.send({formats::eqe::Type::kCqError, cq, rings[cq].pi}, at);
  }
  if (!state.overrun) append(writer, cq, completion, at);
  return !state.overrun;
}

void Cqs::on_taken(std::uint32_t cq, const Completion& completion, std::uint32_t pi, Time at) {
  if (const auto state = completion.cq.lock()) {
    const std::uint64_t end = state->ci + (pi - static_cast<std::uint32_t>(state->ci));
    const bool urgent = completion.solicited || completion.cqe.status != hw::Status::kSuccess;
    state->pi = std::max(state->pi, end);
    if (urgent && !Rings::orphaned(completion))
      state->solicited_pi = std::max(state->solicited_pi, end);
    if (queues_[cq].waiting.empty()) state->overflowing = false;
    notify(cq, *state, at);
  }
  run_actions(at);
}

void Cqs::on_full(std::uint32_t cq, std::uint32_t pi, nic::PortServices& port, Time at) {
  if (!std::exchange(notifications_.at(cq)->overflowing, true)) {
    ++port.counters.cq_stalls;
    events_port_.seams.event_queue.send({formats::eqe::Type::kCqError, cq, pi}, at);
  }
  run_actions(at);
}

void Cqs::notify(std::uint32_t cq, CqNotification& state, Time at) {
  const std::uint64_t newest = state.armed == Kind::kArm ? state.pi : state.solicited_pi;
  if (!state.armed || newest <= std::max(state.ci, state.announced_pi)) return;
  state.armed.reset();
  state.announced_pi = state.pi;
  events_port_.seams.event_queue.send(
      {formats::eqe::Type::kCompletion, cq, static_cast<std::uint32_t>(state.pi)}, at);
}

void Cqs::after_writes(std::function<void(Time)> action) {
  actions_.push({appended_, std::move(action)});
  run_actions(now());
}

void Cqs::run_actions(Time at) {
  const auto ahead = [this](const auto& each) {
    const Queue& queue = each.second;
    return !queue.full_reported && !queue.waiting.empty() &&
           queue.waiting.front().number < actions_.front().first;
  };
  while (!actions_.empty() && std::ranges::none_of(queues_, ahead)) actions_.pop().second(at);
}

}  // namespace hblsim::next
