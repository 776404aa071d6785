// The network interfaces of the cards' external ports, which programs see beside the machine's own.
#pragma once

#include "driver_shim/channel/channel.h"
#include "driver_shim/file_tree/interface.h"
#include "driver_shim/file_tree/netlink.h"
#include "driver_shim/preload/system_call.h"

namespace hblsim::preload {

using channel::IpAddress;
using file_tree::Interface;

inline constexpr std::size_t kIpv4Offset = 12;
inline constexpr IpAddress kAny4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

inline bool is_ipv4(const IpAddress& address) {
  return std::equal(&kAny4[0], &kAny4[kIpv4Offset], address.begin());
}
inline bool is_link_local(const IpAddress& address) {
  return address[0] == 0xfe && (address[1] & 0xc0) == 0x80;
}
// The address with its host's bits all clear, or all set.
IpAddress network_of(const Interface::Address& address);
IpAddress broadcast_of(const Interface::Address& address);

std::span<const Interface> interfaces();
// Null if it is no card's.
const Interface* interface_named(std::string_view name);
const Interface* interface_numbered(std::int64_t index);
const Interface* interface_with(const IpAddress& address);

// The interface's address in the same subnet, or null.
const Interface::Address* neighbour_of(const Interface& interface, const IpAddress& address);
// Whether it lies in one of the subnets that all the interfaces share. Every link-local one does.
bool on_cards_network(const IpAddress& address);

// With those that tell of the link.
unsigned flags_of(const Interface& interface);
inline constexpr int kQueuePackets = 1000;

// An ioctl that asks a socket about interfaces.
Served serve_interface_ioctl(const SystemCall& call);

// Who answers a request of route netlink.
enum class Answerer : std::uint8_t { kLinux, kShim, kBoth };
// Writes the cards' part of the answer, and also its end if there is no other part. `strict` is the
// socket's NETLINK_GET_STRICT_CHK, without which Linux ignores a dump's filters.
Answerer answer_route_request(const netlink::Message& request, bool strict, netlink::Reply& reply);

}  // namespace hblsim::preload
