#include "sim/gaudi/congestion.h"

#include "sim/core/psn.h"

namespace hblsim::gaudi {
namespace {

using formats::get;
using formats::set;

constexpr std::uint8_t kRttIdle = 0;
constexpr std::uint8_t kRttTriggered = 2;

}  // namespace

std::uint32_t Congestion::timestamp(Time at) const {
  return static_cast<std::uint32_t>(at / port_.params.cycles(1) &
                                    formats::requester::kRttTimestamp.mask());
}

void Congestion::on_ack_request(RequesterContext& qp, std::uint32_t psn, Time at) const {
  if (qp.cc_mode != formats::cc_mode::kMeasured || qp.rtt_state != kRttIdle) return;
  qp.rtt_state = kRttTriggered;
  qp.rtt_psn = psn;
  qp.rtt_timestamp = timestamp(at);
}

void Congestion::on_progress(RequesterContext& qp, std::uint32_t qpn, Time at) {
  if (qp.rtt_state != kRttTriggered || !psn::before(qp.rtt_psn, qp.oldest_unacked_psn)) return;
  qp.rtt_state = kRttIdle;
  if (!queue_.enabled()) return;

  namespace entry = formats::ccq_entry;
  const std::uint64_t rtt_cycles =
      (timestamp(at) - qp.rtt_timestamp) & formats::requester::kRttTimestamp.mask();
  formats::Bytes<entry::kBytes> raw{};
  set(raw, entry::kEcnCount, std::exchange(qp.marked_acks, 0));
  set(raw, entry::kPhase, queue_.pi / queue_.ring.entries);
  set(raw, entry::kDrop, qp.next_psn != qp.first_unsent_psn ? 1 : 0);
  set(raw, entry::kValid, 1);
  set(raw, entry::kQpn, qpn);
  set(raw, entry::kRtt, std::min(rtt_cycles, entry::kRtt.mask()));
  set(raw, entry::kPsnsDelivered, std::exchange(qp.psns_delivered, 0));
  queue_.append(port_.dma, raw, at);
  port_.seams.event_queue.send({formats::eqe::Type::kCcqEntry, 0, queue_.pi}, at);
}

void Congestion::apply(RequesterContext& qp, std::uint32_t qpn,
                       std::span<const std::uint8_t> message, Time at) {
  namespace field = formats::cc_message;
  if (!qp.valid) return qps_.report(qpn, QpError::kCongestionInvalidQp, at);
  if (const auto type = get<unsigned>(message, field::kType); type != field::kTypeBbr) {
    return port_.card.log.warn("congestion message type", [&] {
      return fmt::format(
          "{} qp {}: congestion message of type {} dropped: hblsim supports type 0 (BBR), "
          "and not type 1 (Swift)",
          port_.name(), qpn, type);
    });
  }
  if (get<bool>(message, field::kApplyBurst)) qp.burst = get<std::uint32_t>(message, field::kBurst);
  if (get<bool>(message, field::kApplyWindow))
    qp.window = get<std::uint32_t>(message, field::kWindow);
  if (get<bool>(message, field::kApplyPacing)) {
    qp.pacing_cycles = get<std::uint32_t>(message, field::kPacingTime);
  }
  if (get<bool>(message, field::kApplyQueue)) {
    qp.scheduler_queue = get<std::uint8_t>(message, field::kSchedulerQueue);
  }
  qps_.wake(qp, qpn, at);
}

}  // namespace hblsim::gaudi
