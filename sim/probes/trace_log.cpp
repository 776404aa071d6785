#include "sim/probes/trace_log.h"

#include <string>

#include "formats/queues.h"

namespace hblsim {
namespace {

using formats::get;
using Raw = Probe::Raw;

const Wording& wording_of(Chip chip) {
  if (chip == Chip::kNext) return kNextWording;
  return chip == Chip::kGaudi2 ? kGaudi2Wording : kGaudi3Wording;
}

std::string describe_event(Raw entry) {
  namespace eqe = formats::eqe;
  const std::uint64_t subject = get(entry, eqe::kSubject);
  const std::uint64_t data = get(entry, eqe::kData);
  switch (get<eqe::Type>(entry, eqe::kType)) {
    case eqe::Type::kCqError:
      return fmt::format("cq {} full pi={}", subject, data);
    case eqe::Type::kQpError:
      return fmt::format("qp {} error syndrome={:#x}", subject, data);
    case eqe::Type::kLinkChange:
      return data != 0 ? "link up" : "link down";
    case eqe::Type::kFifoOverrun:
      return fmt::format("fifo {} overrun", subject);
    case eqe::Type::kCcqEntry:
      return fmt::format("congestion queue {} has an entry", subject);
    case eqe::Type::kCompletion:
      return fmt::format("cq {} has a completion", subject);
    case eqe::Type::kReceiveQueueLimit:
      return fmt::format("receive queue {} is below its limit", subject);
    case eqe::Type::kLastWqe:
      return fmt::format("qp {} has taken its last receive entry", subject);
    case eqe::Type::kSendQueueDrained:
      return fmt::format("qp {} has drained", subject);
  }
  return fmt::format("type={} subject={:#x} data={:#x}", get(entry, eqe::kType), subject, data);
}

}  // namespace

TraceLog::TraceLog(const ChipFacts& chip, Log& log) : wording_(wording_of(chip.chip)), log_(log) {}

std::string TraceLog::describe_frame(const Packet& packet) const {
  if (packet.kind != PacketKind::kPause) return wording_.packet(packet);
  std::string text = packet.pause_on ? "pause" : "resume";
  for (unsigned i = 0; i < kClasses && packet.pause_classes != kAllClasses; ++i) {
    if ((packet.pause_classes >> i & 1) != 0) text += fmt::format(" class={}", i);
  }
  return text;
}

bool TraceLog::wanted() const {
  bool any = false;
  for (const Topic topic :
       {Topic::kDoorbell, Topic::kWqe, Topic::kPacket, Topic::kDma, Topic::kCqe, Topic::kEvent}) {
    any |= log_.enabled(topic);
  }
  return any;
}

template <class Describe>
void TraceLog::show(Topic topic, PortId where, Time at, const Describe& describe) {
  if (!log_.enabled(topic)) return;
  log_.print_at(at, topic, fmt::format("{}: {}", to_string(where), describe()));
}

void TraceLog::doorbell(PortId where, unsigned fifo, Raw message, Time at) {
  show(Topic::kDoorbell, where, at, [&] { return wording_.doorbell(fifo, message); });
}

void TraceLog::descriptor(PortId where, unsigned fifo, Raw message, Time at) {
  show(Topic::kDoorbell, where, at,
       [&] { return fmt::format("fifo {} {}", fifo, describe_descriptor(message)); });
}

void TraceLog::wqe(PortId where, std::uint32_t qpn, std::uint32_t index, Raw swqe, Time at) {
  show(Topic::kWqe, where, at,
       [&] { return fmt::format("qp={} index={} {}", qpn, index, wording_.wqe(swqe)); });
}

void TraceLog::retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) {
  show(Topic::kWqe, where, at, [&] { return fmt::format("qp={} index={} retired", qpn, index); });
}

void TraceLog::dma(unsigned card, bool write, std::uint64_t bus_address, Raw data, Time at) {
  if (!log_.enabled(Topic::kDma)) return;
  log_.print_at(at, Topic::kDma,
                fmt::format("hbl_{}: {} bus_address={:#x} bytes={}", card, write ? "write" : "read",
                            bus_address, data.size()));
}

void TraceLog::sent(PortId where, const Packet& packet, Time at) {
  show(Topic::kPacket, where, at, [&] { return "sent " + describe_frame(packet); });
}

void TraceLog::received(PortId where, const Packet& packet, Time at) {
  show(Topic::kPacket, where, at, [&] { return "received " + describe_frame(packet); });
}

void TraceLog::cqe(PortId where, unsigned cq, Raw entry, Time at) {
  show(Topic::kCqe, where, at, [&] { return wording_.cqe(cq, entry); });
}

void TraceLog::event(PortId where, Raw entry, Time at) {
  show(Topic::kEvent, where, at, [&] { return describe_event(entry); });
}

}  // namespace hblsim
