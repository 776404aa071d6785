#include "testbench/stress/reference/gaudi.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "sim/config/text.h"
#include "testbench/stress/coverage.h"

namespace hblsim::stress::reference {
namespace {

constexpr std::uint64_t kGaudi3Indices = 1 << 22;
constexpr std::uint32_t kNo = Verdict::kUnchecked;

}  // namespace

GaudiReference::GaudiReference(const Traffic& traffic) : Reference(traffic) {
  for (const End& end : traffic.ends) qps_.push_back({{traffic.chip->chip, end.options.entries}});
}

Queue GaudiReference::queue(std::size_t end) const {
  const bench::QpOptions& options = traffic_.ends[end].options;
  return {traffic_.chip->chip,
          options.wq_type,
          options.wide_entries,
          traffic_.port_of(traffic_.ends[end]).options.check_indices,
          traffic_.ends[peer_of(end)].options.entries,
          traffic_.ends[end].plain,
          traffic_.legacy_checks};
}

void GaudiReference::execute() {
  hit(kDriverChecksPoint, !traffic_.legacy_checks);
  for (std::size_t end = 0; end < qps_.size(); ++end) {
    const bool fed =
        traffic_.ends[end].options.wq_type != kWriteQueue && !traffic_.ends[end].planted;
    if (fed) serve(end);
    const std::vector<Step> steps = plan(end);
    const bool certain = !qps_[end].failed && !(fed && qps_[peer_of(end)].failed);
    if (qps_[end].failed && !steps.empty()) ++coverage_["error.behind_good_work"];
    for (const Step& step : steps)
      blame(place(step.posted.line), [&] { perform(end, step, certain); });
  }
}

void GaudiReference::finish(const Memory::Found& found) {
  for (const auto& [transfer, where] : std::exchange(fetch_add_cqes_, {})) {
    ExpectedCqe& cqe = outcome_.cqes(where.first, true)[where.second];
    cqe.data = static_cast<std::uint32_t>(found[transfer].value_or(0));
    cqe.data_known = found[transfer].has_value();
  }
  for (auto& [where, object] : sync_objects_) {
    object = {object.value};
    if (object.value) outcome_.sync_objects[where] = *object.value;
  }
  for (Qp& qp : qps_) qp.posted = qp.requests = {};
}

void GaudiReference::post(const Work& work, std::size_t member, std::uint64_t repeat) {
  Qp& qp = qps_[work.first_end + 2 * member];
  const std::uint64_t number = qp.encoder.posted();
  if (work.split && repeat == 0) cover_descriptor(work, *work.split, member);
  qp.posted.push_back({qp.encoder.next(work, member, repeat), work.line, number});
}

void GaudiReference::ring(const Doorbell& doorbell) {
  const End& end = traffic_.ends[doorbell.end];
  if (doorbell.absent_qpn) {
    for (const End& other : traffic_.ends) {
      if (other.card == end.card && other.port == end.port &&
          other.options.number == doorbell.absent_qpn) {
        throw Unpredictable(fmt::format("QP '{}' has that number", other.name));
      }
    }
    return report(end, *doorbell.absent_qpn, gaudi2() ? 0x41 : 0x000);
  }
  const Qp& qp = qps_[doorbell.end];
  if (qp.failed) return;
  if (end.options.wq_type != kWriteQueue && qps_[peer_of(doorbell.end)].failed) {
    throw Unpredictable("how far this QP has got depends on when its peer failed");
  }

  const std::uint64_t own_pi =
      qp.encoder.posted() % (gaudi2() ? end.options.entries : kGaudi3Indices);
  const std::uint64_t pi = doorbell.pi.value_or(own_pi);
  const std::uint64_t ahead = (pi - qp.encoder.posted() - qp.served) % kGaudi3Indices;
  Verdict verdict(traffic_.chip->chip);
  verdict.rule(doorbell.asid != end.options.asid, kNo, 0x001);
  verdict.rule(end.secured, 0x42, 0x002);
  verdict.rule(pi >= end.options.entries, 0x43, kNo);
  verdict.rule(ahead > end.options.entries, kNo, 0x003);
  verdict.rule(end.options.wq_type == kEndpointQueue, 0x44, 0x004);
  if (const auto syndrome = verdict.syndrome()) return fail(doorbell.end, *syndrome, *syndrome);
  if (pi != own_pi) throw Unpredictable("this doorbell would run entries that nobody has written");
  ++coverage_[doorbell.asid == end.options.asid ? "doorbell.redundant" : "doorbell.other_asid"];
}

// An endpoint's entries are its peer's reads, and a sender's get their second half from its offers.
void GaudiReference::serve(std::size_t end) {
  Qp& qp = qps_[end];
  if (qp.failed && !qp.requests.empty()) {
    throw Unpredictable(place(qp.requests.front().line) +
                        ": the peer has failed, and serves nothing");
  }
  if (traffic_.ends[end].options.wq_type == kEndpointQueue) {
    qp.posted = qp.requests;
    for (Posted& read : qp.posted) read.number = qp.served++;
    return;
  }
  if (qp.posted.size() != qp.requests.size() && !qps_[peer_of(end)].failed) {
    const Posted& last = (qp.posted.empty() ? qp.requests : qp.posted).back();
    throw Unpredictable(place(last.line) + ": the halves of the rendezvous do not pair up");
  }
  qp.posted.resize(std::min(qp.posted.size(), qp.requests.size()));
  for (std::size_t i = 0; i < qp.posted.size(); ++i) {
    std::copy_n(&qp.requests[i].entries.send[16], 16, &qp.posted[i].entries.send[16]);
  }
}

std::vector<GaudiReference::Step> GaudiReference::plan(std::size_t end) {
  Qp& qp = qps_[end];
  const End& self = traffic_.ends[end];
  if (qp.posted.empty()) return {};
  if (qp.failed) {
    ++coverage_["doorbell.on_failed_qp"];
    return {};
  }
  if (self.secured) {
    fail(end, 0x42, self.member ? 0x082 : 0x002);
    return {};
  }

  const Queue facts = queue(end);
  std::vector<Step> steps;
  bool lost = false;
  for (const Posted& posted : qp.posted) {
    const bool goes_on = blame(place(posted.line), [&] {
      const auto slot = static_cast<std::uint32_t>(posted.number % self.options.entries);
      Step step{posted, {posted.entries, facts, slot}};
      if (step.send.syndrome) {
        if (!qp.requests.empty()) throw Unpredictable("a QP that serves a rendezvous fails");
        if (&posted != &qp.posted.back()) ++coverage_["error.work_behind"];
        fail(end, *step.send.syndrome, *step.send.syndrome);
        return false;
      }
      if (!lost && step.send.opcode != kNop && !arrives(end, step.send)) {
        if (self.options.timeout == 0)
          throw Unpredictable("with no timeout, the QP waits for ever");
        lost = true;
        fail(end, 0x40, 0x342);
      }
      step.arrives = !lost;
      if (facts.type != kEndpointQueue) {
        const Receive receive(posted.entries, facts, slot);
        const std::uint32_t mtu = self.options.mtu_bytes;
        if (receive.syndrome) {
          fail(end, *receive.syndrome, *receive.syndrome);
        } else if (packets(receive.opcode, receive.size, mtu) !=
                       packets(step.send.opcode, step.send.wire_bytes(), mtu) ||
                   (receive.opcode != step.send.opcode &&
                    std::max(receive.opcode, step.send.opcode) > kStride)) {
          throw Unpredictable("the RWQE describes other packets than the SWQE does");
        }
        if (!qp.failed) step.receive = receive;
      }
      steps.push_back(step);
      return true;
    });
    if (!goes_on) break;
  }
  return steps;
}

bool GaudiReference::arrives(std::size_t end, const Send& send) {
  const End& far = traffic_.ends[peer_of(end)];
  Qp& peer = qps_[peer_of(end)];
  if (peer.deaf) return false;
  if (traffic_.ends[end].wrong_key) {
    report(far, far.options.number, gaudi2() ? 0x10 : 0x217);
    peer.deaf = true;
    return false;
  }
  if (!send.is_rendezvous()) return true;
  if (send.opcode == kOffer && !send.is_inline)
    throw Unpredictable("a write rendezvous must be inline");
  const bool advanced = traffic_.port_of(far).options.advanced;
  const bool serves = far.options.wq_type == (send.opcode == kRead ? kEndpointQueue : kSenderQueue);
  if (advanced && serves) {
    if (far.planted) throw Unpredictable("the peer posts work of its own");
    return true;
  }

  const bool own_work = far.planted || far.options.wq_type == kWriteQueue;
  if (own_work && !peer.posted.empty()) throw Unpredictable("the peer fails amid its own work");
  if (!peer.failed) fail(peer_of(end), advanced ? 0x4A : 0x49, advanced ? 0x381 : 0x380);
  peer.deaf = true;
  return false;
}

void GaudiReference::perform(std::size_t end, const Step& step, bool certain) {
  const Send& send = step.send;
  const unsigned line = step.posted.line;
  const std::size_t cqes_before = outcome_.cqes(end, true).size();
  if (certain) cover(end, step);
  if (step.receive) {
    const std::uint64_t modulus = gaudi2() ? traffic_.ends[end].options.entries : kGaudi3Indices;
    const auto index = static_cast<std::uint32_t>(step.posted.number % modulus);
    signal(end, step.receive->signal, {{true, index, step.receive->signal.tag}, line, certain});
  }
  if (send.opcode == kNop || !step.arrives) return;
  if (send.is_rendezvous()) return qps_[peer_of(end)].requests.push_back(step.posted);

  if (send.opcode == kFetchAdd && outcome_.cqes(end, true).size() != cqes_before) {
    fetch_add_cqes_[transfers_.size()] = {end, cqes_before};
  }
  transfers_.push_back(transfer_of(end, step, certain));
  Signal remote = send.signal;
  if (remote.cqe && !gaudi2() && !traffic_.port_of(traffic_.ends[peer_of(end)]).options.advanced) {
    ++coverage_["signal.basic_port"];
    remote.cqe = false;
  }
  signal(peer_of(end), remote, {{false, 0, remote.tag, send.wire_bytes()}, line, certain});
}

Transfer GaudiReference::transfer_of(std::size_t end, const Step& step, bool certain) const {
  const Send& send = step.send;
  Transfer transfer{.line = step.posted.line,
                    .certain = certain,
                    .stream = end + 1,
                    .from = send.from,
                    .target = &traffic_.ends[peer_of(end)],
                    .to = send.to,
                    .bytes = send.size,
                    .arithmetic = send.arithmetic,
                    .narrow = send.narrow};
  if (send.arithmetic && send.arithmetic->widens()) transfer.to.run *= 2;
  if (send.narrow != 0 && (send.is_inline || send.opcode != kWrite))
    throw Unpredictable("only a linear write can convert");
  if (send.opcode == kFetchAdd) {
    const unsigned width = send.signal.tag >> 8 & 0x3F;
    if (width == 0 || width > 32)
      throw Unpredictable("a fetch-add's counter must have 1 to 32 bits");
    transfer.bytes = 4;
    transfer.atomic = [counter = (std::uint64_t{1} << width) - 1,
                       addend = send.signal.tag & 0xFF](std::uint64_t word) {
      return (word & ~counter) | ((word + addend) & counter);
    };
  } else if (send.is_inline) {
    transfer.data.assign(send.raw.begin() + 16, send.raw.begin() + 16 + send.size);
  } else {
    transfer.source = &traffic_.ends[end];
  }
  return transfer;
}

void GaudiReference::signal(std::size_t end, const Signal& what, const ExpectedCqe& cqe) {
  if (what.sync_address) {
    write_sync_object(traffic_.ends[end].card, what, 2 * end + (cqe.requester ? 1 : 0),
                      cqe.certain);
  }
  if (what.cqe) expect(end, cqe);
}

void GaudiReference::write_sync_object(unsigned card, const Signal& what, std::size_t source,
                                       bool certain) {
  const SyncManagers& managers = traffic_.chip->sync_managers;
  const std::uint32_t offset = *what.sync_address - managers.offset;
  if (offset % 4 != 0 || offset / managers.stride >= managers.count ||
      (offset % managers.stride & ~0x1'0000U) >= 4 * 8192) {
    throw Unpredictable(fmt::format("register {:#x} is not a sync object", *what.sync_address));
  }
  const bool adds = what.sync_word >> 31 != 0;
  const bool is_long = (what.sync_word >> 24 & 1) != 0;
  ++coverage_[adds ? "signal.sync_add" : "signal.sync_set"];

  SyncObject& object = sync_objects_[{card, *what.sync_address}];
  object.several_sources |= object.source.value_or(source) != source;
  object.source = source;
  object.only_adds &= adds && !is_long;
  if (!certain || (object.several_sources && !object.only_adds) || (adds && !object.value)) {
    return object.value.reset();
  }
  object.value = ((adds ? *object.value : 0) + what.sync_word) & (is_long ? 0xFF'FFFF : 0x7FFF);
}

void GaudiReference::fail(std::size_t end, std::uint32_t on_gaudi2, std::uint32_t on_gaudi3) {
  if (std::exchange(qps_[end].failed, true)) {
    throw Unpredictable("the QP has a second reason to fail, and either may come first");
  }
  report(traffic_.ends[end], traffic_.ends[end].options.number, gaudi2() ? on_gaudi2 : on_gaudi3);
}

void GaudiReference::report(const End& end, std::uint32_t qpn, std::uint32_t syndrome) {
  outcome_.failures.push_back({end.card, end.port, qpn, syndrome});
  ++coverage_[syndrome_point(syndrome)];
}

}  // namespace hblsim::stress::reference
