#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string_view>

#include "sim/next/commits.h"
#include "sim/next/keys.h"
#include "sim/next/receive_queues.h"
#include "sim/port/context_cache.h"

namespace hblsim::next {

// The tables that all ports of a card share.
struct CardTables {
  explicit CardTables(nic::PortCore& first_port)
      : keys(first_port.card), cqs(first_port), receive_queues(first_port, cqs) {}

  Keys keys;
  Cqs cqs;
  ReceiveQueues receive_queues;
};

// A seam with nothing behind it but the rest of the caller's work: a place for a stall.
class Gate : public Seam<std::function<void(Time)>>, Callee<std::function<void(Time)>> {
 public:
  Gate() { bind(*this); }

 private:
  void accept(std::function<void(Time)> go_on, Time at) override { go_on(at); }
};

// One port's QPs, and what its requester and responder both do with them.
class QpTable : Callee<nic::Visit<Qp>> {
 public:
  QpTable(nic::PortCore& its_port, CardTables& its_tables);

  void visit(std::uint32_t qpn, Time at, std::function<void(Qp&, Time)> use) {
    context_seam.send({qpn, std::move(use)}, at);
  }
  // As visit(), unless the QP has been reset since `epoch`.
  void revisit(std::uint32_t qpn, std::uint64_t epoch, Time at, std::function<void(Qp&, Time)> use);
  Qp peek(std::uint32_t qpn) const { return contexts_.peek(qpn); }

  // Every QP that is not in reset has one.
  Live& live(std::uint32_t qpn) { return live_.at(qpn); }
  Live* live_in(std::uint32_t qpn, std::uint64_t epoch);
  const std::map<std::uint32_t, Live>& all_live() const { return live_; }
  void create(std::uint32_t qpn) { live_[qpn].epoch = ++epochs_; }
  void forget(std::uint32_t qpn) { live_.erase(qpn); }

  // Writes a CQE once the data before it is in memory.
  void complete(std::uint32_t qpn, std::uint32_t cq, hw::Cqe cqe, Time at, bool solicited = false);
  // Raises an event once the completions before it are written.
  void raise(formats::eqe::Type type, std::uint32_t qpn, std::uint32_t data, Time at);
  void explain(std::uint32_t qpn, std::string_view what) const;

  // Checks the keys of bytes [offset, offset + bytes) of `buffers`, moving `at` on. If all are
  // good, calls use(where, done, bytes) for each piece; `done` counts from `offset`.
  using Piece = std::function<void(VirtualAddress, std::uint32_t done, std::uint32_t bytes)>;
  bool each_piece(const Buffers& buffers, std::uint32_t offset, std::uint32_t bytes,
                  std::uint64_t rights, Time& at, const Piece& use);
  // Writes `data`, which must outlive the next commit, into `buffers`.
  bool scatter(const Buffers& buffers, std::uint32_t offset, std::span<std::uint8_t> data,
               Time& at);

  // From a visit: moves the QP to the error state and flushes it. Set by the port.
  std::function<void(Qp&, std::uint32_t qpn, Time)> enter_error;

  nic::PortCore& port;
  CardTables& tables;
  Commits commits;
  Seam<nic::Visit<Qp>> context_seam;
  Gate cq_gate;

 private:
  void accept(nic::Visit<Qp> request, Time at) override;

  // It costs HBM's time, but is out of the driver's reach: a context must agree with `live_`.
  SparseMemory evicted_;
  nic::ContextCache<Qp> contexts_;
  std::map<std::uint32_t, Live> live_;
  std::uint64_t epochs_ = 0;
};

}  // namespace hblsim::next
