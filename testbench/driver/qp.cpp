#include "testbench/driver/qp.h"

#include <algorithm>
#include <bit>

#include "sim/gaudi/chip_rules.h"

namespace hblsim::bench {

namespace regs = formats::regs;

Qp::Qp(Port& its_port, AddressSpace& its_space, std::uint32_t its_qpn, const QpOptions& its_options)
    : port(its_port),
      qpn(its_qpn),
      options(its_options),
      space_(its_space),
      fifo_(port.fifo_of(space_.asid())),
      ring_(ChipRules::of(port.chip.chip).ring(options.entries)) {
  requester.asid = responder.asid = space_.asid();
  requester.cq = responder.cq = options.cq;
  requester.wq_type = options.wq_type;
  requester.wide_entries = options.wide_entries;
  requester.last_index = options.entries - 1;
  requester.mtu = static_cast<std::uint8_t>(std::countr_zero(options.mtu_bytes) - 10);
  requester.timer_granularity = options.timeout;
  requester.scheduler_queue = 53;
  requester.burst = kBurstPackets;
  requester.ack_request_frequency = kAckIntervalPackets;
  requester.cc_mode = options.window != 0 ? formats::cc_mode::kFixedWindow : formats::cc_mode::kOff;
  requester.window = options.window;
  requester.next_psn = requester.first_unsent_psn = requester.oldest_unacked_psn =
      options.first_psn;
  requester.sending_base_psn = requester.completing_base_psn = options.first_psn;
  responder.local_key = options.key;
  responder.peer_qpn = qpn;
}

void Qp::connect(const Qp& peer) {
  const bool external = port.setup.external != 0;
  const Route route{.mac = external ? peer.port.setup.mac : kBroadcastMac,
                    .ip = external ? static_cast<std::uint32_t>(peer.port.setup.ipv4) : 0,
                    .qpn = peer.qpn,
                    .priority = static_cast<std::uint8_t>(std::max(options.dscp / 8, 1))};
  requester.route = responder.route = route;
  requester.remote_key = peer.options.key;
  requester.log_peer_ring = static_cast<std::uint8_t>(std::bit_width(peer.options.entries) - 1);
  responder.expected_psn = peer.options.first_psn;
  requester.valid = responder.valid = true;
  write_contexts();
}

void Qp::write_contexts() {
  regs::ContextWrite write{.qpn = qpn, .responder = 0, .data = requester.encode()};
  write.mask.fill(0xFF);
  port.write(regs::kContextWrite, write);
  write.responder = 1;
  std::ranges::copy(responder.encode(), write.data.begin());
  port.write(regs::kContextWrite, write);
}

void Qp::write_requester_field(formats::Field field, std::uint64_t value) {
  regs::ContextWrite write{.qpn = qpn};
  formats::set(write.data, field, value);
  formats::set(write.mask, field, field.mask());
  port.write(regs::kContextWrite, write);
}

Entries Qp::encode_next(const WorkRequest& request) const {
  const auto index = static_cast<std::uint32_t>((pi_ + backlog_.size()) % ring_.modulus);
  return encode(port.chip.chip, request, ring_.slot(index), rendezvous_posted_);
}

void Qp::post(const WorkRequest& request) {
  post(encode_next(request));
  if (request.opcode == formats::opcode::kWriteRendezvous ||
      request.opcode == formats::opcode::kReadRendezvous) {
    ++rendezvous_posted_;
  }
}

std::uint64_t Qp::send_entry_address(std::uint32_t slot) const {
  return port.wq_arrays.send_base + place_ * port.wq_arrays.send_stride +
         slot * (options.wide_entries ? formats::swqe::kWideBytes : formats::swqe::kBytes);
}

void Qp::write_next(const Entries& entries, bool whole) {
  const std::uint32_t slot = ring_.slot(pi_);
  const bool shared = options.wq_type == formats::wq_type::kRendezvous && !whole;
  const std::span send(entries.send);
  space_.write(send_entry_address(slot),
               send.first(shared ? formats::swqe::kInlineOffset : formats::swqe::kBytes));
  if (options.wide_entries) {
    space_.write(send_entry_address(slot) + formats::swqe::kBytes,
                 send.subspan(formats::swqe::kBytes));
  }
  space_.write(port.wq_arrays.receive_base + place_ * port.wq_arrays.receive_stride +
                   slot * formats::rwqe::kBytes,
               entries.receive);
  pi_ = ring_.next(pi_);
}

void Qp::flush() {
  const std::uint32_t old_pi = pi_;
  while (!backlog_.empty() && has_room()) write_next(backlog_.pop());
  if (pi_ != old_pi) ring();
}

void Qp::take(const SeenCqe& cqe) {
  if (cqe.requester) free_through(cqe.wqe_index);
  if (on_cqe) {
    on_cqe(cqe);
  } else {
    (cqe.requester ? requester_cqes : responder_cqes).push_back(cqe);
  }
  flush();
}

}  // namespace hblsim::bench
