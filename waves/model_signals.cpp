#include "waves/model_signals.h"

#include "sim/card.h"
#include "sim/gaudi/port.h"
#include "sim/next/port.h"
#include "sim/next/work.h"

namespace hblsim::rtl {
namespace {

using formats::get;

constexpr unsigned kNoPort = formats::regs::kPorts;

std::string binary(std::uint64_t value, unsigned width) {
  std::string bits(width, '0');
  for (unsigned bit = 0; bit < width; ++bit) bits[width - 1 - bit] = "01"[value >> bit & 1];
  return bits;
}

// Up to eight letters, for a viewer to show as ASCII.
std::uint64_t ascii(std::string_view word) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < 8; ++i) value = value << 8 | (i < word.size() ? word[i] : ' ');
  return value;
}

std::string_view kind_of(formats::roce::Operation operation, std::uint8_t syndrome) {
  using enum formats::roce::Operation;
  switch (operation) {
    case kSend:
      return "SEND";
    case kWrite:
      return "WRITE";
    case kRead:
      return "READ";
    case kReadResponse:
      return "RD_DATA";
    case kCompareSwap:
      return "CMPSWAP";
    case kFetchAdd:
      return "FETCHADD";
    default:
      return syndrome == kAckSyndrome ? "ACK" : "NAK";
  }
}

std::string_view kind_of(const PacketHeader& packet) {
  switch (packet.kind) {
    case PacketKind::kWrite:
      return "WRITE";
    case PacketKind::kAck:
    case PacketKind::kAtomicAck:
      return packet.syndrome == kAckSyndrome ? "ACK" : "NAK";
    case PacketKind::kFetchAdd:
      return "FETCHADD";
    case PacketKind::kStrideWrite:
      return "STRIDE";
    case PacketKind::kWriteRendezvous:
      return "WR_RDV";
    case PacketKind::kReadRendezvous:
      return "RD_RDV";
    case PacketKind::kCnp:
      return "CNP";
    case PacketKind::kStandard:
      return kind_of(packet.standard.opcode.operation, packet.syndrome);
    case PacketKind::kPause:
      return "PAUSE";
  }
  return "?";
}

// Makes `callback` call `observer` afterwards, with the same arguments.
template <class... Args, class Observer>
void follow(std::function<void(Args...)>& callback, Observer observer) {
  callback = [inner = std::move(callback), observer](auto&&... args) {
    inner(args...);
    observer(args...);
  };
}

}  // namespace

void ModelSignals::show(PortId where, std::string_view block, std::string_view pulse, Time at,
                        std::initializer_list<Value> values) {
  if (!waves_.covers(at) || !waves_.wants(where.card, block)) return;
  WaveFile& file = waves_.file();
  std::vector<WaveFile::Signal>& signals = signals_[{where.card, where.port, block, pulse}];
  if (signals.empty()) {
    const auto declare = [&](const std::string& name, unsigned width) {
      signals.push_back(file.declare(name, width));
      file.change(signals.back(), waves_.start(), binary(0, width));
    };
    const auto port = where.port == kNoPort ? std::nullopt : std::optional(where.port);
    waves_.enter_block(where.card, port, block);
    declare(std::string(pulse), 1);
    for (const Value& each : values) declare(fmt::format("{}_{}", pulse, each.name), each.width);
    waves_.leave_block(port);
  }
  auto signal = signals.begin();
  file.change(*signal, at, "1");
  file.change(*signal, at + params_.cycles(1) / 2, "0");
  for (const Value& each : values) file.change(*++signal, at, binary(each.value, each.width));
}

void ModelSignals::show(PortId where, std::string_view block, std::string_view pulse, Time at,
                        const PacketHeader& packet) {
  waves_.note_activity(at);
  show(where, block, pulse, at,
       {{"kind", 64, ascii(kind_of(packet))},
        {"qpn", 24, packet.destination_qpn},
        {"psn", 24, packet.psn},
        {"bytes", 16, packet.payload_bytes}});
}

void ModelSignals::tap(Card& card) {
  for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
    tap_common(card.core(port).services);
    if (on_next()) {
      tap_rings(dynamic_cast<next::Port&>(card.core(port)).qps);
    } else {
      gaudi::QpTable& qps = dynamic_cast<gaudi::Port&>(card.core(port)).qps;
      tap_rings(qps);
      tap_patcher(qps);
    }
  }
}

void ModelSignals::show_requester(PortId where, std::uint32_t qpn, const auto& qp, Time at,
                                  Value pi, Value retries, Value error) {
  show(where, "qp_context", "requester", at,
       {{"qpn", 24, qpn},
        pi,
        {"execution_index", 22, qp.execution_index},
        {"ci", 22, qp.ci},
        {"next_psn", 24, qp.next_psn},
        {"oldest_unacked_psn", 24, qp.oldest_unacked_psn},
        retries,
        error});
}

