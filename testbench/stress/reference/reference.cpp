#include "testbench/stress/reference/reference.h"

#include <fmt/core.h>

#include <utility>

#include "sim/config/text.h"
#include "testbench/stress/reference/gaudi.h"
#include "testbench/stress/reference/next.h"

namespace hblsim::stress::reference {
namespace {

constexpr std::uint64_t kMaxMessages = 200'000;

}  // namespace

std::unique_ptr<Reference> Reference::make(const Traffic& traffic, std::uint64_t capabilities,
                                           bool lossy) {
  if (traffic.on_next()) return std::make_unique<NextReference>(traffic, capabilities, lossy);
  return std::make_unique<GaudiReference>(traffic);
}

Reference::Reference(const Traffic& traffic)
    : traffic_(traffic), memory_(traffic, coverage_), psns_(traffic.ends.size()) {
  for (const PortPlan& port : traffic.ports) cqs_[{port.card, port.number, bench::Port::kCq}] = {};
}

std::string Reference::place(unsigned line) const {
  return fmt::format("{}:{}", traffic_.name, line);
}

Outcome Reference::run(const Phase& phase) {
  outcome_ = {std::vector<std::vector<ExpectedCqe>>(2 * traffic_.ends.size())};
  for (const Remap& change : phase.remaps) memory_.remap(change);
  for (const Registration& terms : phase.registrations)
    blame(place(terms.line), [&] { reregister(terms); });
  for (const std::size_t buffer : phase.deregistered) deregister(buffer);
  for (const CqPlan& plan : phase.cqs) {
    Cq& cq = cqs_[{plan.card, plan.port, plan.number}];
    hit("cq.set_up_again", cq.entries_written != 0);
    cq = {plan.options, plan.asid != 0};
  }
  if (phase.doorbell) blame(place(phase.doorbell->line), [&] { ring(*phase.doorbell); });
  if (!phase.work.empty()) coverage_["mmu.invalidation"] += phase.invalidations.size();

  std::uint64_t messages = 0;
  for (const Work& work : phase.work) {
    if (!work.implied && (messages += work.qps * work.count) > kMaxMessages) {
      throw Unpredictable(place(work.line) +
                          ": a checked case has at most 200,000 messages between waits");
    }
  }
  for (const Work& work : phase.work) {
    for (std::size_t member = 0; member < work.qps; ++member) {
      for (std::uint64_t repeat = 0; repeat < work.count; ++repeat) post(work, member, repeat);
    }
  }
  execute();
  finish(memory_.run(std::exchange(transfers_, {})));
  return std::move(outcome_);
}

void Reference::expect(std::size_t end, const ExpectedCqe& cqe) {
  const End& self = traffic_.ends[end];
  const auto found = cqs_.find({self.card, self.port, self.options.cq});
  if (found == cqs_.end() || !found->second.options.enabled) return hit("cq.disabled");
  outcome_.cqes(end, cqe.requester).push_back(cqe);
  if (!cqe.certain || cqe.silent) return;
  Cq& cq = found->second;
  hit(cqe.requester ? "signal.requester_cqe" : "signal.responder_cqe");
  hit("cq.wrap", cq.entries_written++ == cq.options.entries);
  hit("cq.translated", cq.translated);
}

void Reference::cover_entry(std::size_t end, std::uint64_t number, std::uint64_t packets) {
  const End& self = traffic_.ends[end];
  hit("ring.wrap", number == self.options.entries);
  hit("ring.in_device", traffic_.port_of(self).options.wq_memory == bench::Memory::kDevice);
  const std::uint64_t first_psn = self.options.first_psn + psns_[end];
  psns_[end] += packets;
  hit("link.psn_wrap", first_psn >> 24 != (first_psn + packets) >> 24);
}

void Reference::cover_size(std::size_t end, std::uint64_t bytes, std::uint64_t wire_bytes) {
  const std::uint32_t mtu_bytes = traffic_.ends[end].options.mtu_bytes;
  hit("size.zero", bytes == 0);
  hit("size.one_byte", bytes == 1);
  hit("size.whole_packets", wire_bytes != 0 && wire_bytes % mtu_bytes == 0);
  hit("size.many_packets", wire_bytes > mtu_bytes);
}

}  // namespace hblsim::stress::reference
