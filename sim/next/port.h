#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "sim/next/responder.h"
#include "sim/next/sender.h"
#include "sim/port/port.h"
#include "sim/port/wqe_fetch.h"

namespace hblsim::next {

// A port of `next`: its engines, joined, with standard verbs between them.
class Port : public nic::Port, Callee<nic::FifoEntry>, Callee<PacketPtr> {
 public:
  // The first port of a card makes the `tables` that the others share.
  Port(PortId id, const nic::CardServices& card, std::optional<CardTables>& tables);

  void configure(const hw::regs::QpSetup& setup);
  void configure(const hw::regs::MulticastSetup& setup);
  hw::regs::QpStatus status(std::uint32_t qpn) const;

  void describe_waits(std::vector<std::string>& lines) const override;
  bool stall(std::string_view engine, const Hold& hold) override {
    return nic::Port::stall(engine, hold, qps.seams, qps.seams.qp_context);
  }

  QpTable qps;

 private:
  void apply(Qp& qp, const hw::regs::QpSetup& setup, Time at);
  void enter_error(Qp& qp, std::uint32_t qpn, Time at);

  void accept(nic::FifoEntry doorbell, Time at) override;
  // False if the QP does not take the doorbell.
  bool check_doorbell(Qp& qp, std::uint32_t qpn, unsigned user, std::uint32_t pi, Time at);

  // Packets are checked one at a time, and their data is written in the background.
  void accept(PacketPtr packet, Time at) override;
  void check_next(Time at);

  nic::WqeFetch<Rings> wqe_fetch_{services, qps.seams.wqe_fetch, qps.rings};
  Requester requester_{qps};
  Sender sender_{qps, mac, requester_};
  Replies replies_{qps, sender_.buffer, mac};
  Responder responder_{qps, replies_, requester_};
  Resource doorbells_;
  bool replies_first_ = false;

  Resource parser_;
  Resource datapath_;
  struct Arrival {
    PacketPtr packet;
    bool copy = false;  // of a multicast frame, so it has no room of its own in the receive buffer
  };
  Fifo<Arrival> unchecked_;
  Fifo<Arrival> uncommitted_;
  std::map<std::array<std::uint8_t, 16>, std::set<std::uint32_t>> groups_;  // QPs, by GID
  bool checking_ = false;
};

}  // namespace hblsim::next
