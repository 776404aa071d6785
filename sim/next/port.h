#pragma once

#include <cstdint>

#include "sim/next/responder.h"
#include "sim/next/sender.h"
#include "sim/port/port.h"

namespace hblsim::next {

// A port of `next`: the common MAC, MMU, scheduler, timers and transmit buffer, with standard verbs
// between them.
class Port : public nic::Port, Callee<PacketPtr> {
 public:
  // The first port of a card makes the `tables` that the others share.
  Port(PortId id, const nic::CardServices& card, std::unique_ptr<CardTables>& tables);

  void configure(const hw::regs::QpSetup& setup);
  hw::regs::QpStatus status(std::uint32_t qpn) const;
  void doorbell(unsigned user, std::uint32_t qpn, std::uint32_t pi);

  void describe_waits(std::vector<std::string>& lines) const override;

 private:
  bool stall_own(std::string_view engine, const std::function<Time()>& hold) override;

  void apply(Qp& qp, const hw::regs::QpSetup& setup, Time at);
  void enter_error(Qp& qp, std::uint32_t qpn, Time at);

  // Packets are judged one at a time, and their data is written in the background.
  void accept(PacketPtr packet, Time at) override;
  void judge_next(Time at);

  QpTable qps_;
  nic::TxBuffer buffer_;
  Requester requester_;
  Sender sender_;
  Replies replies_;
  Responder responder_;
  Gate doorbell_gate_;
  Resource doorbells_;
  bool replies_first_ = false;

  Resource parser_;
  Resource datapath_;
  Fifo<PacketPtr> unjudged_;
  Fifo<PacketPtr> uncommitted_;
  bool judging_ = false;
};

}  // namespace hblsim::next