void ModelSignals::tap_contexts(gaudi::QpTable& qps) {
  const PortId id = qps.port.id;
  qps.seams.requester_context.tap([this, id](gaudi::RequesterRequest& request, Time at) {
    const std::uint32_t qpn = std::visit([](const auto& each) { return each.qpn; }, request);
    show(id, "qp_context", "requester_req", at, {{"qpn", 24, qpn}});
    const auto visited = [this, id, qpn](const RequesterContext& qp, Time when) {
      show_requester(id, qpn, qp, when, {"pi", 22, qp.local_pi},
                     {"timeout_retries", 8, qp.timeout_retries}, {"error", 1, qp.error});
    };
    if (auto* plain = std::get_if<nic::Visit<RequesterContext>>(&request)) {
      return follow(plain->visit, visited);
    }
    follow(std::get<gaudi::DoorbellVisit>(request).visit,
           [visited](const RequesterContext& qp, QpError, Time when) { visited(qp, when); });
  });
  qps.seams.responder_context.tap([this, id](nic::Visit<ResponderContext>& request, Time at) {
    show(id, "qp_context", "responder_req", at, {{"qpn", 24, request.qpn}});
    follow(request.visit, [this, id, qpn = request.qpn](const ResponderContext& qp, Time when) {
      show(id, "qp_context", "responder", when,
           {{"qpn", 24, qpn},
            {"expected_psn", 24, qp.expected_psn},
            {"state", 2, static_cast<unsigned>(qp.state)}});
    });
  });
}

void ModelSignals::tap_patcher(gaudi::QpTable& qps) {
  qps.seams.patcher.tap([this, id = qps.port.id](gaudi::PatcherRequest& request, Time at) {
    using namespace formats::patcher;
    const Message& message = request.message;
    show(id, "patcher", "req", at,
         {{"command", 4, get(message, kCommand)},
          {"qp", 24, get(message, kQp)},
          {"opcode", 5, get(message, kOpcode)},
          {"ports", 24, get(message, kPorts)},
          {"base", 64, get(message, kLocalBase)},
          {"port_size", 24, get(message, kPortSize)},
          {"macro_ports", 2, request.macro_ports}});
    follow(request.done, [this, id](Time when) {
      show(id, "patcher", "done", when, std::initializer_list<Value>{});
    });
  });
}

// One context serves both directions, so each visit shows both halves.
void ModelSignals::tap_contexts(next::QpTable& qps) {
  qps.seams.qp_context.tap([this, id = qps.port.id](nic::Visit<next::Qp>& request, Time at) {
    show(id, "qp_context", "requester_req", at, {{"qpn", 24, request.qpn}});
    show(id, "qp_context", "responder_req", at, {{"qpn", 24, request.qpn}});
    follow(request.visit, [this, id, qpn = request.qpn](const next::Qp& qp, Time when) {
      show_requester(id, qpn, qp, when, {"pi", 22, qp.pi}, {"timeout_retries", 8, qp.retries},
                     {"error", 1, qp.flushes_sends()});
      show(id, "qp_context", "responder", when,
           {{"qpn", 24, qpn},
            {"expected_psn", 24, qp.expected_psn},
            {"state", 3, static_cast<unsigned>(qp.state)}});
    });
  });
}

template <class QpTable>
void ModelSignals::tap_rings(QpTable& qps) {
  const PortId id = qps.port.id;
  const unsigned cq_bits = on_next() ? 24 : 5;
  tap_contexts(qps);
  qps.seams.wqe_fetch.tap([this, id](auto& request, Time at) {
    this->show(id, "wqe_fetch", "req", at,
               {{"qpn", 24, request.qpn},
                {"index", 22, request.index},
                {"available", 23, request.available}});
    follow(request.done, [this, id](const auto& entries, Time when) {
      this->show(id, "wqe_fetch", "rsp", when, {{"entries", 9, entries.size()}});
    });
  });
  qps.seams.tx.tap([this, id](const auto& turn, Time at) {
    this->show(id, "tx", "turn", at, {{"qpn", 24, turn.qpn}, {"entries", 9, turn.entries.size()}});
  });
  qps.seams.cq_writer.tap([this, id, cq_bits](auto& any, Time at) {
    if (const auto* consumed = std::get_if<CqConsumed>(&any)) {
      this->show(id, "cq_writer", "consumed", at,
                 {{"cq", 5, consumed->cq}, {"ci", 32, consumed->ci}});
    } else if (auto* append = std::get_if<nic::BasicCqAppend<typename QpTable::Rings>>(&any)) {
      this->show(id, "cq_writer", "req", at,
                 {{"cq", cq_bits, append->cq},
                  {"qpn", 24, append->completion.qpn},
                  {"wqe_index", 32, append->completion.wqe_index}});
      follow(append->done, [this, id](bool taken, std::uint32_t pi, Time when) {
        this->show(id, "cq_writer", "rsp", when, {{"taken", 1, taken}, {"pi", 32, pi}});
      });
    }
  });
}

