// A Gaudi's ports and queue pairs, driven with raw WQEs and doorbells.
#pragma once

#include "hbl_perf/lib/raw/card.h"
#include "hbl_perf/lib/raw/congestion.h"

namespace hbl {

class QueuePair;

// A port that is set up, with one doorbell FIFO and one CQ for all its QPs.
class Port : public transport::Port {
 public:
  Port(const Card& card, unsigned number, const PortSize& size = {});

  const Card& card() const { return card_; }

  std::unique_ptr<transport::QueuePair> make_qp() override;
  void poll() override;

 private:
  friend class QueuePair;

  const Card& card_;
  Handle<ibv_cq> cq_;
  Handle<hbldv_usr_fifo> fifo_;
  abi::CompletionRing completions_;
  abi::DoorbellFifo doorbell_;
  std::optional<CongestionControl> congestion_;  // from the first QP that has a law
};

class QueuePair : public transport::QueuePair {
 public:
  explicit QueuePair(Port& port);
  ~QueuePair() override;

  Port& port() const { return port_; }

 private:
  friend class Port;

  std::uint32_t start(const Endpoint& peer, const Path& path) override;
  void push(const Write& write, transport::Keys keys) override;
  void ring_doorbell() override;

  std::uint8_t port_number() const { return static_cast<std::uint8_t>(port_.number()); }
  void modify(ibv_qp_attr attr, int mask, hbldv_qp_attr hardware);
  hbldv_query_qp_attr hardware() const;
  void take(const abi::Completion& completion);

  Port& port_;
  Handle<ibv_qp> qp_;
  std::optional<std::uint8_t> gid_index_;  // external ports only
  std::optional<abi::WorkRing> work_;
};

}  // namespace hbl
