// One card in its slot, as both of its drivers see it.
#pragma once

#include <algorithm>
#include <bit>

#include "driver_shim/kernel/base/card_link.h"
#include "driver_shim/kernel/base/machine.h"
#include "driver_shim/kernel/base/refusal.h"
#include "sim/core/port_id.h"

namespace hblsim::kernel {

// The largest of the standard's MTU codes.
inline constexpr unsigned kMtu4096 = 5;

// Refuses a number that is not an IB port's. Returns the hardware's number for it.
inline unsigned check_port(std::string_view field, std::uint64_t ib_port,
                           unsigned ports = formats::regs::kPorts) {
  if (ib_port < 1 || ib_port > ports) {
    refuse(EINVAL, "{} {} is not a port number; they are 1 to {}", field, ib_port, ports);
  }
  return static_cast<unsigned>(ib_port - 1);
}

// Ports are the hardware's here, counted from 0.
struct Board {
  Board(Machine& shared, const Site& where, Card& card)
      : machine(shared), site(where), link(card, shared.memory) {}

  unsigned ports() const { return machine.ports(); }

  // For messages, such as "hbl_0 port 1".
  std::string port_name(unsigned port) const { return to_string(PortId{site.card, port}); }

  // An external port is closed while its network interface is set down.
  bool is_open(unsigned port) const {
    return port < ports() &&
           (!site.external(port) || (machine.params.netdev_down_mask >> port & 1) == 0);
  }
  bool link_is_up(unsigned port) {
    return is_open(port) && link.port(port).read(formats::regs::kPortStatus).link_up != 0;
  }
  // A Gaudi's driver calls a port active even without a link.
  bool is_active(unsigned port) {
    return machine.facts.channel_adapter ? link_is_up(port) : is_open(port);
  }
  // As ibv_query_port gives it.
  unsigned active_mtu(unsigned port) const {
    if (!site.external(port)) return kMtu4096;
    return std::min<unsigned>(std::bit_width(machine.params.netdev_mtu_bytes) - 8, kMtu4096);
  }

  // The drivers' part of HBM holds the QP contexts, then device page tables, then work queues.
  std::uint64_t requester_contexts(unsigned port) const {
    constexpr std::uint64_t kPairBytes = formats::requester::kBytes + formats::responder::kBytes;
    return machine.chip.hbm.base + kPairBytes * machine.facts.qps * port;
  }
  std::uint64_t responder_contexts(unsigned port) const {
    return requester_contexts(port) + formats::requester::kBytes * machine.facts.qps;
  }
  AddressRange page_table_pool() const {
    return {requester_contexts(formats::regs::kPorts), 64 << 20};
  }
  AddressRange wq_pool() const {
    return {page_table_pool().end(), machine.params.device_wq_pool_bytes};
  }

  Machine& machine;
  Site site;
  CardLink link;
};

// Both chips have two ASIDs, and the other is the kernel's.
inline constexpr unsigned kUserAsid = 1;

}  // namespace hblsim::kernel
