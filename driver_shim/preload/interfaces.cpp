#include "driver_shim/preload/interfaces.h"

#include <net/if.h>
// After glibc's header, it adds only what that lacks.
#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/sockios.h>
#include <net/if_arp.h>
#include <netinet/in.h>

#include "driver_shim/preload/descriptors.h"
#include "driver_shim/preload/stand_ins.h"

namespace hblsim::preload {
namespace {

template <class Test>
const Interface* find_interface(Test test) {
  const auto all = interfaces();
  const auto found = std::ranges::find_if(all, test);
  return found != all.end() ? &*found : nullptr;
}

IpAddress with_host_bits(const Interface::Address& address, bool set) {
  IpAddress result = address.bytes;
  for (unsigned i = address.prefix_bits / 8; i < result.size(); ++i) {
    const unsigned host = i == address.prefix_bits / 8 ? 0xffU >> address.prefix_bits % 8 : 0xffU;
    result[i] = static_cast<std::uint8_t>(set ? result[i] | host : result[i] & ~host);
  }
  return result;
}

void give_ipv4(const IpAddress& address, ifreq& request) {
  sockaddr_in name{.sin_family = AF_INET};
  std::memcpy(&name.sin_addr, &address[kIpv4Offset], sizeof name.sin_addr);
  std::memcpy(&request.ifr_addr, &name, sizeof name);
}

long ask_ethtool(const Interface& interface, void* data) {
  switch (*static_cast<const std::uint32_t*>(data)) {
    case ETHTOOL_GDRVINFO: {
      auto& info = *static_cast<ethtool_drvinfo*>(data);
      info = {.cmd = ETHTOOL_GDRVINFO, .driver = "habanalabs_en"};
      const Node& function = *tree_root()->relative(interface.pci_function);
      function.name().copy(info.bus_info, sizeof info.bus_info - 1);
      return 0;
    }
    case ETHTOOL_GLINK:
      static_cast<ethtool_value*>(data)->data = (flags_of(interface) & IFF_RUNNING) != 0 ? 1 : 0;
      return 0;
    default:
      return -EOPNOTSUPP;
  }
}

long ask_interface(const Interface& interface, unsigned command, ifreq& request) {
  const Interface::Address& ipv4 = interface.addresses().front();
  switch (command) {
    case SIOCGIFNAME:
      std::ranges::copy(interface.name, request.ifr_name);
      return 0;
    case SIOCGIFINDEX:
      request.ifr_ifindex = interface.index;
      return 0;
    case SIOCGIFFLAGS:
      request.ifr_flags = static_cast<short>(flags_of(interface));
      return 0;
    case SIOCGIFMTU:
      request.ifr_mtu = static_cast<int>(interface.mtu_bytes);
      return 0;
    case SIOCGIFTXQLEN:
      request.ifr_qlen = kQueuePackets;
      return 0;
    case SIOCGIFMETRIC:
    case SIOCGIFMAP:
      request.ifr_map = {};
      return 0;
    case SIOCGIFHWADDR:
      request.ifr_hwaddr = {.sa_family = ARPHRD_ETHER};
      std::ranges::copy(interface.mac, request.ifr_hwaddr.sa_data);
      return 0;
    case SIOCGIFADDR:
    case SIOCGIFDSTADDR:
      give_ipv4(ipv4.bytes, request);
      return 0;
    case SIOCGIFBRDADDR:
      give_ipv4(broadcast_of(ipv4), request);
      return 0;
    case SIOCGIFNETMASK:
      give_ipv4(network_of({broadcast_of({}), ipv4.prefix_bits}), request);
      return 0;
    case SIOCETHTOOL:
      return ask_ethtool(interface, request.ifr_data);
    default:
      return -EPERM;  // as in the fake /sys, nobody is root
  }
}

// With no buffer, it asks for the size.
long list_addresses(const SystemCall& call) {
  ifconf& list = *call.arg<ifconf*>(2);
  const int room = list.ifc_len;
  const long result = call.run();
  if (result != 0) return result;
  for (const Interface& interface : interfaces()) {
    if (list.ifc_req != nullptr) {
      if (room - list.ifc_len < int{sizeof(ifreq)}) break;
      ifreq& entry = list.ifc_req[list.ifc_len / sizeof(ifreq)] = {};
      ask_interface(interface, SIOCGIFNAME, entry);
      ask_interface(interface, SIOCGIFADDR, entry);
    }
    list.ifc_len += sizeof(ifreq);
  }
  return 0;
}

}  // namespace

IpAddress network_of(const Interface::Address& address) { return with_host_bits(address, false); }
IpAddress broadcast_of(const Interface::Address& address) { return with_host_bits(address, true); }

std::span<const Interface> interfaces() { return file_tree::interfaces_in(*tree_root()); }

const Interface* interface_named(std::string_view name) {
  return find_interface([&](const Interface& one) { return one.name.data() == name; });
}

const Interface* interface_numbered(std::int64_t index) {
  return find_interface([&](const Interface& one) { return one.index == index; });
}

const Interface* interface_with(const IpAddress& address) {
  return find_interface([&](const Interface& one) {
    return std::ranges::count(one.addresses(), address, &Interface::Address::bytes) != 0;
  });
}

const Interface::Address* neighbour_of(const Interface& interface, const IpAddress& address) {
  for (const Interface::Address& own : interface.addresses()) {
    if (network_of(own) == network_of({address, own.prefix_bits})) return &own;
  }
  return nullptr;
}

bool on_cards_network(const IpAddress& address) {
  const auto all = interfaces();
  return !all.empty() && neighbour_of(all.front(), address) != nullptr;
}

unsigned flags_of(const Interface& interface) {
  const bool running = tree_root()->relative(interface.operstate)->text().starts_with('u');
  return interface.flags | (running ? IFF_RUNNING | unsigned{IFF_LOWER_UP} : 0);
}

Served serve_interface_ioctl(const SystemCall& call) {
  const auto command = call.arg<unsigned>(1);
  const bool names_interface = (command >= SIOCGIFNAME && command <= SIOCETHTOOL) ||
                               command == SIOCGIFMAP || command == SIOCSIFMAP;
  if (!names_interface || !Descriptor(call.arg<int>(0)).is_socket()) return {};
  if (command == SIOCGIFCONF) return list_addresses(call);
  ifreq& request = *call.arg<ifreq*>(2);
  const Interface* const interface =
      command == SIOCGIFNAME
          ? interface_numbered(request.ifr_ifindex)
          : interface_named({request.ifr_name, strnlen(request.ifr_name, IFNAMSIZ - 1)});
  return interface != nullptr ? ask_interface(*interface, command, request) : Served{};
}

}  // namespace hblsim::preload
