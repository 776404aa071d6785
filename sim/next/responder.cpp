#include "sim/next/responder.h"

#include <algorithm>
#include <cstring>

#include "sim/core/psn.h"
#include "sim/next/work.h"

namespace hblsim::next {
namespace {

using roce::Operation;
namespace access = hw::regs::access;

// The data of a kQpError event: values of ibv_event_type.
constexpr std::uint32_t kInvalidRequestEvent = 2;
constexpr std::uint32_t kAccessEvent = 3;

std::uint64_t rights_for(Operation operation) {
  if (operation == Operation::kSend) return 0;
  if (operation == Operation::kWrite) return access::kRemoteWrite;
  return operation == Operation::kRead ? access::kRemoteRead : access::kRemoteAtomic;
}

}  // namespace

bool Responder::take_request(Qp& qp, Packet& packet, Time at) {
  formats::regs::PortCounters& counters = qps_.port.counters;
  if (!qp.receives() || qp.type == QpType::kXrcSend ||
      packet.standard.opcode.service != qp.service()) {
    ++counters.rx_unknown_qp;
    return true;
  }
  const bool xrc = qp.type == QpType::kXrcReceive;
  ReceiveQueue* queue =
      qps_.tables.receive_queues.find(xrc ? packet.standard.srq : qp.receive_queue);
  if (xrc && queue != nullptr && (qp.xrc_domain == 0 || queue->setup.xrc_domain != qp.xrc_domain)) {
    queue = nullptr;
  }
  const std::uint32_t asid =
      xrc && queue != nullptr ? static_cast<std::uint32_t>(queue->setup.asid) : qp.asid;
  Request request{qp, qps_.progress(packet.destination_qpn), packet, at, queue, asid};

  if (qp.state == QpState::kRtr && qp.type != QpType::kUd &&
      !std::exchange(request.progress.established, true)) {
    qps_.tables.established.push_back(request.qpn());
    qps_.port.card.interrupt(qps_.port.id.port, at);
  }
  if (qp.type == QpType::kUc && !follows_on(request)) return true;
  if (qp.type == QpType::kUd || packet.psn == qp.expected_psn) {
    const Outcome outcome = qp.type == QpType::kUd ? datagram(request) : execute(request);
    if (outcome == Outcome::kRefused && qp.type == QpType::kUc)
      qp.expected_psn = psn::add(packet.psn, 1);
    if (outcome == Outcome::kDone) qps_.tell_in_order<&PathProbe::executed>(at, std::cref(packet));
    return outcome != Outcome::kWaiting;
  }
  if (psn::before(packet.psn, qp.expected_psn)) {
    ++counters.duplicate_psns;
    repeat(request);
  } else {
    ++counters.out_of_sequence_psns;
    if (!qp.nak_sent) nak(request, roce::kSequenceNak);
  }
  return true;
}

// UC takes any packet that starts a message. A gap loses the message that it falls in, whose
// receive entry serves the next.
bool Responder::follows_on(Request& request) {
  const bool in_sequence = request.packet.psn == request.qp.expected_psn;
  if (!in_sequence) ++qps_.port.counters.out_of_sequence_psns;
  if (!in_sequence || request.opcode().first) request.progress.message.reset();
  request.qp.expected_psn = request.packet.psn;
  if (request.opcode().first || request.progress.message) return true;
  request.qp.expected_psn = psn::add(request.packet.psn, 1);
  return false;
}

// A read is read again, an atomic gets its saved answer, and the rest is only acknowledged.
void Responder::repeat(Request& request) {
  if (request.opcode().is(Operation::kRead)) {
    if (const std::string_view why = why_invalid(request); why.empty()) read(request, true);
  } else if (request.opcode().is_atomic()) {
    const auto saved =
        std::ranges::find(request.progress.atomic_answers, request.packet.psn, &Reply::psn);
    if (saved != request.progress.atomic_answers.end())
      replies_.send(request.qpn(), *saved, request.at);
  } else if (request.packet.ack_request) {
    replies_.send(request.qpn(),
                  reply_to(request, Operation::kAck, psn::previous(request.qp.expected_psn)),
                  request.at);
  }
}

std::string_view Responder::why_invalid(const Request& request) const {
  const roce::Opcode& opcode = request.opcode();
  if (request.qp.type == QpType::kXrcReceive && request.queue == nullptr) {
    return "the SRQ that it names is not in this QP's XRC domain";
  }
  if (!request.qp.reliable() && opcode.operation > Operation::kWrite) {
    return "UC has only sends and writes";
  }
  if ((capabilities_for(opcode) & ~qps_.port.params.next.capabilities()) != 0) {
    return "its operation is switched off on this card";
  }
  if ((rights_for(opcode.operation) & ~std::uint64_t{request.qp.access}) != 0) {
    return "this QP's access flags do not allow its operation";
  }
  const std::uint32_t bytes = request.packet.payload_bytes;
  if (opcode.last ? bytes > request.qp.mtu_bytes : bytes != request.qp.mtu_bytes) {
    return "its packets do not fit this QP's path_mtu";
  }
  if (opcode.has_reth() && request.packet.message_bytes > hw::kMaxMessageBytes)
    return "it is longer than 1 GiB";
  return {};
}

Responder::Outcome Responder::execute(Request& request) {
  const roce::Opcode& opcode = request.opcode();
  const std::optional<Message>& message = request.progress.message;
  if (opcode.first ? message.has_value() : !message || !opcode.is(message->operation)) {
    return refuse(request, roce::kInvalidRequestNak, "its packets are out of order");
  }
  if (const std::string_view why = why_invalid(request); !why.empty()) {
    return refuse(request, roce::kInvalidRequestNak, why);
  }

  const bool is_read = opcode.is(Operation::kRead);
  const bool answered = is_read || opcode.is_atomic();
  if (answered && request.progress.unanswered.size() >= request.qp.max_answers) {
    return refuse(request, roce::kInvalidRequestNak,
                  fmt::format("it is one read or atomic more than this QP's max_dest_rd_atomic, {}",
                              request.qp.max_answers),
                  kAccessEvent);
  }

  const std::uint32_t more_psns =
      is_read ? packets_for(request.packet.message_bytes, request.qp.mtu_bytes) - 1 : 0;
  // Its answer may leave at once.
  if (answered) request.progress.unanswered.push_back(psn::add(request.packet.psn, more_psns));

  const Outcome outcome = opcode.is(Operation::kSend)    ? send(request)
                          : opcode.is(Operation::kWrite) ? write(request)
                          : opcode.is(Operation::kRead)  ? read(request, false)
                                                         : atomic(request);
  if (outcome != Outcome::kDone) return outcome;

  Qp& qp = request.qp;
  qp.expected_psn = psn::add(psn::add(qp.expected_psn, more_psns), 1);
  qp.nak_sent = false;
  if (opcode.last) {
    qp.msn = psn::add(qp.msn, 1);
    request.progress.message.reset();
  }
  if (request.packet.ack_request && !answered && qp.reliable()) {
    replies_.send(request.qpn(), reply_to(request, Operation::kAck, request.packet.psn),
                  request.at);
  }
  return outcome;
}

std::optional<VirtualAddress> Responder::check_rkey(Request& request, std::uint32_t key,
                                                    std::uint64_t address, std::uint64_t bytes,
                                                    std::uint64_t rights) {
  if (bytes == 0) return VirtualAddress{};
  const Keys::Access asked{key, request.asid, address, bytes, rights, request.qpn()};
  const auto where = qps_.tables.keys.check(asked, request.at, qps_.port.counters);
  if (!where) {
    if (request.opcode().immediate && request.qp.reliable()) {
      // The error goes to the receive entry that the write would have taken.
      if (!request.progress.receive) return where;
      request.progress.receive->cqe.status = hw::Status::kLocalAccess;
    }
    refuse(request, roce::kAccessNak,
           fmt::format("rkey {:#x} does not cover {} bytes at {:#x}: {}", key, bytes, address,
                       qps_.tables.keys.why_refused(asked)));
  }
  return where;
}

Responder::Outcome Responder::write(Request& request) {
  Packet& packet = request.packet;
  Message message = request.progress.message.value_or(
      Message{Operation::kWrite, 0, packet.address, packet.key, packet.message_bytes});
  const std::uint32_t left = message.bytes - message.received_bytes;
  if (request.opcode().last ? packet.payload_bytes != left : packet.payload_bytes >= left) {
    return refuse(request, roce::kInvalidRequestNak, "its packets do not add up to its length");
  }
  // Asked first, since a refusal flushes the entry that the QP holds.
  const bool needs_entry = request.opcode().immediate && !request.progress.receive;
  // All that is left is checked, so a write that would leave its region changes nothing.
  const auto where = check_rkey(request, message.key, message.address + message.received_bytes,
                                left, access::kRemoteWrite);
  if (needs_entry && (where || request.qp.reliable())) return take_entry(request);
  if (!where) return Outcome::kRefused;

  if (packet.payload_bytes != 0)
    qps_.port.dma.write(*where, packet.whole_payload(), request.at, qps_.track(),
                        &packet.journey.write);
  message.received_bytes += packet.payload_bytes;
  request.progress.message = message;
  if (request.opcode().immediate) {
    request.progress.receive->cqe.opcode = hw::Completed::kReceiveWriteImmediate;
    finish_receive(request, message.bytes);
  }
  return Outcome::kDone;
}

Responder::Outcome Responder::read(Request& request, bool repeated) {
  const Packet& packet = request.packet;
  // A repeat's key is checked as its data is read: the region may rightly be gone by now.
  if (!repeated &&
      !check_rkey(request, packet.key, packet.address, packet.message_bytes, access::kRemoteRead)) {
    return Outcome::kRefused;
  }
  Reply reply = reply_to(request, Operation::kReadResponse, packet.psn);
  if (!repeated) {
    reply.msn = psn::add(reply.msn, 1);
    request.progress.unsent_read_packets[packet.psn] =
        packets_for(packet.message_bytes, request.qp.mtu_bytes);
  }
  reply.asid = request.asid;
  reply.key = packet.key;
  reply.address = packet.address;
  reply.bytes = packet.message_bytes;
  reply.mtu_bytes = request.qp.mtu_bytes;
  reply.journey = packet.journey;
  replies_.send(request.qpn(), reply, request.at);
  return Outcome::kDone;
}

Responder::Outcome Responder::atomic(Request& request) {
  const Packet& packet = request.packet;
  const auto misaligned = [&] {
    return refuse(request, roce::kInvalidRequestNak, "an atomic's address must be a multiple of 8",
                  kAccessEvent);
  };
  if (packet.address % 8 != 0) return misaligned();
  const auto where = check_rkey(request, packet.key, packet.address, 8, access::kRemoteAtomic);
  if (!where) return Outcome::kRefused;
  if (where->address % 8 != 0) return misaligned();  // under a zero-based key

  Reply reply = reply_to(request, Operation::kAtomicAck, packet.psn);
  reply.msn = psn::add(reply.msn, 1);
  reply.old_value = std::make_shared<std::uint64_t>(0);
  const auto change = [old = reply.old_value,
                       operands = packet.standard](std::span<std::uint8_t> word) {
    std::memcpy(old.get(), word.data(), 8);
    const std::uint64_t result = operands.opcode.is(Operation::kFetchAdd)
                                     ? *old + operands.atomic_value
                                 : *old == operands.compare ? operands.atomic_value
                                                            : *old;
    std::memcpy(word.data(), &result, 8);
  };
  qps_.port.dma.update(*where, 8, change, request.at, qps_.track());

  auto& saved = request.progress.atomic_answers;
  if (saved.size() == hw::kMaxReadsAndAtomics) saved.pop_front();
  replies_.send(request.qpn(), saved.emplace_back(reply), request.at);
  return Outcome::kDone;
}

Reply Responder::reply_to(const Request& request, Operation operation, std::uint32_t psn) const {
  return {request.qp.route(), {request.qp.service(), operation}, psn, request.qp.msn};
}

void Responder::nak(Request& request, std::uint8_t syndrome) {
  Reply reply = reply_to(request, Operation::kAck, request.qp.expected_psn);
  reply.syndrome = syndrome;
  request.qp.nak_sent = true;
  replies_.send(request.qpn(), reply, request.at);
}

Responder::Outcome Responder::not_ready(Request& request) {
  const bool reliable = request.qp.reliable();
  if (!reliable) request.progress.message.reset();
  if (reliable) nak(request, roce::kRnrNak | request.qp.min_rnr_timer);
  if (Log& log = qps_.port.card.log; log.enabled(Topic::kEvent)) {
    const auto wait_us = roce::rnr_delay_us(request.qp.min_rnr_timer);
    log.print(Topic::kEvent, "{} QP {}: no receive buffer is posted; {}", qps_.port.name(),
              request.qpn(),
              reliable ? fmt::format("an RNR NAK tells the sender to wait {} us", wait_us)
              : request.qp.type == QpType::kUd ? "the datagram is dropped"
                                               : "the message is dropped");
  }
  ++qps_.port.counters.receiver_not_ready;
  return Outcome::kRefused;
}

Responder::Outcome Responder::drop(Request& request, std::string_view why) {
  qps_.port.card.log.print(Topic::kRefusal, "{} qp {}: a message is dropped: {}", qps_.port.name(),
                           request.qpn(), why);
  request.progress.message.reset();
  return Outcome::kRefused;
}

Responder::Outcome Responder::refuse(Request& request, std::uint8_t syndrome,
                                     std::string_view why) {
  return refuse(request, syndrome, why,
                syndrome == roce::kAccessNak ? kAccessEvent : kInvalidRequestEvent);
}

Responder::Outcome Responder::refuse(Request& request, std::uint8_t syndrome, std::string_view why,
                                     std::uint32_t event) {
  // A buffer's own failure is told by its completion.
  const bool told =
      request.progress.receive && request.progress.receive->cqe.status != hw::Status::kSuccess;
  // No sender can fail an unreliable QP.
  if (!request.qp.reliable() && !told) return drop(request, why);
  qps_.port.explain_error(request.qpn(), fmt::format("a request is refused: {}", why));
  if (request.qp.reliable()) nak(request, syndrome);
  if (!told) qps_.raise(formats::eqe::Type::kQpError, request.qpn(), event, request.at);
  qps_.enter_error(request.qp, request.qpn(), request.at);
  return Outcome::kRefused;
}

}  // namespace hblsim::next
