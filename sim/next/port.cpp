#include "sim/next/port.h"

#include <algorithm>
#include <utility>

#include "sim/core/psn.h"
#include "sim/next/congestion.h"

namespace hblsim::next {
namespace {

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
    qp.burst = kBurstPackets;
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
  narrow(qp.traffic_class, setup.destination_ipv4 >> 32);
  narrow(qp.timeout, setup.timeout % 32);
  narrow(qp.retry_count, setup.retry_count % 8);
  narrow(qp.rnr_retry, setup.rnr_retry % 8);
  narrow(qp.min_rnr_timer, setup.min_rnr_timer % 32);
  qp.hop_limit = hop_limit_of(setup.destination_ipv4 >> 40);
  narrow(qp.ip_kinds.bits, formats::get(setup.destination_ipv4, hw::regs::kIpKinds));

  const std::uint64_t limits = setup.max_reads_and_atomics;
  const bool both = (limits & hw::regs::kBothReadLimits) != 0;
  narrow(qp.max_reads_and_atomics,
         std::clamp<std::uint64_t>(both ? limits & 0xFF : limits, both ? 0 : 1,
                                   hw::kMaxReadsAndAtomics));
  narrow(qp.max_answers, both ? limits >> 8 : 0xFF);
}

}  // namespace

Port::Port(PortId id, const nic::CardServices& card, std::optional<CardTables>& tables)
    : nic::Port(id, card), qps(services, tables ? *tables : tables.emplace(services)) {
  mac.loop_own_frames();
  services.meter("doorbell_fifo", doorbells_);
  services.meter("rx_parser", parser_);
  services.meter("rx_datapath", datapath_);
  services.seams.doorbell_fifo.bind(*this);
  services.seams.rx.bind(*this, card.params.rx.slices);
  qps.enter_error = [this](Qp& qp, std::uint32_t qpn, Time at) { enter_error(qp, qpn, at); };
  if (id.port == 0) {
    qps.tables.receive_queues.complete = [this](std::uint32_t cq, const hw::Cqe& cqe) {
      qps.tables.cqs.complete(qps.cq_writer, cq, {cqe}, now());
    };
  }
  responder_.on_entry_read = [this] {
    checking_ = false;
    check_next(now());
  };
  sender_.buffer.on_sent = [this](std::uint32_t qpn, bool request) {
    if (request) {
      requester_.timer().start(qpn);
    } else {
      replies_.on_sent();
    }
    // Requests and read data alternate for the room.
    replies_first_ = !replies_first_;
    if (replies_first_) replies_.issue();
    sender_.issue();
    replies_.issue();
  };
}

// The driver counts on this acting at once and after all earlier work, even on a stalled port.
void Port::configure(const hw::regs::QpSetup& setup) {
  services.seams.doorbell_fifo.flush();
  qps.visit(static_cast<std::uint32_t>(setup.qpn), now(),
            [this, setup](Qp& qp, Time at) { apply(qp, setup, at); });
  qps.flush_visits();
}

void Port::configure(const hw::regs::MulticastSetup& setup) {
  if (!services.params.next.multicast || !roce::is_multicast_mac(setup.mac)) return;
  const auto qpn = static_cast<std::uint32_t>(setup.qpn);
  std::set<std::uint32_t>& members = groups_[setup.gid];
  if (setup.attached != 0 && members.insert(qpn).second) mac.join(setup.mac);
  if (setup.attached == 0 && members.erase(qpn) != 0) mac.leave(setup.mac);
  if (members.empty()) groups_.erase(setup.gid);
}

void Port::apply(Qp& qp, const hw::regs::QpSetup& setup, Time at) {
  const auto qpn = static_cast<std::uint32_t>(setup.qpn);
  const auto state = static_cast<QpState>(setup.state);
  if (qpn >= services.setup.qp_count) return;
  if (state == QpState::kReset) {
    // A shared queue's entry goes back to software, even in the middle of a message.
    if (qp.state != QpState::kReset) {
      if (std::optional<ReceiveRequest> receive = qps.progress(qpn).receive) {
        receive->cqe.status = hw::Status::kFlushed;
        qps.complete(qpn, receive->cq, receive->cqe, at);
      }
    }
    qp = {};
    std::erase(qps.tables.established, qpn);
    sender_.buffer.abort(qpn);
    requester_.timer().forget(qpn);
    services.tell(&PathProbe::closed, qpn);
    return qps.forget(qpn);
  }
  if (qp.state == QpState::kError || !may_move(qp.state, setup.state)) return;
  if (qp.state == QpState::kReset) qps.create(qpn);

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
  qps.wake(qp, qpn, at);
}

