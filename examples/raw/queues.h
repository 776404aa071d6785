// Ports and queue pairs, driven with raw WQEs and doorbells.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "examples/raw/card.h"

namespace hbl {

using abi::Write;

class QueuePair;

struct PortSize {
  std::uint32_t qps = 1;
  std::uint32_t wq_entries = 256;   // a power of two, from 16
  std::uint32_t cq_entries = 8192;  // a power of two, from 4
};

// A port that is set up, with one doorbell FIFO and one CQ for all its QPs.
class Port {
 public:
  Port(const Card& card, unsigned number, const PortSize& size = {});
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;

  const Card& card() const { return card_; }
  unsigned number() const { return number_; }

  // Passes new completions to their QPs.
  void poll();

 private:
  friend class QueuePair;

  const Card& card_;
  std::uint8_t number_;
  PortSize size_;
  Handle<ibv_cq> cq_;
  Handle<hbldv_usr_fifo> fifo_;
  abi::CompletionRing completions_;
  abi::DoorbellFifo doorbell_;
  std::map<std::uint32_t, QueuePair*> qps_;
};

// What a peer must know to connect. An internal port ignores the GID: its cable picks the peer.
struct Endpoint {
  std::uint32_t qpn;
  ibv_gid gid;
};

struct Path {
  std::uint32_t mtu = 8192;
  std::uint8_t timeout = 13;  // resend after 2^(timeout + 2) microseconds
  std::uint32_t local_key = 0;
  std::uint32_t remote_key = 0;
};

class QueuePair {
 public:
  explicit QueuePair(Port& port);
  ~QueuePair();
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;

  Port& port() const { return port_; }
  const Endpoint& endpoint() const { return endpoint_; }
  void connect(const Endpoint& peer, const Path& path = {});

  // Writes a WQE, which the NIC sees after ring(). If the WQ is full, this first rings and waits:
  // so one write in every wq_entries - 1 must ask for a local CQE.
  void post(const Write& write);
  void ring();
  bool full() const { return work_->full(); }

  // Counts of writes. A local CQE completes its own write and all before it.
  std::uint64_t posted() const { return work_->posted(); }
  std::uint64_t completed() const { return work_->retired(); }
  // Counts the peer's writes that asked for a remote CQE.
  std::uint64_t received() const { return received_; }
  std::uint32_t last_tag() const { return last_tag_; }

  void await_completed(std::uint64_t count);
  void await_received(std::uint64_t count);

  // Called from Port::poll(), after completed() has grown. May be empty.
  std::function<void()> on_completed;

  // Posts one write, and returns when the peer has acknowledged it.
  void write_and_wait(Write write);

 private:
  friend class Port;

  void modify(ibv_qp_attr attr, int mask, hbldv_qp_attr hardware);
  hbldv_query_qp_attr hardware() const;
  void take(const abi::Completion& completion);

  Port& port_;
  Handle<ibv_qp> qp_;
  Endpoint endpoint_{};
  std::optional<std::uint8_t> gid_index_;  // external ports only
  std::optional<abi::WorkRing> work_;
  std::uint64_t rung_ = 0;
  std::uint64_t received_ = 0;
  std::uint32_t last_tag_ = 0;
};

}  // namespace hbl
