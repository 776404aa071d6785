#include "sim/next/qp_table.h"

#include <array>
#include <utility>

namespace hblsim::next {
namespace {

constexpr std::uint64_t kTableAddress = 0;

}  // namespace

QpTable::QpTable(nic::PortCore& its_port, CardTables& its_tables)
    : port(its_port), tables(its_tables), contexts_(port, evicted_, kTableAddress) {
  context_seam.bind(*this);
  port.meter("qp_context", contexts_.pipeline());
}

void QpTable::accept(nic::Visit<Qp> request, Time at) {
  Qp& qp = contexts_.access(request.qpn, at);
  request.visit(qp, at);
}

void QpTable::revisit(std::uint32_t qpn, std::uint64_t epoch, Time at,
                      std::function<void(Qp&, Time)> use) {
  visit(qpn, at, [this, qpn, epoch, use = std::move(use)](Qp& qp, Time when) {
    if (live_in(qpn, epoch) != nullptr) use(qp, when);
  });
}

Live* QpTable::live_in(std::uint32_t qpn, std::uint64_t epoch) {
  const auto found = live_.find(qpn);
  return found != live_.end() && found->second.epoch == epoch ? &found->second : nullptr;
}

void QpTable::complete(std::uint32_t qpn, std::uint32_t cq, hw::Cqe cqe, Time at, bool solicited) {
  cqe.qpn = qpn;
  commits.then(at, [this, cq, cqe, solicited, epoch = live(qpn).epoch] {
    cq_gate.send(
        [this, cq, cqe, solicited, epoch](Time when) {
          // A shared queue's entry must go back to software even if the QP that took it is gone.
          const ReceiveQueue* queue = tables.receive_queues.find(cqe.receive_queue);
          if (live_in(cqe.qpn, epoch) == nullptr && (queue == nullptr || queue->setup.shared == 0))
            return;
          tables.cqs.append(port, cq, cqe, solicited, when);
        },
        now());
  });
}

void QpTable::raise(formats::eqe::Type type, std::uint32_t qpn, std::uint32_t data, Time at) {
  commits.then(at, [this, event = nic::Event{type, qpn, data}] {
    cq_gate.send([this, event](Time when) { port.seams.event_queue.send(event, when); }, now());
  });
}

void QpTable::explain(std::uint32_t qpn, std::string_view what) const {
  ++port.counters.qp_errors;
  port.card.log.print(Topic::kRefusal, "{} qp {}: {}", port.name(), qpn, what);
}

bool QpTable::each_piece(const Buffers& buffers, std::uint32_t offset, std::uint32_t bytes,
                         std::uint64_t rights, Time& at, const Piece& use) {
  struct Found {
    VirtualAddress where;
    std::uint32_t bytes;
  };
  std::array<Found, hw::kMaxSges> pieces{};
  unsigned count = 0;
  for (unsigned i = 0; i < buffers.count && bytes != 0; ++i) {
    const hw::Sge& sge = buffers.sges[i];
    if (offset >= sge.bytes) {
      offset -= sge.bytes;
      continue;
    }
    const std::uint32_t taken = std::min(bytes, sge.bytes - offset);
    const auto where = tables.keys.check(
        {sge.key, buffers.asid, sge.address + offset, taken, rights}, at, port.counters);
    if (!where) return false;
    pieces[count++] = {*where, taken};
    bytes -= taken;
    offset = 0;
  }
  for (std::uint32_t i = 0, done = 0; use && i < count; done += pieces[i++].bytes) {
    use(pieces[i].where, done, pieces[i].bytes);
  }
  return true;
}

bool QpTable::scatter(const Buffers& buffers, std::uint32_t offset, std::span<std::uint8_t> data,
                      Time& at) {
  return each_piece(buffers, offset, static_cast<std::uint32_t>(data.size()),
                    hw::regs::access::kLocalWrite, at,
                    [&](VirtualAddress where, std::uint32_t done, std::uint32_t bytes) {
                      port.dma.write(where, data.subspan(done, bytes), at, commits.track());
                    });
}

}  // namespace hblsim::next
