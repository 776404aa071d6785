// What route netlink says of the cards' interfaces, their addresses and their routes.
#include <net/if.h>
// After glibc's header, it adds only what that lacks.
#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>

#include "driver_shim/preload/interfaces.h"

namespace hblsim::preload {
namespace {

using netlink::Message;
using netlink::Reply;
using Address = Interface::Address;

constexpr std::uint32_t kLoopbackIndex = 1;
constexpr unsigned kAllBits = 128;

std::uint8_t byte(std::size_t value) { return static_cast<std::uint8_t>(value); }

std::uint8_t family_of(const IpAddress& address) { return is_ipv4(address) ? AF_INET : AF_INET6; }

std::uint8_t prefix_length(const Address& address) {
  return byte(address.prefix_bits - (is_ipv4(address.bytes) ? 8 * kIpv4Offset : 0));
}

void put_address(Reply& reply, unsigned type, const IpAddress& address) {
  const std::size_t start = is_ipv4(address) ? kIpv4Offset : 0;
  reply.attribute(type, &address[start], address.size() - start);
}

void describe_link(const Interface& interface, Reply& reply) {
  const unsigned flags = flags_of(interface);
  const bool running = (flags & IFF_RUNNING) != 0;
  reply.message(RTM_NEWLINK, [&] {
    reply.put(
        ifinfomsg{.ifi_type = ARPHRD_ETHER, .ifi_index = interface.index, .ifi_flags = flags});
    reply.string(IFLA_IFNAME, interface.name.data());
    reply.attribute(IFLA_TXQLEN, kQueuePackets);
    reply.attribute<std::uint8_t>(IFLA_OPERSTATE, running ? IF_OPER_UP : IF_OPER_DOWN);
    reply.attribute<std::uint8_t>(IFLA_LINKMODE, IF_LINK_MODE_DEFAULT);
    reply.attribute(IFLA_MTU, interface.mtu_bytes);
    reply.attribute(IFLA_GROUP, 0);
    reply.attribute<std::uint8_t>(IFLA_CARRIER, running ? 1 : 0);
    reply.string(IFLA_QDISC, "mq");
    reply.attribute(IFLA_ADDRESS, interface.mac);
    reply.attribute(IFLA_BROADCAST, "\xff\xff\xff\xff\xff\xff", interface.mac.size());
    reply.attribute(IFLA_STATS, rtnl_link_stats{});
  });
}

void describe_address(const Interface& interface, const Address& address, Reply& reply) {
  reply.message(RTM_NEWADDR, [&] {
    reply.put(ifaddrmsg{family_of(address.bytes), prefix_length(address), IFA_F_PERMANENT,
                        byte(is_link_local(address.bytes) ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE),
                        static_cast<std::uint32_t>(interface.index)});
    put_address(reply, IFA_ADDRESS, address.bytes);
    if (is_ipv4(address.bytes)) {
      put_address(reply, IFA_LOCAL, address.bytes);
      put_address(reply, IFA_BROADCAST, broadcast_of(address));
      reply.string(IFA_LABEL, interface.name.data());
    }
    reply.attribute(IFA_CACHEINFO, ifa_cacheinfo{~0U, ~0U, 0, 0});  // for ever
  });
}

struct Route {
  std::uint8_t table() const { return is_local ? RT_TABLE_LOCAL : RT_TABLE_MAIN; }

