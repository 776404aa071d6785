#include "driver_shim/kernel/base/gids.h"

#include <rdma/ib_user_ioctl_verbs.h>

#include "driver_shim/kernel/base/refusal.h"
#include "formats/registers.h"

namespace hblsim::kernel {
namespace {

namespace ip = formats::ip;

Gid address_of(PortId id, ip::Kind kind) {
  return ip::address(kind, port_mac(id.card, id.port), port_ipv4(id.card, id.port));
}

}  // namespace

std::vector<file_tree::Interface::Address> addresses_of(const Machine& machine, PortId id) {
  std::vector<file_tree::Interface::Address> all{{address_of(id, ip::Kind::kIpv4), 96 + 15}};
  if (machine.facts.channel_adapter) all.push_back({address_of(id, ip::Kind::kGlobal), 64});
  all.push_back({address_of(id, ip::Kind::kLinkLocal), 64});
  return all;
}

std::uint64_t node_guid(const Board& board) {
  return board.machine.facts.channel_adapter ? ip::modified_eui64(port_mac(board.site.card, 0)) : 0;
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
    return GidEntry{ip::from_halves(~std::uint64_t{0}, ~std::uint64_t{0}), IB_UVERBS_GID_TYPE_IB};
  }
  if (index >= 4) return std::nullopt;
  return GidEntry{address_of({site.card, port}, index < 2 ? ip::Kind::kLinkLocal : ip::Kind::kIpv4),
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
  const ip::Kind kind = ip::kind_of(gid);
  // A Gaudi has no global IPv6 address, and reaches a link-local one by its MAC address alone.
  const bool standard = machine.facts.channel_adapter;
  for (const Site& site : machine.topology.sites) {
    for (unsigned port = 0; port < machine.ports() && (standard || kind != ip::Kind::kGlobal);
         ++port) {
      const PortId id{site.card, port};
      if (!site.external(port) || gid != address_of(id, kind)) continue;
      return {port_mac(id.card, port),
              standard || kind == ip::Kind::kIpv4 ? port_ipv4(id.card, port) : 0, id};
    }
  }
  refuse(ETIMEDOUT, "no neighbour answers for dgid {}; give a GID of the peer's external port",
         to_string(gid));
}

}  // namespace hblsim::kernel
