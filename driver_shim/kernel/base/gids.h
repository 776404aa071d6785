// What the RDMA core learns from the network stack: ports' GIDs, and their neighbours' addresses.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "driver_shim/file_tree/interface.h"
#include "driver_shim/kernel/base/board.h"
#include "formats/ip.h"

namespace hblsim::kernel {

using Gid = formats::ip::Address;

struct GidEntry {
  Gid gid;
  std::uint32_t type;  // an ib_uverbs_gid_type
};

// Of an external port's network interface. It is clear of the machine's own.
constexpr std::uint32_t interface_index(PortId id) {
  return 1'000'000 + id.card * formats::regs::kPorts + id.port;
}

// An interface's addresses: the IPv4 one, on next a global IPv6 one, and the link-local one.
std::vector<file_tree::Interface::Address> addresses_of(const Machine& machine, PortId id);

// Ports are the hardware's here.
inline unsigned gid_table_length(const Board& board, unsigned port) {
  // As on Linux, a table has more slots than addresses, so a program must skip empty ones.
  if (board.machine.facts.channel_adapter) return formats::ip::kKinds + 1;
  return board.site.external(port) ? 13 : 1;
}
// Nothing for an empty slot.
std::optional<GidEntry> gid_at(const Board& board, unsigned port, unsigned index);

// Zero, unless the card is a channel adapter.
std::uint64_t node_guid(const Board& board);

// Eight groups of four digits, as in sysfs.
std::string to_string(const Gid& gid);

struct Destination {
  std::uint64_t mac = kBroadcastMac;
  std::uint32_t ipv4 = 0;
  std::optional<PortId> port{};   // that has the address; an internal port sends to none
  formats::ip::Kinds ip_kinds{};  // on next, once the source is known
};

// Refuses as neighbour discovery does, if no external port has the GID.
Destination resolve(const Machine& machine, const Gid& gid);

}  // namespace hblsim::kernel
