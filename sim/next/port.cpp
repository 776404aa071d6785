#include "sim/next/port.h"

#include <algorithm>
#include <utility>

#include "sim/core/psn.h"

namespace hblsim::next {
namespace {

constexpr std::uint32_t kFatalEvent = 1;  // of ibv_event_type

CardTables& shared(std::unique_ptr<CardTables>& tables, nic::PortCore& port) {
  if (!tables) tables = std::make_unique<CardTables>(port);
  return *tables;
}

template <class T>
void narrow(T& into, std::uint64_t value) {
  into = static_cast<T>(value);
}

// Work in progress leans on what was settled on the way up, so only a reset leads back.
bool may_move(QpState from, std::uint64_t to) {
  const auto number = [](QpState state) { return static_cast<std::uint64_t>(state); };
  return to >= number(std::min(from, QpState::kRts)) && to <= number(QpState::kError) &&
         to != number(QpState::kSqError);
}

void take_settings(Qp& qp, const hw::regs::QpSetup& setup) {
  if (qp.state < QpState::kRtr) {
    narrow(qp.type, setup.type);
    narrow(qp.send_entries, std::clamp<std::uint64_t>(setup.send_entries, 1, hw::kIndexMask));
    narrow(qp.receive_queue, setup.receive_queue);
    narrow(qp.mtu_bytes, std::clamp<std::uint64_t>(setup.mtu_bytes, 256, 4096));
  }
  narrow(qp.user, setup.user);
  narrow(qp.asid, setup.asid);
  narrow(qp.send_address, setup.send_address);
  narrow(qp.signal_all, setup.signal_all);
  narrow(qp.send_cq, setup.send_cq);
  narrow(qp.receive_cq, setup.receive_cq);
  narrow(qp.xrc_domain, setup.xrc_domain);
  narrow(qp.qkey, setup.qkey);
  narrow(qp.access, setup.access);
  narrow(qp.destination_qpn, setup.destination_qpn & psn::kMask);
  narrow(qp.destination_mac, setup.destination_mac);
  narrow(qp.destination_ipv4, setup.destination_ipv4);
  narrow(qp.timeout, setup.timeout % 32);
  narrow(qp.retry_count, setup.retry_count % 8);
  narrow(qp.rnr_retry, setup.rnr_retry % 8);
  narrow(qp.min_rnr_timer, setup.min_rnr_timer % 32);
  narrow(qp.max_reads_and_atomics,
         std::clamp<std::uint64_t>(setup.max_reads_and_atomics, 1, hw::kMaxReadsAndAtomics));
}

}  // namespace

Port::Port(PortId id, const nic::CardServices& card, std::unique_ptr<CardTables>& tables)
    : nic::Port(id, card),
      qps_(core(), shared(tables, core())),
      buffer_(core(), mac()),
      requester_(qps_),
      sender_(qps_, requester_, buffer_),
      replies_(qps_, buffer_, mac()),
      responder_(qps_, replies_, requester_) {
  mac().loop_own_frames();
  core().meter("rx_parser", parser_);
  core().meter("rx_datapath", datapath_);
  core().seams.rx.bind(*this, card.params.rx.slices);
  qps_.enter_error = [this](Qp& qp, std::uint32_t qpn, Time at) { enter_error(qp, qpn, at); };
  responder_.on_entry_read = [this] {
    judging_ = false;
    judge_next(now());
  };
  buffer_.on_sent = [this](std::uint32_t qpn, bool request) {
    if (request) {
      requester_.timer().start(qpn);
    } else {
      replies_.on_sent();
    }
    // Requests and read data take turns for the room.
    replies_first_ = !replies_first_;
    if (replies_first_) replies_.issue();
    sender_.issue();
    replies_.issue();
  };
}

void Port::configure(const hw::regs::QpSetup& setup) {
  qps_.visit(static_cast<std::uint32_t>(setup.qpn), now(),
             [this, setup](Qp& qp, Time at) { apply(qp, setup, at); });
}

void Port::apply(Qp& qp, const hw::regs::QpSetup& setup, Time at) {
  const auto qpn = static_cast<std::uint32_t>(setup.qpn);
  const auto state = static_cast<QpState>(setup.state);
  if (qpn >= core().setup.qp_count) return;
  if (state == QpState::kReset) {
    // A shared queue's entry goes back to software, even in the middle of a message.
    if (qp.state != QpState::kReset) {
      if (std::optional<Landing> landing = qps_.live(qpn).landing) {
        landing->cqe.status = hw::Status::kFlushed;
        qps_.complete(qpn, landing->cq, landing->cqe, at);
      }
    }
    qp = {};
    buffer_.abort(qpn);
    requester_.timer().stop(qpn);
    return qps_.forget(qpn);
  }
  if (qp.state == QpState::kError || !may_move(qp.state, setup.state)) return;
  if (qp.state == QpState::kReset) qps_.create(qpn);

  take_settings(qp, setup);
  if (state == QpState::kError) return enter_error(qp, qpn, at);
  if (qp.state < QpState::kRtr) narrow(qp.expected_psn, setup.receive_psn & psn::kMask);
  if (qp.state < QpState::kRts) {
    narrow(qp.next_psn, setup.send_psn & psn::kMask);
    qp.start_psn = qp.first_unsent_psn = qp.oldest_unacked_psn = qp.next_psn;
  }
  qp.draining = state == QpState::kSqDrain && (qp.draining || qp.state == QpState::kRts);
  qp.state = state;
  requester_.retire(qp, qpn, at);
  requester_.wake(qp, qpn, at);
}

void Port::enter_error(Qp& qp, std::uint32_t qpn, Time at) {
  qp.state = QpState::kError;
  requester_.flush(qp, qpn, at);
  responder_.flush(qp, qpn, at);
}

hw::regs::QpStatus Port::status(std::uint32_t qpn) const {
  const Qp qp = qps_.peek(qpn);
  return {static_cast<std::uint64_t>(qp.state), qp.first_unsent_psn, qp.expected_psn,
          qp.draining ? 1U : 0U};
}

void Port::doorbell(unsigned user, std::uint32_t qpn, std::uint32_t pi) {
  const auto ring = [this, user, qpn, pi](Qp& qp, Time at) {
    const ReceiveQueue* queue = qps_.tables.receive_queues.find(qp.receive_queue);
    if (qp.state == QpState::kReset || qp.user != user ||
        (queue != nullptr && queue->setup.max_tags != 0)) {
      return core().card.log.warn(
          "foreign doorbell",
          fmt::format("{}: a send doorbell for qp {} is dropped: the process has "
                      "no such QP, or a tag-matching SRQ has taken its send queue",
                      core().name(), qpn));
    }
    const std::uint32_t outstanding = index_distance(qp.ci, pi);
    if (outstanding <= qp.send_entries && outstanding >= index_distance(qp.ci, qp.pi)) {
      qp.pi = pi;
      return requester_.wake(qp, qpn, at);
    }
    if (qp.state == QpState::kError) return;
    qps_.explain(
        qpn, fmt::format("a doorbell's index {} goes backwards, or more than a ring ahead", pi));
    qps_.raise(formats::eqe::Type::kQpError, qpn, kFatalEvent, at);
    enter_error(qp, qpn, at);
  };
  doorbell_gate_.send(
      [this, qpn, ring](Time at) {
        const CardParams& params = core().params;
        qps_.visit(qpn, doorbells_.use(at, params.cycles(params.doorbell_fifo.cycles)), ring);
      },
      now());
}

void Port::accept(PacketPtr packet, Time at) {
  unjudged_.push(std::move(packet));
  judge_next(at);
}

void Port::judge_next(Time at) {
  if (judging_ || unjudged_.empty()) return;
  judging_ = true;
  at = parser_.use(at, core().params.cycles(core().params.rx.packet_cycles));
  qps_.visit(unjudged_.front()->destination_qpn, at, [this](Qp& qp, Time when) {
    Packet& packet = *unjudged_.front();
    if (packet.kind != PacketKind::kStandard) {
      ++core().counters.rx_unknown_qp;
    } else if (!packet.is_request()) {
      requester_.take_reply(qp, packet, when);
    } else if (!responder_.take_request(qp, packet, when)) {
      return;
    }
    const Time streamed = datapath_.use(when, core().datapath_time(packet.payload_bytes));
    uncommitted_.push(unjudged_.pop());
    qps_.commits.then(streamed, [this] {
      mac().release(*uncommitted_.pop());
      core().seams.rx.return_credit();
    });
    judging_ = false;
    judge_next(when);
  });
}

bool Port::stall_own(std::string_view engine, const std::function<Time()>& hold) {
  if (engine == "qp_context") {
    qps_.context_seam.stall(hold);
    return true;
  }
  Gate* const gate = engine == "doorbell_fifo" ? &doorbell_gate_
                     : engine == "wqe_fetch"   ? &sender_.fetch_gate
                     : engine == "tx"          ? &sender_.tx_gate
                     : engine == "cq_writer"   ? &qps_.cq_gate
                                               : nullptr;
  if (gate != nullptr) gate->stall(hold);
  return gate != nullptr;
}

void Port::describe_waits(std::vector<std::string>& lines) const {
  for (const auto& [qpn, live] : qps_.all_live()) {
    const Qp qp = qps_.peek(qpn);
    if (qp.ci == qp.pi) continue;
    const std::string_view reason = !qp.sends() && !qp.flushes_sends() ? "RTS"
                                    : qp.awaits_rnr_timer   ? "its peer to post a receive buffer"
                                    : qp.retries != 0       ? "an acknowledgement, and is resending"
                                    : !live.flights.empty() ? "an acknowledgement"
                                    : qp.state == QpState::kSqDrain ? "RTS"
                                                                    : "the transmitter";
    lines.push_back(describe_wait(qpn, qp.pi, qp.execution_index, qp.ci, reason));
  }
}

}  // namespace hblsim::next
