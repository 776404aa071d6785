#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>

#include "sim/next/keys.h"
#include "sim/next/receive_queues.h"
#include "sim/port/qp_context.h"
#include "sim/port/reorder_buffer.h"
#include "sim/port/scheduler.h"

namespace hblsim::next {

// The tables that all ports of a card share.
struct CardTables {
  explicit CardTables(nic::PortServices& first_port)
      : keys(first_port.card), cqs(first_port), receive_queues(first_port) {}

  Keys keys;
  Cqs cqs;
  ReceiveQueues receive_queues;
  std::deque<std::uint32_t> established;  // QPs that the driver has still to hear of
};

struct Seams : nic::RingSeams<Rings> {
  Seam<nic::Visit<Qp>> qp_context;
};

// Where a run of a work request's bytes lies.
struct Pieces {
  struct Piece {
    VirtualAddress where;
    std::uint32_t done;  // the bytes of the run before it
    std::uint32_t bytes;
  };

  const Piece* begin() const { return all.data(); }
  const Piece* end() const { return all.data() + count; }

  unsigned count = 0;
  std::array<Piece, hw::kMaxSges> all;
};

// One port's QPs, and what its requester and responder both do with them.
class QpTable {
 public:
  using Rings = next::Rings;
  using Context = Qp;

  QpTable(nic::PortServices& its_port, CardTables& its_tables)
      : port(its_port), tables(its_tables) {
    seams.qp_context.bind(contexts_);
    seams.qp_context.allow_bypass(port.params.fast_paths);
  }

  // Calls use(qp, time).
  template <class Use>
  void visit(std::uint32_t qpn, Time at, Use use) {
    contexts_.visit(seams.qp_context, qpn, at, std::move(use));
  }
  // Makes all the visits that are waiting now, early.
  void flush_visits() {
    seams.qp_context.flush();
    contexts_.flush();
  }
  Qp peek(std::uint32_t qpn) const { return contexts_.peek(qpn); }

  // Every QP that is not in reset has these.
  Progress& progress(std::uint32_t qpn) const { return *progress_.at(qpn); }
  Lifetime lifetime(std::uint32_t qpn) const { return progress_.at(qpn); }
  const auto& all_progress() const { return progress_; }
  void create(std::uint32_t qpn) { progress_[qpn] = std::make_shared<Progress>(Progress{qpn}); }
  void forget(std::uint32_t qpn) { progress_.erase(qpn); }

  Rings::Queue queue_of(const Qp& qp, std::uint32_t qpn) const {
    return {{qp.send_entries, hw::kIndexMask + 1, qp.send_entries}, qp.send_address, lifetime(qpn)};
  }
  // In words, for a QP with unfinished sends.
  std::string_view waits_for(const Qp& qp, std::uint32_t qpn) const;
  // Whether it has entries to send, or to flush.
  bool can_send(const Qp& qp, std::uint32_t qpn) const;
  static bool is_next(const Qp& qp, const Rings::SendWork& work) {
    return work.index == qp.execution_index && !work.lifetime.expired();
  }
  // What the QP's turn should read; nothing if it cannot send.
  std::optional<nic::BasicFetchRequest<Rings>> next_fetch(const Qp& qp, std::uint32_t qpn, Time at);
  void wake(Qp& qp, std::uint32_t qpn, Time at) { nic::wake(*this, qp, qpn, at); }

  // Runs `action` once all the memory accesses tracked so far have ended.
  void commit(Time at, std::function<void()>&& action) {
    commits_.close(commits_.open(std::move(action)), at);
  }
  // The callback for an access that later commits wait for.
  Done track() {
    return [this, id = commits_.open()](Time at) { commits_.close(id, at); };
  }
  // Writes a CQE once the data before it is in memory.
  void complete(std::uint32_t qpn, std::uint32_t cq, hw::Cqe cqe, Time at, bool solicited = false);
  // Raises an event once the completions before it are written.
  void raise(formats::eqe::Type type, std::uint32_t qpn, std::uint32_t data, Time at);
  // From a visit: raises IBV_EVENT_QP_FATAL, and moves the QP to the error state.
  void fail(Qp& qp, std::uint32_t qpn, std::string_view why, Time at);
  // Calls a function of the probes once the data so far is in memory, adding the time.
  template <auto kWhat>
  void tell_in_order(Time at, auto... args) {
    commit(at, [this, args...] { port.tell(kWhat, args..., now()); });
  }

  // Checks the keys of bytes [offset, offset + bytes) of `buffers`, moving `at` on. Gives nothing
  // unless all are good.
  std::optional<Pieces> find_pieces(const Buffers& buffers, std::uint32_t offset,
                                    std::uint32_t bytes, std::uint64_t rights, Time& at);
  // Writes `data`, which must outlive the next commit, into `buffers`.
  bool scatter(const Buffers& buffers, std::uint32_t offset, std::span<std::uint8_t> data, Time& at,
               AccessTrace& trace);

  // From a visit: moves the QP to the error state and flushes it. Set by the port.
  std::function<void(Qp&, std::uint32_t qpn, Time)> enter_error;

  nic::PortServices& port;
  CardTables& tables;
  Rings rings;
  Seams seams;
  nic::CqWriter<Rings> cq_writer{port, seams.cq_writer, rings, tables.cqs.rings};

 private:
  static constexpr std::uint64_t kTableAddress = 0;

  void fail_for_overrun(const Lifetime& owner);

  // It costs HBM's time, but is out of the driver's reach: a context must agree with `progress_`.
  SparseMemory evicted_;
  nic::ContextCache<Qp> contexts_{port, "qp_context", evicted_, kTableAddress};
  std::map<std::uint32_t, std::shared_ptr<Progress>> progress_;
  nic::ReorderBuffer<std::function<void()>> commits_{[](const auto& action) {
    if (action) action();
  }};
  // A commit may run within a visit, which must not begin another.
  TimedQueue<Lifetime> overruns_{[this](const Lifetime& owner) { fail_for_overrun(owner); }};
};

}  // namespace hblsim::next
