// The responder's requests that need a buffer from software: sends, datagrams and immediates.
#include <algorithm>

#include "sim/next/responder.h"
#include "sim/probes/frame.h"

namespace hblsim::next {
namespace {

namespace tag_header = roce::tag_header;
using hw::Status;

constexpr std::uint32_t kGrhBytes = 40;

std::uint64_t field(const Packet& packet, tag_header::Place place) {
  std::uint64_t value = 0;
  for (unsigned i = 0; i < place.bytes; ++i) value = value << 8 | packet.buffer[place.offset + i];
  return value;
}

tag_header::Opcode tag_opcode(const Packet& packet) {
  if (packet.payload_bytes < tag_header::kBytes) return tag_header::Opcode::kNoTag;
  return static_cast<tag_header::Opcode>(field(packet, tag_header::kOpcode));
}

bool is_tagged(tag_header::Opcode opcode) {
  return opcode == tag_header::Opcode::kEager || opcode == tag_header::Opcode::kRendezvous;
}

}  // namespace

Responder::Outcome Responder::take_entry(Request& request) {
  if (request.queue == nullptr || request.queue->empty()) return not_ready(request);
  const hw::regs::ReceiveQueueSetup& setup = request.queue->setup;
  const auto cq = static_cast<std::uint32_t>(
      setup.xrc_domain != 0 || setup.max_tags != 0 ? setup.cq : request.qp.receive_cq);
  const auto keep = [this, cq, qpn = request.qpn(), lifetime = qps_.lifetime(request.qpn()),
                     shared = setup.shared != 0](ReceiveRequest receive) {
    receive.cq = cq;
    qps_.visit(qpn, now(), [this, qpn, lifetime, shared, receive](Qp& qp, Time at) mutable {
      const auto progress = lifetime.lock();
      receive.cqe.qpn = qpn;
      if (progress != nullptr && qp.receives()) {
        progress->receive = receive;
      } else if (progress != nullptr || shared) {
        receive.cqe.status = Status::kFlushed;
        qps_.tables.cqs.complete(qps_.cq_writer, receive.cq, {receive.cqe}, at);
      }
      on_entry_read();
    });
  };
  qps_.tables.receive_queues.take(*request.queue, request.at, keep);
  return Outcome::kWaiting;
}

// For a send's first packet. Gives kDone once there is a receive, or a rendezvous has begun.
Responder::Outcome Responder::find_receive(Request& request) {
  std::optional<ReceiveRequest>& receive = request.progress.receive;
  if (request.queue == nullptr || request.queue->setup.max_tags == 0) {
    return receive ? Outcome::kDone : take_entry(request);
  }
  const Packet& packet = request.packet;
  const tag_header::Opcode opcode = tag_opcode(packet);
  if (receive) {
    receive->cqe.opcode = is_tagged(opcode) ? hw::Completed::kTagReceive : hw::Completed::kNoTag;
    return Outcome::kDone;
  }
  if (!is_tagged(opcode)) return take_entry(request);

  const Qp& qp = request.qp;
  if (opcode == tag_header::Opcode::kRendezvous) {
    if (request.opcode().invalidate)
      return refuse(request, roce::kInvalidRequestNak, "a rendezvous request cannot invalidate");
    if (!request.opcode().last || packet.payload_bytes < tag_header::kWithRendezvousBytes ||
        packet.payload_bytes > hw::kMaxRendezvousHeaderBytes) {
      return refuse(request, roce::kInvalidRequestNak,
                    "a rendezvous request must have 32 to 64 bytes");
    }
    if (index_distance(qp.ci, qp.pi) + 2 > qp.send_entries) return not_ready(request);
  }
  const std::uint64_t tag = field(packet, tag_header::kTag);
  const auto entry = request.queue->tags.match(tag);
  if (!entry) {
    // It counts from now, so that a tag added while its buffer is being read is held.
    const Outcome outcome = take_entry(request);
    if (outcome == Outcome::kWaiting) request.queue->tags.count_unexpected();
    return outcome;
  }

  const ReceiveRequest tagged{
      .buffers = entry->buffers,
      .cq = static_cast<std::uint32_t>(request.queue->setup.cq),
      .cqe = {.wr_id = entry->wr_id,
              .opcode = hw::Completed::kTagReceive,
              .flags = hw::cqe_flag::kMatch,
              .source = hw::Source::kTagList,
              .index = entry->handle,
              .receive_queue = qp.receive_queue,
              .app_context = static_cast<std::uint32_t>(field(packet, tag_header::kAppContext)),
              .tag = tag},
      .header_bytes = tag_header::kBytes};
  if (opcode == tag_header::Opcode::kRendezvous) return rendezvous(request, tagged);
  receive = tagged;
  if (!request.opcode().last) {
    // The match is told now, in order of arrival, and the data when it is all there.
    qps_.complete(request.qpn(), tagged.cq, tagged.cqe, request.at);
    receive->cqe = {.wr_id = entry->wr_id,
                    .opcode = hw::Completed::kTagReceive,
                    .source = hw::Source::kNothing,
                    .receive_queue = qp.receive_queue};
  }
  receive->cqe.flags |= hw::cqe_flag::kDataValid;
  return Outcome::kDone;
}

// Writes a read and a fenced FIN into the QP's own send ring.
Responder::Outcome Responder::rendezvous(Request& request, ReceiveRequest receive) {
  Packet& packet = request.packet;
  Qp& qp = request.qp;
  auto bytes = static_cast<std::uint32_t>(field(packet, tag_header::kLength));
  if (bytes > receive.buffers.bytes()) {
    receive.cqe.status = Status::kRendezvousIncomplete;
    receive.cqe.bytes = static_cast<std::uint32_t>(
        std::min<std::uint64_t>(packet.payload_bytes, receive.buffers.bytes()));
    if (!qps_.scatter(receive.buffers, 0, packet.payload().first(receive.cqe.bytes), request.at,
                      packet.journey.write)) {
      receive.cqe.status = Status::kLocalProtection;
    }
    qps_.complete(request.qpn(), receive.cq, receive.cqe, request.at);
    return Outcome::kDone;
  }
  qps_.complete(request.qpn(), receive.cq, receive.cqe, request.at);

  hw::SendWqe read{.opcode = hw::Opcode::kRead,
                   .flags = hw::send_flag::kRendezvousRead,
                   .sge_count = static_cast<std::uint8_t>(receive.buffers.count),
                   .wr_id = receive.cqe.wr_id,
                   .remote_address = field(packet, tag_header::kAddress),
                   .remote_key = static_cast<std::uint32_t>(field(packet, tag_header::kKey))};
  read.sges = receive.buffers.sges;
  for (hw::Sge& sge : read.sges) bytes -= sge.bytes = std::min(sge.bytes, bytes);

  hw::SendWqe fin{.opcode = hw::Opcode::kSend,
                  .flags = hw::send_flag::kFence | hw::send_flag::kInline,
                  .inline_bytes = tag_header::kWithRendezvousBytes};
  formats::Bytes<hw::kMaxInlineBytes> headers{};
  std::copy_n(packet.buffer.begin(), fin.inline_bytes, headers.begin());
  headers[tag_header::kOpcode.offset] = static_cast<std::uint8_t>(tag_header::Opcode::kFin);
  fin.inline_data = headers;

  for (const hw::SendWqe* entry : {&read, &fin}) {
    qps_.port.card.bus.write(qp.send_address + qp.pi % qp.send_entries * sizeof *entry,
                             formats::bytes_of(*entry), request.at);
    qp.pi = index_after(qp.pi);
  }
  qps_.wake(qp, request.qpn(), request.at);
  return Outcome::kDone;
}

Responder::Outcome Responder::send(Request& request) {
  Progress& progress = request.progress;
  std::span<std::uint8_t> data = request.packet.payload();
  if (request.opcode().first) {
    const Outcome outcome = find_receive(request);
    if (outcome != Outcome::kDone || !progress.receive) return outcome;
    progress.message = {roce::Operation::kSend};
    data = data.subspan(progress.receive->header_bytes);
  }
  if (deliver(request, progress.message->received_bytes, data) != Outcome::kDone)
    return Outcome::kRefused;
  progress.message->received_bytes += static_cast<std::uint32_t>(data.size());
  if (request.opcode().invalidate && invalidate(request) != Outcome::kDone)
    return Outcome::kRefused;
  if (request.opcode().last) finish_receive(request, progress.message->received_bytes);
  return Outcome::kDone;
}

Responder::Outcome Responder::datagram(Request& request) {
  Packet& packet = request.packet;
  if (packet.standard.qkey != request.qp.qkey) {
    ++qps_.port.counters.rx_unknown_qp;
    return Outcome::kRefused;
  }
  if (!request.progress.receive) return take_entry(request);

  // RoCE v2 puts the IP header at the end of the room for a GRH. The packet's buffer has
  // room for that, since a datagram fills at most half of it.
  const std::vector<std::uint8_t> frame = encode_frame(packet);
  const std::span<std::uint8_t> whole(packet.buffer.data(), kGrhBytes + packet.payload_bytes);
  std::shift_right(whole.begin(), whole.end(), kGrhBytes);
  std::fill_n(whole.begin(), kGrhBytes - packet.ip_header_bytes(), 0);
  std::copy_n(frame.begin() + roce::kEthernetBytes, packet.ip_header_bytes(),
              whole.begin() + kGrhBytes - packet.ip_header_bytes());
  if (deliver(request, 0, whole) != Outcome::kDone) return Outcome::kRefused;

  request.progress.receive->cqe.flags |= hw::cqe_flag::kGrh;
  if (packet.ip_kinds.is_ipv6()) request.progress.receive->cqe.flags |= hw::cqe_flag::kIpv6;
  request.progress.receive->cqe.source_qpn = packet.source_qpn;
  finish_receive(request, static_cast<std::uint32_t>(whole.size()));
  return Outcome::kDone;
}

// An unreliable QP lives on. As in Linux's Soft-RoCE, it keeps the entry for the next message,
// unless that is a shared queue's.
Responder::Outcome Responder::too_long(Request& request) {
  std::optional<ReceiveRequest>& receive = request.progress.receive;
  const std::string why = fmt::format("it is longer than the {} bytes of receive request {:#x}",
                                      receive->buffers.bytes(), receive->cqe.wr_id);
  if (request.qp.reliable()) {
    receive->cqe.status = Status::kLocalLength;
  } else if (request.queue != nullptr && request.queue->setup.shared != 0) {
    receive->cqe.status = Status::kRemoteInvalidRequest;
    qps_.complete(request.qpn(), receive->cq, receive->cqe, request.at);
    receive.reset();
  }
  return refuse(request, roce::kInvalidRequestNak, why);
}

Responder::Outcome Responder::invalidate(Request& request) {
  hw::Cqe& cqe = request.progress.receive->cqe;
  const std::string_view why = qps_.tables.keys.invalidate(
      request.packet.key, request.asid, request.qpn(), request.at, qps_.port.counters);
  if (!why.empty()) {
    cqe.status = Status::kWindowBind;
    return refuse(request, roce::kAccessNak, why);
  }
  cqe.flags |= hw::cqe_flag::kInvalidated;
  cqe.immediate = request.packet.key;
  return Outcome::kDone;
}

Responder::Outcome Responder::deliver(Request& request, std::uint32_t offset,
                                      std::span<std::uint8_t> data) {
  ReceiveRequest& receive = *request.progress.receive;
  if (offset + data.size() >
      std::min<std::uint64_t>(receive.buffers.bytes(), hw::kMaxMessageBytes)) {
    return too_long(request);
  }
  if (!qps_.scatter(receive.buffers, offset, data, request.at, request.packet.journey.write)) {
    receive.cqe.status = Status::kLocalProtection;
    return refuse(request, roce::kOperationNak,
                  fmt::format("an lkey of receive request {:#x} does not cover its buffer in the "
                              "queue's protection domain, with local write",
                              receive.cqe.wr_id));
  }
  return Outcome::kDone;
}

void Responder::finish_receive(Request& request, std::uint32_t bytes) {
  ReceiveRequest receive = *std::exchange(request.progress.receive, std::nullopt);
  receive.cqe.bytes = bytes;
  if (request.opcode().immediate) {
    receive.cqe.flags |= hw::cqe_flag::kImmediate;
    receive.cqe.immediate = request.packet.standard.immediate;
  }
  qps_.complete(request.qpn(), receive.cq, receive.cqe, request.at,
                request.packet.standard.solicited);
}

void Responder::flush(const Qp& qp, std::uint32_t qpn, Time at) {
  Progress& progress = qps_.progress(qpn);
  progress.message.reset();
  if (auto receive = std::exchange(progress.receive, std::nullopt)) {
    if (receive->cqe.status == Status::kSuccess) receive->cqe.status = Status::kFlushed;
    receive->cqe.flags &= ~hw::cqe_flag::kDataValid;
    qps_.complete(qpn, receive->cq, receive->cqe, at);
  }
  ReceiveQueue* const queue = qps_.tables.receive_queues.find(qp.receive_queue);
  if (queue == nullptr) return;
  if (queue->setup.shared != 0) return qps_.raise(formats::eqe::Type::kLastWqe, qpn, 0, at);
  qps_.tables.receive_queues.start_flushing(
      *queue,
      [this, qpn, cq = qp.receive_cq, lifetime = qps_.lifetime(qpn)](ReceiveRequest receive) {
        receive.cqe.status = Status::kFlushed;
        if (!lifetime.expired()) qps_.complete(qpn, cq, receive.cqe, now());
      });
}

}  // namespace hblsim::next
