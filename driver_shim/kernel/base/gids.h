// What the RDMA core learns from the network stack: ports' GIDs, and their neighbours' addresses.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "driver_shim/kernel/base/board.h"

namespace hblsim::kernel {

using Gid = std::array<std::uint8_t, 16>;

struct GidEntry {
  Gid gid;
  std::uint32_t type;  // an ib_uverbs_gid_type
};

// Linux knows no port's interface, yet libraries ask it about the one that a GID names.
inline constexpr std::string_view kNetdevName = "lo";
inline constexpr std::uint32_t kNetdevIndex = 1;

// Ports are the hardware's here.
inline unsigned gid_table_length(const Board& board, unsigned port) {
  return board.site.external(port) && !board.machine.facts.channel_adapter ? 13 : 1;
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
  std::optional<PortId> port{};  // that has the address; an internal port sends to none
};

// Refuses as neighbour discovery does, if no external port has the GID.
Destination resolve(const Machine& machine, const Gid& gid);

}  // namespace hblsim::kernel
