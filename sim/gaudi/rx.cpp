// RX's pipeline. rx_operations.cpp has what each kind of request does to memory.
#include "sim/gaudi/rx.h"

#include <algorithm>
#include <utility>

#include "sim/core/psn.h"
#include "sim/gaudi/responder.h"

namespace hblsim::gaudi {

Rx::Rx(QpTable& qps, nic::Mac& mac, Sender& sender, Retire& retire, Completions& completions,
       Congestion& congestion)
    : qps_(qps),
      mac_(mac),
      sender_(sender),
      retire_(retire),
      completions_(completions),
      congestion_(congestion) {
  port_.seams.rx.bind(*this, port_.params.rx.slices);
  port_.meter("rx_parser", parser_);
  port_.meter("rx_datapath", datapath_);
  retire.on_filled_entry_retired = [this](std::uint32_t qpn, std::uint32_t count, Time at) {
    report_ci(qpn, count, at);
    if (repeats_left_.contains(qpn)) repeat_timer_.start(qpn);
  };
  completions.on_relief([this](Time) {
    for (unsigned n = std::exchange(credits_held_, 0); n > 0; --n) port_.seams.rx.return_credit();
  });
}

void Rx::accept(PacketPtr packet, Time at) {
  at = parser_.use(at, port_.params.cycles(port_.params.rx.packet_cycles));
  const std::uint32_t qpn = packet->destination_qpn;
  if (packet->is_request()) {
    unadmitted_.push(slices_.open({std::move(packet), qpn}));
    return look_up_responders(at);
  }
  acks_.push(std::move(packet));
  qps_.visit(qpn, at, [this](RequesterContext& qp, Time when) {
    const PacketPtr ack = acks_.pop();
    take_ack(qp, *ack, when);
    release(*ack);
  });
}

// A rendezvous may yet be refused by the context that it feeds. Requests behind it wait for that,
// or their acknowledgements would cover it.
void Rx::look_up_responders(Time at) {
  while (!unadmitted_.empty() && !checking_rendezvous_) {
    const std::uint64_t number = unadmitted_.pop();
    checking_rendezvous_ = is_rendezvous(slices_[number].packet->kind);
    // A third capture would cost every packet an allocation.
    qps_.visit_responder(slices_[number].qpn, at, [this, number](ResponderContext& qp, Time when) {
      const bool rendezvous = is_rendezvous(slices_[number].packet->kind);
      if (!admit(qp, number, when) && rendezvous) end_rendezvous_check(when);
    });
  }
}

void Rx::end_rendezvous_check(Time at) {
  checking_rendezvous_ = false;
  look_up_responders(at);
}

void Rx::take_ack(RequesterContext& qp, const PacketHeader& ack, Time at) {
  const std::uint32_t qpn = ack.destination_qpn;
  const requester::AckResult result =
      requester::take_ack(qp, ack, requester::RetryLimits::of(port_.setup));
  if (result.stale) ++port_.counters.stale_acks;
  if (result.error == QpError::kAckUnsent) ++port_.counters.unsent_psn_acks;
  if (result.error != QpError::kNone) {
    if (qps_.rules.checks().on(result.error)) return qps_.fail(qp, qpn, result.error, at);
    return qps_.warn_of(qpn, result.error, "the chip drops it in silence");
  }

  sender_.on_ack(qp, qpn, result.progress);
  if (ack.consumer_index) sender_.on_answer(qpn);
  if (result.progress) {
    port_.tell(&PathProbe::acknowledged, qpn, qp.oldest_unacked_psn, at);
    congestion_.on_progress(qp, qpn, at);
    retire_.poke(qp, qpn, at);
  }
  qps_.wake(qp, qpn, at);
}

bool Rx::admit(ResponderContext& qp, std::uint64_t number, Time at) {
  using responder::Verdict;
  Slice& current = slices_[number];
  const PacketHeader& packet = *current.packet;
  const responder::Admission admission = responder::admit(qp, packet);
  const auto reply = [&](std::uint32_t psn, std::uint8_t syndrome) {
    current.reply = {qp.route, psn, syndrome, std::exchange(qp.ecn_count, 0)};
  };

  switch (admission.verdict) {
    case Verdict::kExecute:
      current.executed = true;
      current.cq = qp.cq;
      current.fed_qpn = qp.peer_qpn;
      if (packet.ack_request) reply(packet.psn, kAckSyndrome);
      if (packet.kind == PacketKind::kFetchAdd) {
        fetch_add(qp.asid, number, at);
      } else if (packet.kind == PacketKind::kWrite || packet.kind == PacketKind::kStrideWrite) {
        write_payload(qp.asid, number, at);
      } else {
        qps_.visit(
            qp.peer_qpn, at,
            [this, number, filled = slices_.access(number)](RequesterContext& fed, Time when) {
              repeats_left_.erase(slices_[number].qpn);
              fill_entry(fed, number, when);
              filled(when);
              end_rendezvous_check(when);
            });
      }
      break;
    case Verdict::kDuplicate:
      ++port_.counters.duplicate_psns;
      reply(psn::previous(qp.expected_psn), kAckSyndrome);
      // An empty rendezvous asks how far this end has got.
      if (packet.kind == PacketKind::kWriteRendezvous && packet.payload_bytes == 0) {
        qps_.visit(qp.peer_qpn, at,
                   [this, qpn = current.qpn, last = packet.address != 0](RequesterContext& fed,
                                                                         Time when) {
                     if (last) repeats_left_[qpn] = port_.setup.timeout_retry_limit;
                     repeat_timer_.set_period(qpn, requester::timeout(fed));
                     if (fed.valid) report_ci(qpn, fed.remote_ci, when);
                   });
      }
      break;
    case Verdict::kSequenceGap:
      reply(qp.expected_psn, kSequenceNak);
      [[fallthrough]];
    case Verdict::kStillGap:
      ++port_.counters.out_of_sequence_psns;
      break;
    case Verdict::kNoQp:
      ++port_.counters.rx_unknown_qp;
      break;
    case Verdict::kFail:
      qps_.report(current.qpn, admission.error, at, fmt::format("key {:#x}", packet.key));
      break;
  }
  slices_.close(number, at);
  return admission.verdict == Verdict::kExecute;
}

// It takes a slice, because it is also an acknowledgement of all that has arrived.
void Rx::report_ci(std::uint32_t qpn, std::uint32_t count, Time at) {
  const std::uint64_t number = slices_.open({nullptr, qpn});
  qps_.visit_responder(qpn, at, [this, number, count](ResponderContext& qp, Time when) {
    if (qp.valid && qp.state != formats::responder::State::kError) {
      slices_[number].reply = {qp.route, psn::previous(qp.expected_psn), kAckSyndrome, 0, count};
    }
    slices_.close(number, when);
  });
}

// Until the peer's next rendezvous shows that a report has reached it.
void Rx::repeat_report(std::uint32_t qpn) {
  const auto left = repeats_left_.find(qpn);
  if (left == repeats_left_.end() || left->second == 0) return;
  --left->second;
  repeat_timer_.start(qpn);
  qps_.visit(qpn, now(), [this, qpn](RequesterContext& fed, Time at) {
    if (fed.valid) report_ci(qpn, fed.remote_ci, at);
  });
}

void Rx::end_slice(const Slice& ended) {
  if (ended.executed) conclude(ended);
  if (ended.reply) send_reply(ended.qpn, *ended.reply);
  if (ended.packet) release(*ended.packet);
}

void Rx::send_reply(std::uint32_t qpn, const Reply& reply) {
  PacketPtr ack = qps_.packet_for(reply.route, qpn);
  ack->kind = PacketKind::kAck;
  ack->psn = reply.psn;
  ack->syndrome = reply.syndrome;
  ack->ecn_count = reply.ecn_count;
  ack->consumer_index = reply.consumer_index;
  // Whatever acknowledges a fetch-add must carry its result.
  if (const auto saved = atomic_results_.find(qpn); saved != atomic_results_.end() &&
                                                    saved->second.psn == reply.psn &&
                                                    reply.syndrome == kAckSyndrome) {
    ack->kind = PacketKind::kAtomicAck;
    ack->atomic_value = saved->second.value;
  }
  mac_.send_ack(std::move(ack), now() + port_.params.cycles(port_.params.tx.packet_cycles));
}

void Rx::release(const PacketHeader& packet) {
  mac_.release(packet);
  if (completions_.congested()) {
    ++credits_held_;
  } else {
    port_.seams.rx.return_credit();
  }
}

}  // namespace hblsim::gaudi
