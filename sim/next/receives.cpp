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
  const auto keep = [this, cq, qpn = request.qpn(), epoch = request.live.epoch,
                     shared = setup.shared != 0](Landing landing) {
    landing.cq = cq;
    qps_.visit(qpn, now(), [this, qpn, epoch, shared, landing](Qp& qp, Time at) mutable {
      Live* const live = qps_.live_in(qpn, epoch);
      landing.cqe.qpn = qpn;
      if (live != nullptr && qp.receives()) {
        live->landing = landing;
      } else if (live != nullptr || shared) {
        landing.cqe.status = Status::kFlushed;
        qps_.tables.cqs.append(qps_.port, landing.cq, landing.cqe, false, at);
      }
      on_entry_read();
    });
  };
  qps_.tables.receive_queues.take(*request.queue, request.at, keep);
  return Outcome::kWaiting;
}

// For a send's first packet. Gives kDone once there is a landing, or a rendezvous has begun.
Responder::Outcome Responder::find_landing(Request& request) {
  std::optional<Landing>& landing = request.live.landing;
  if (request.queue == nullptr || request.queue->setup.max_tags == 0) {
    return landing ? Outcome::kDone : take_entry(request);
  }
  const Packet& packet = request.packet;
  const tag_header::Opcode opcode = tag_opcode(packet);
  if (landing) {
    landing->cqe.opcode = is_tagged(opcode) ? hw::Completed::kTagReceive : hw::Completed::kNoTag;
    return Outcome::kDone;
  }
  if (!is_tagged(opcode)) return take_entry(request);

  const Qp& qp = request.qp;
  if (opcode == tag_header::Opcode::kRendezvous) {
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

  const Landing tagged{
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
  landing = tagged;
  if (!request.opcode().last) {
    // The match is told now, in order of arrival, and the data when it is all there.
    qps_.complete(request.qpn(), tagged.cq, tagged.cqe, request.at);
    landing->cqe = {.wr_id = entry->wr_id,
                    .opcode = hw::Completed::kTagReceive,
                    .source = hw::Source::kNothing,
                    .receive_queue = qp.receive_queue};
  }
  landing->cqe.flags |= hw::cqe_flag::kDataValid;
  return Outcome::kDone;
}

// Writes a read and a fenced FIN into the QP's own send ring.
Responder::Outcome Responder::rendezvous(Request& request, Landing landing) {
  Packet& packet = request.packet;
  Qp& qp = request.qp;
  auto bytes = static_cast<std::uint32_t>(field(packet, tag_header::kLength));
  if (bytes > landing.buffers.bytes()) {
    landing.cqe.status = Status::kRendezvousIncomplete;
    landing.cqe.bytes = static_cast<std::uint32_t>(
        std::min<std::uint64_t>(packet.payload_bytes, landing.buffers.bytes()));
    if (!qps_.scatter(landing.buffers, 0, packet.payload().first(landing.cqe.bytes), request.at)) {
      landing.cqe.status = Status::kLocalProtection;
    }
    qps_.complete(request.qpn(), landing.cq, landing.cqe, request.at);
    return Outcome::kDone;
  }
  qps_.complete(request.qpn(), landing.cq, landing.cqe, request.at);

  hw::SendWqe read{.opcode = hw::Opcode::kRead,
                   .flags = hw::send_flag::kRendezvousRead,
                   .sge_count = static_cast<std::uint8_t>(landing.buffers.count),
                   .wr_id = landing.cqe.wr_id,
                   .remote_address = field(packet, tag_header::kAddress),
                   .remote_key = static_cast<std::uint32_t>(field(packet, tag_header::kKey))};
  read.sges = landing.buffers.sges;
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
  requester_.wake(qp, request.qpn(), request.at);
  return Outcome::kDone;
}

Responder::Outcome Responder::send(Request& request) {
  Live& live = request.live;
  std::span<std::uint8_t> data = request.packet.payload();
  if (request.opcode().first) {
    const Outcome outcome = find_landing(request);
    if (outcome != Outcome::kDone || !live.landing) return outcome;
    live.message = {roce::Operation::kSend};
    data = data.subspan(live.landing->header_bytes);
  }
  if (land(request, live.message->received_bytes, data) != Outcome::kDone) return Outcome::kRefused;
  live.message->received_bytes += static_cast<std::uint32_t>(data.size());
  if (request.opcode().last) finish_landing(request, live.message->received_bytes);
  return Outcome::kDone;
}

Responder::Outcome Responder::datagram(Request& request) {
  Packet& packet = request.packet;
  if (packet.standard.qkey != request.qp.qkey) {
    ++qps_.port.counters.rx_unknown_qp;
    return Outcome::kRefused;
  }
  if (!request.live.landing) return take_entry(request);

  // RoCE v2 puts the IPv4 header in the second half of the room for a GRH. The packet's buffer has
  // room for that, since a datagram fills at most half of it.
  const std::vector<std::uint8_t> frame = encode_frame(packet);
  const std::span<std::uint8_t> whole(packet.buffer.data(), kGrhBytes + packet.payload_bytes);
  std::shift_right(whole.begin(), whole.end(), kGrhBytes);
  std::fill_n(whole.begin(), kGrhBytes - roce::kIpv4Bytes, 0);
  std::copy_n(frame.begin() + roce::kEthernetBytes, roce::kIpv4Bytes,
              whole.begin() + kGrhBytes - roce::kIpv4Bytes);
  if (land(request, 0, whole) != Outcome::kDone) return Outcome::kRefused;

  request.live.landing->cqe.flags |= hw::cqe_flag::kGrh;
  request.live.landing->cqe.source_qpn = packet.source_qpn;
  finish_landing(request, static_cast<std::uint32_t>(whole.size()));
  return Outcome::kDone;
}

Responder::Outcome Responder::land(Request& request, std::uint32_t offset,
                                   std::span<std::uint8_t> data) {
  Landing& landing = *request.live.landing;
  if (offset + data.size() >
      std::min<std::uint64_t>(landing.buffers.bytes(), hw::kMaxMessageBytes)) {
    landing.cqe.status = Status::kLocalLength;
    return refuse(request, roce::kInvalidRequestNak,
                  fmt::format("it is longer than the {} bytes of receive request {:#x}",
                              landing.buffers.bytes(), landing.cqe.wr_id));
  }
  if (!qps_.scatter(landing.buffers, offset, data, request.at)) {
    landing.cqe.status = Status::kLocalProtection;
    return refuse(request, roce::kOperationNak,
                  fmt::format("an lkey of receive request {:#x} does not cover its buffer in the "
                              "queue's protection domain, with local write",
                              landing.cqe.wr_id));
  }
  return Outcome::kDone;
}

void Responder::finish_landing(Request& request, std::uint32_t bytes) {
  Landing landing = *std::exchange(request.live.landing, std::nullopt);
  landing.cqe.bytes = bytes;
  if (request.opcode().immediate) {
    landing.cqe.flags |= hw::cqe_flag::kImmediate;
    landing.cqe.immediate = request.packet.standard.immediate;
  }
  qps_.complete(request.qpn(), landing.cq, landing.cqe, request.at,
                request.packet.standard.solicited);
}

void Responder::flush(const Qp& qp, std::uint32_t qpn, Time at) {
  Live& live = qps_.live(qpn);
  live.message.reset();
  if (auto landing = std::exchange(live.landing, std::nullopt)) {
    if (landing->cqe.status == Status::kSuccess) landing->cqe.status = Status::kFlushed;
    landing->cqe.flags &= ~hw::cqe_flag::kDataValid;
    qps_.complete(qpn, landing->cq, landing->cqe, at);
  }
  ReceiveQueue* const queue = qps_.tables.receive_queues.find(qp.receive_queue);
  if (queue == nullptr) return;
  if (queue->setup.shared != 0) return qps_.raise(formats::eqe::Type::kLastWqe, qpn, 0, at);
  qps_.tables.receive_queues.start_flushing(
      *queue, [this, qpn, cq = qp.receive_cq, epoch = live.epoch](Landing landing) {
        landing.cqe.status = Status::kFlushed;
        if (qps_.live_in(qpn, epoch) != nullptr) qps_.complete(qpn, cq, landing.cqe, now());
      });
}

}  // namespace hblsim::next