void Port::enter_error(Qp& qp, std::uint32_t qpn, Time at) {
  qp.state = QpState::kError;
  requester_.flush(qp, qpn, at);
  responder_.flush(qp, qpn, at);
}

hw::regs::QpStatus Port::status(std::uint32_t qpn) const {
  const Qp qp = qps.peek(qpn);
  return {static_cast<std::uint64_t>(qp.state), qp.first_unsent_psn, qp.expected_psn,
          qp.draining ? 1U : 0U};
}

void Port::accept(nic::FifoEntry doorbell, Time at) {
  const auto qpn = formats::get<std::uint32_t>(doorbell.message, hw::doorbell::kNumber);
  const auto pi = formats::get<std::uint32_t>(doorbell.message, hw::doorbell::kIndex);
  const Time decoding = services.params.cycles(services.params.doorbell_fifo.cycles);
  const Time decoded = doorbells_.use(at, decoding);
  qps.visit(qpn, decoded, [=, this](Qp& qp, Time when) {
    if (!check_doorbell(qp, qpn, doorbell.fifo, pi, when)) return;
    services.tell(&PathProbe::rung, qpn, pi, doorbell.arrived, decoded - decoding, when);
    qp.pi = pi;
    qps.wake(qp, qpn, when);
  });
}

bool Port::check_doorbell(Qp& qp, std::uint32_t qpn, unsigned user, std::uint32_t pi, Time at) {
  const ReceiveQueue* queue = qps.tables.receive_queues.find(qp.receive_queue);
  if (qp.state == QpState::kReset || qp.user != user ||
      (queue != nullptr && queue->setup.max_tags != 0)) {
    services.warn("foreign doorbell",
                  "a send doorbell for qp {} is dropped: the process has no such QP, or a "
                  "tag-matching SRQ has taken its send queue",
                  qpn);
    return false;
  }
  const std::uint32_t posted = index_distance(qp.ci, pi);
  if (posted <= qp.send_entries && posted >= index_distance(qp.ci, qp.pi)) return true;
  if (qp.state == QpState::kError) return false;
  qps.fail(qp, qpn,
           fmt::format("a doorbell's index {} goes backwards, or more than a ring ahead", pi), at);
  return false;
}

void Port::accept(PacketPtr packet, Time at) {
  const auto group = packet->destination_qpn == roce::kMulticastQpn
                         ? groups_.find(packet->destination_address())
                         : groups_.end();
  if (group != groups_.end() && packet->standard.opcode.service == roce::Service::kUd) {
    // The last member gets the frame itself.
    for (const std::uint32_t qpn : group->second) {
      packet->destination_qpn = qpn;
      if (qpn != *group->second.rbegin()) unchecked_.push({clone(*packet), true});
    }
  }
  unchecked_.push({std::move(packet)});
  check_next(at);
}

void Port::check_next(Time at) {
  if (checking_ || unchecked_.empty()) return;
  checking_ = true;
  at = parser_.use(at, services.params.cycles(services.params.rx.packet_cycles));
  qps.visit(unchecked_.front().packet->destination_qpn, at, [this](Qp& qp, Time when) {
    Packet& packet = *unchecked_.front().packet;
    if (packet.kind == PacketKind::kCnp) {
      dcqcn::on_cnp(qps, qp, packet.destination_qpn, when);
    } else if (packet.kind != PacketKind::kStandard) {
      ++services.counters.rx_unknown_qp;
    } else if (!packet.is_request()) {
      requester_.take_reply(qp, packet, when);
    } else if (responder_.take_request(qp, packet, when)) {
      dcqcn::on_request(qps, mac, qp, packet, when);
    } else {
      return;
    }
    const Time streamed = datapath_.use(when, services.params.datapath_time(packet.payload_bytes));
    uncommitted_.push(unchecked_.pop());
    qps.commit(streamed, [this] {
      const Arrival done = uncommitted_.pop();
      if (done.copy) return;
      mac.release(*done.packet);
      services.seams.rx.return_credit();
    });
    checking_ = false;
    check_next(when);
  });
}

void Port::describe_waits(std::vector<std::string>& lines) const {
  for (const auto& [qpn, progress] : qps.all_progress()) {
    const Qp qp = qps.peek(qpn);
    if (qp.ci == qp.pi) continue;
    lines.push_back(describe_wait(qpn, qp.pi, qp.execution_index, qp.ci, qps.waits_for(qp, qpn)));
  }
  if (services.id.port != 0) return;
  qps.tables.cqs.describe_waits(fmt::format("hbl_{}", services.id.card), lines);
}

}  // namespace hblsim::next
