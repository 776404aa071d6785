#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "sim/port/scheduler.h"
#include "sim/port/tx_buffer.h"

namespace hblsim::nic {

// The transmitter. It asks for each turn's entries, and steps through them, one turn at a time and
// one visit to the QP's context for each packet. A chip's sender makes the packets, and its
// `QpTable` says whether a QP can send.
template <class QpTable>
class Tx : public Callee<BasicTurn<typename QpTable::Rings>> {
 public:
  using Rings = typename QpTable::Rings;
  using Context = typename QpTable::Context;

  Tx(QpTable& qps, Mac& mac) : buffer(qps.port, mac), qps_(qps), port_(qps.port) {
    qps.seams.tx.bind(*this);
    port_.meter("tx_builder", builder_);
  }

  void accept(BasicTurn<Rings> turn, Time at) override {
    turns_.push({std::move(turn), at});
    issue();
  }

  // Goes on, if there is room in the buffer.
  void issue() {
    if (std::exchange(issuing_, true)) return;
    while (!visiting_ && !turns_.empty() && buffer.has_room()) {
      const Time at = std::max({now(), turns_.front().ready, builder_.free_at()});
      if (at > now() + port_.params.cycles(kRunAheadCycles)) {
        resume_.schedule_by(at);
        break;
      }
      visiting_ = true;
      qps_.visit(turns_.front().qpn, at, [this](Context& qp, Time when) {
        serve_turn(qp, when);
        visiting_ = false;
        issue();
      });
    }
    issuing_ = false;
  }

  TxBuffer buffer;

 protected:
  struct Turn : BasicTurn<Rings> {
    const typename Rings::SendWork& entry() const { return this->entries[next_entry]; }

    Time ready;
    std::size_t next_entry = 0;
    std::uint32_t packets = 0;
  };

  // Takes the next step through the turn's entry, which is usually one packet.
  virtual void step(Context& qp, Turn& turn, Time at) = 0;

  // A rollback or an error since the fetch ends a turn too: its entries are no longer next.
  bool goes_on(const Context& qp, const Turn& turn) const {
    return turn.next_entry < turn.entries.size() && turn.packets < std::max(qp.burst, 1U) &&
           QpTable::is_next(qp, turn.entry()) && qps_.can_send(qp, turn.qpn);
  }

  // A QP that has the port to itself goes straight on to its next burst.
  void count_packet(const Context& qp, Turn& turn, bool last_of_entry) {
    if (++turn.packets >= qp.burst && qp.pacing_cycles == 0 && scheduler_.uncontended()) {
      turn.packets = 0;
    }
    if (last_of_entry) ++turn.next_entry;
  }

  QpTable& qps_;
  PortServices& port_;

 private:
  // How far it may run ahead of the clock. Further, and its bookings of the context cache would
  // delay other engines' accesses that really come first.
  static constexpr unsigned kRunAheadCycles = 32;

  void begin_turn(Context& qp, std::uint32_t qpn, Time at) {
    auto request = qps_.next_fetch(qp, qpn, at);
    if (!request) return end_turn(qp, qpn, at);
    request->done = [this, qpn, at](std::vector<typename Rings::SendWork> entries, Time when) {
      qps_.seams.tx.send({qpn, std::move(entries), at}, when);
    };
    qps_.seams.wqe_fetch.send(*std::move(request), at);
  }

  void serve_turn(Context& qp, Time at) {
    at = builder_.use(at, port_.params.cycles(port_.params.tx.packet_cycles));
    Turn& turn = turns_.front();
    if (goes_on(qp, turn)) step(qp, turn, at);
    if (goes_on(qp, turn)) return;
    if (qp.pacing_cycles != 0 && turn.packets != 0) {
      scheduler_.hold(turn.qpn, turn.began + port_.params.cycles(qp.pacing_cycles));
    }
    end_turn(qp, turns_.pop().qpn, at);
  }

  void end_turn(Context& qp, std::uint32_t qpn, Time at) {
    qp.in_work = false;
    qps_.wake(qp, qpn, at);
    scheduler_.end_turn();
  }

  Scheduler scheduler_{
      port_, [this](std::uint32_t qpn, Time at) {
        qps_.visit(qpn, at, [this, qpn](Context& qp, Time when) { begin_turn(qp, qpn, when); });
      }};
  Fifo<Turn> turns_;
  bool issuing_ = false;
  bool visiting_ = false;
  Resource builder_;
  TimedEvent resume_{[this] { issue(); }};
};

}  // namespace hblsim::nic