void ModelSignals::tap_common(nic::PortServices& port) {
  const PortId id = port.id;
  port.seams.mmu.tap([this, id, &port](MmuRequest& any, Time at) {
    if (const auto* range = std::get_if<formats::regs::Invalidate>(&any)) {
      if (port.counters.tlb_misses == 0) return;  // they go to idle ports too
      return show(id, "mmu", "invalidate", at,
                  {{"asid", 10, range->asid},
                   {"address", 64, range->address},
                   {"bytes", 64, range->bytes}});
    }
    auto& request = std::get<TranslateRequest>(any);
    show(id, "mmu", "req", at,
         {{"asid", 10, request.asid},
          {"address", 64, request.address},
          {"write", 1, request.write}});
    follow(request.done, [this, id](Translation result, Time when) {
      show(id, "mmu", "rsp", when,
           {{"fault", 1, result.bytes == 0}, {"address", 64, result.bus_address}});
    });
  });
  port.seams.scheduler.tap([this, id](const nic::Runnable& qp, Time at) {
    show(id, "scheduler", "wake", at, {{"qpn", 24, qp.qpn}, {"priority", 2, qp.priority}});
  });
  port.seams.rx.tap(
      [this, id](const PacketPtr& packet, Time at) { show(id, "rx", "packet", at, *packet); });
  port.seams.event_queue.tap([this, id](const nic::Event& event, Time at) {
    show(id, "event_queue", "event", at,
         {{"type", 4, static_cast<unsigned>(event.type)},
          {"subject", 32, event.subject},
          {"data", 32, event.data}});
  });
}

// The CQs of `next` belong to the card, so their consumer indices pass no port's seam.
void ModelSignals::register_write(unsigned card, std::uint64_t address, Raw data, Time delay) {
  namespace doorbell = next::hw::doorbell;
  if (!on_next() || !next::is_doorbell(address) || data.size() != 8) return;
  if (get<doorbell::Kind>(data, doorbell::kKind) < doorbell::Kind::kConsumed) return;
  show({card, kNoPort}, "cq_writer", "consumed", now() + delay + params_.pcie.latency,
       {{"cq", 24, get(data, doorbell::kNumber)}, {"ci", 22, get(data, doorbell::kIndex)}});
}

void ModelSignals::doorbell(PortId where, unsigned fifo, Raw message, Time at) {
  waves_.note_doorbell(at);
  if (on_next()) {
    namespace doorbell = next::hw::doorbell;
    const bool send = get<doorbell::Kind>(message, doorbell::kKind) == doorbell::Kind::kSend;
    return show(where, "doorbell_fifo", send ? "doorbell" : "receive", at,
                {{"fifo", 16, fifo},
                 {send ? "qpn" : "queue", 24, get(message, doorbell::kNumber)},
                 {"pi", 22, get(message, doorbell::kIndex)}});
  }
  if (message.size() != formats::doorbell::kBytes) {
    return show(where, "doorbell_fifo", "congestion", at,
                {{"fifo", 5, fifo},
                 {"qpn", 24, get(message, formats::cc_message::kQpn)},
                 {"window", 24, get(message, formats::cc_message::kWindow)}});
  }
  show(where, "doorbell_fifo", "doorbell", at,
       {{"fifo", 5, fifo},
        {"qpn", 24, get(message, formats::doorbell::kQpn)},
        {"pi", 22, get(message, formats::doorbell::kPi)}});
}

void ModelSignals::descriptor(PortId where, unsigned fifo, Raw message, Time at) {
  waves_.note_doorbell(at);
  show(where, "doorbell_fifo", "descriptor", at,
       {{"fifo", 5, fifo}, {"command", 4, get(message, formats::patcher::kCommand)}});
}

void ModelSignals::wqe(PortId where, std::uint32_t qpn, std::uint32_t index, Raw swqe, Time at) {
  std::uint64_t opcode = get(swqe, formats::swqe::kOpcode);
  std::uint64_t bytes = get(swqe, formats::swqe::kSize);
  if (on_next()) {
    const auto entry = next::Rings::decode_send(swqe, {}, index).wqe;
    opcode = static_cast<unsigned>(entry.opcode);
    bytes = next::request_bytes(entry);
  }
  show(where, "tx", "wqe", at,
       {{"qpn", 24, qpn}, {"index", 22, index}, {"opcode", 5, opcode}, {"bytes", 32, bytes}});
}

void ModelSignals::dma(unsigned card, bool write, std::uint64_t bus_address, Raw data, Time at) {
  show({card, kNoPort}, "pcie", write ? "write" : "read", at,
       {{"address", 64, bus_address}, {"bytes", 32, data.size()}});
}

void ModelSignals::sent(PortId where, const Packet& packet, Time at) {
  show(where, "mac", "sent", at, packet);
}

void ModelSignals::received(PortId where, const Packet& packet, Time at) {
  show(where, "mac", "received", at, packet);
}

void ModelSignals::retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) {
  waves_.note_activity(at);
  show(where, "retire", "retired", at, {{"qpn", 24, qpn}, {"index", 22, index}});
}

void ModelSignals::cqe(PortId /*where*/, unsigned /*cq*/, Raw /*entry*/, Time at) {
  waves_.note_activity(at);
}

void ModelSignals::event(PortId /*where*/, Raw /*entry*/, Time at) { waves_.note_activity(at); }

}  // namespace hblsim::rtl
