#include "driver_shim/kernel/base/gids.h"

#include <rdma/ib_user_ioctl_verbs.h>

#include "driver_shim/kernel/base/refusal.h"
#include "formats/registers.h"

namespace hblsim::kernel {
namespace {

constexpr std::uint64_t kLinkLocalPrefix = 0xFE80'0000'0000'0000;
constexpr std::uint64_t kGlobalPrefix = 0x2001'0002'0000'0000;  // kept for benchmarks
constexpr std::uint64_t kIpv4Prefix = 0xFFFF'0000'0000;

Gid from_halves(std::uint64_t high, std::uint64_t low) {
  Gid gid;
  for (unsigned i = 0; i < 8; ++i) {
    gid[7 - i] = static_cast<std::uint8_t>(high >> 8 * i);
    gid[15 - i] = static_cast<std::uint8_t>(low >> 8 * i);
  }
  return gid;
}

constexpr std::uint64_t modified_eui64(std::uint64_t mac) {
  const std::uint64_t flipped = mac ^ 0x0200'0000'0000;
  return flipped >> 24 << 40 | 0xFF'FE00'0000 | (mac & 0xFF'FFFF);
}

Gid link_local(std::uint64_t mac) { return from_halves(kLinkLocalPrefix, modified_eui64(mac)); }

Gid mapped_ipv4(std::uint32_t address) { return from_halves(0, kIpv4Prefix | address); }

}  // namespace

std::vector<file_tree::Interface::Address> addresses_of(const Machine& machine, PortId id) {
  const std::uint32_t ipv4 = port_ipv4(id.card, id.port);
  std::vector<file_tree::Interface::Address> all{{mapped_ipv4(ipv4), 96 + 15}};
  if (machine.facts.channel_adapter) all.push_back({from_halves(kGlobalPrefix, ipv4), 64});
  all.push_back({link_local(port_mac(id.card, id.port)), 64});
  return all;
}

std::uint64_t node_guid(const Board& board) {
  return board.machine.facts.channel_adapter ? modified_eui64(port_mac(board.site.card, 0)) : 0;
}

std::optional<GidEntry> gid_at(const Board& board, unsigned port, unsigned index) {
  const Site& site = board.site;
  if (board.machine.facts.channel_adapter) {
    const auto addresses = addresses_of(board.machine, {site.card, port});
    if (index >= addresses.size()) return std::nullopt;
    return GidEntry{addresses[index].bytes, IB_UVERBS_GID_TYPE_ROCE_V2};
  }
  if (!site.external(port)) {
    if (index != 0) return std::nullopt;
    return GidEntry{from_halves(~std::uint64_t{0}, ~std::uint64_t{0}), IB_UVERBS_GID_TYPE_IB};
  }
  if (index >= 4) return std::nullopt;
  return GidEntry{
      index < 2 ? link_local(port_mac(site.card, port)) : mapped_ipv4(port_ipv4(site.card, port)),
      index % 2 == 0 ? IB_UVERBS_GID_TYPE_ROCE_V1 : IB_UVERBS_GID_TYPE_ROCE_V2};
}

std::string to_string(const Gid& gid) {
  std::string text;
  for (std::size_t i = 0; i < gid.size(); i += 2) {
    text += fmt::format("{}{:02x}{:02x}", i == 0 ? "" : ":", gid[i], gid[i + 1]);
  }
  return text;
}

Destination resolve(const Machine& machine, const Gid& gid) {
  for (const Site& site : machine.topology.sites) {
    for (unsigned port = 0; port < machine.ports(); ++port) {
      if (!site.external(port)) continue;
      const std::uint64_t mac = port_mac(site.card, port);
      const std::uint32_t ipv4 = port_ipv4(site.card, port);
      if (gid == link_local(mac)) return {mac, 0, PortId{site.card, port}};
      if (gid == mapped_ipv4(ipv4)) return {mac, ipv4, PortId{site.card, port}};
    }
  }
  refuse(ETIMEDOUT, "no neighbour answers for dgid {}; give a GID of the peer's external port",
         to_string(gid));
}

}  // namespace hblsim::kernel