  Address to;
  IpAddress source;
  std::uint32_t interface;
  bool is_local;
};

// One that is `looked_up` is the way to a single address, and no entry of a table.
void describe_route(const Route& route, bool looked_up, Reply& reply) {
  const bool ipv4 = is_ipv4(route.source);
  const auto scope = route.is_local ? RT_SCOPE_HOST : RT_SCOPE_LINK;
  const std::uint8_t table = looked_up && ipv4 ? std::uint8_t{RT_TABLE_MAIN} : route.table();
  reply.message(RTM_NEWROUTE, [&] {
    reply.put(rtmsg{.rtm_family = family_of(route.source),
                    .rtm_dst_len = prefix_length(route.to),
                    .rtm_table = table,
                    .rtm_protocol = byte(looked_up && ipv4 ? RTPROT_UNSPEC : RTPROT_KERNEL),
                    .rtm_scope = byte(ipv4 && !looked_up ? scope : RT_SCOPE_UNIVERSE),
                    .rtm_type = byte(route.is_local ? RTN_LOCAL : RTN_UNICAST),
                    .rtm_flags = looked_up && ipv4 ? RTM_F_CLONED : 0U});
    reply.attribute<std::uint32_t>(RTA_TABLE, table);
    put_address(reply, RTA_DST, network_of(route.to));
    if (ipv4 || looked_up) put_address(reply, RTA_PREFSRC, route.source);
    reply.attribute(RTA_OIF, route.interface);
  });
}

Route route_of(const Interface& interface, const Address& address, bool local) {
  return {{address.bytes, local ? kAllBits : address.prefix_bits},
          address.bytes,
          static_cast<std::uint32_t>(interface.index),
          local};
}

// Of the family that a request names, and of one interface unless `index` is 0. If that is a
// card's, Linux has nothing to add.
template <class Visit>
Answerer dump_addresses(const Message& request, std::uint32_t index, Visit visit) {
  const auto family = netlink::read<rtgenmsg>(request.body).rtgen_family;
  for (const Interface& interface : interfaces()) {
    if (index != 0 && std::int64_t{index} != interface.index) continue;
    for (const Address& address : interface.addresses()) {
      if (family == AF_UNSPEC || family == AF_PACKET || family == family_of(address.bytes))
        visit(interface, address);
    }
  }
  return interface_numbered(index) != nullptr ? Answerer::kShim : Answerer::kBoth;
}

Answerer get_links(const Message& request, Reply& reply) {
  const auto given = netlink::read<ifinfomsg>(request.body);
  const auto has = [&](unsigned type) { return request.attribute(type, sizeof given); };
  if (request.is_dump()) {
    if (given.ifi_family == AF_BRIDGE || has(IFLA_MASTER) || has(IFLA_LINKINFO))
      return Answerer::kLinux;
    for (const Interface& interface : interfaces()) describe_link(interface, reply);
    return Answerer::kBoth;
  }
  const Interface* const interface =
      given.ifi_index != 0
          ? interface_numbered(given.ifi_index)
          : interface_named(netlink::text(has(IFLA_IFNAME).value_or(netlink::Raw{})));
  if (interface == nullptr) return Answerer::kLinux;
  describe_link(*interface, reply);
  return Answerer::kShim;
}

Answerer dump_routes(const Message& request, bool strict, Reply& reply) {
  const auto given = strict ? netlink::read<rtmsg>(request.body) : rtmsg{};
  if ((given.rtm_flags & RTM_F_CLONED) != 0) return Answerer::kLinux;
  const auto filter = [&](unsigned type, std::uint32_t otherwise) {
    return strict ? request.number(type, sizeof given).value_or(otherwise) : otherwise;
  };
  const std::uint32_t table = filter(RTA_TABLE, given.rtm_table);
  return dump_addresses(
      request, filter(RTA_OIF, 0), [&](const Interface& interface, const Address& address) {
        for (const bool local : {false, true}) {
          const Route route = route_of(interface, address, local);
          if ((local || (interface.flags & IFF_UP) != 0) && (table == 0 || table == route.table()))
            describe_route(route, false, reply);
        }
      });
}

std::optional<IpAddress> address_in(const Message& request, unsigned type) {
  const auto bytes = request.attribute(type, sizeof(rtmsg));
  if (!bytes || (bytes->size() != 4 && bytes->size() != sizeof(IpAddress))) return {};
  IpAddress address = kAny4;
  std::ranges::copy_backward(*bytes, address.end());
  return address;
}

// As on a machine that really has all the cards, a port's address is reached through lo.
Answerer look_up_route(const Message& request, Reply& reply) {
  const auto to = address_in(request, RTA_DST);
  if (!to || !on_cards_network(*to)) return Answerer::kLinux;
  const auto from = address_in(request, RTA_SRC);
  const std::uint32_t asked = request.number(RTA_OIF, sizeof(rtmsg)).value_or(0);
  const Interface* const owner = interface_with(*to);
  const Interface* way = interface_numbered(asked);
  if (way == nullptr && is_link_local(*to) && (asked != 0 || owner == nullptr))
    return Answerer::kLinux;
  if (way == nullptr) way = owner != nullptr ? owner : &interfaces().front();
  Route route = route_of(*way, *neighbour_of(*way, *to), way == owner);
  const bool wants_entry = (netlink::read<rtmsg>(request.body).rtm_flags & RTM_F_FIB_MATCH) != 0;
  if (!wants_entry) {
    route = {{*to, kAllBits},
             from.value_or(route.source),
             route.is_local ? kLoopbackIndex : route.interface,
             route.is_local};
  }
  describe_route(route, !wants_entry, reply);
  return Answerer::kShim;
}

Answerer answer(const Message& request, bool strict, Reply& reply) {
  switch (request.header.nlmsg_type) {
    case RTM_GETLINK:
      return get_links(request, reply);
    case RTM_GETADDR:
      if (!request.is_dump()) return Answerer::kLinux;
      return dump_addresses(request, strict ? netlink::read<ifaddrmsg>(request.body).ifa_index : 0,
                            [&](const Interface& interface, const Address& address) {
                              describe_address(interface, address, reply);
                            });
    case RTM_GETROUTE:
      return request.is_dump() ? dump_routes(request, strict, reply)
                               : look_up_route(request, reply);
    default:
      return Answerer::kLinux;
  }
}

}  // namespace

Answerer answer_route_request(const Message& request, bool strict, Reply& reply) {
  const Answerer answerer = answer(request, strict, reply);
  if (answerer == Answerer::kShim) reply.finish();
  return reply.bytes() == 0 ? Answerer::kLinux : answerer;
}

}  // namespace hblsim::preload
