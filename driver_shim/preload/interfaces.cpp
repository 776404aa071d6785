#include "driver_shim/preload/interfaces.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>

#include <cstdio>
#include <cstdlib>

#include "driver_shim/preload/hook.h"
#include "driver_shim/preload/paths.h"

namespace hblsim::preload {
namespace {

constexpr unsigned kMacBytes = 6;

struct Entry {
  ifaddrs link;
  sockaddr_ll address;
  std::array<char, IFNAMSIZ> name;
};

const Node* fake_interfaces() {
  return tree_root() != nullptr ? tree_root()->find("/sys/class/net") : nullptr;
}

// The folder in /sys/devices, or null if the interface is not a card's.
const Node* find_interface(const char* name) {
  channel::Text<32> path;
  std::snprintf(path.data(), path.size(), "/sys/class/net/%.*s", IFNAMSIZ - 1, name);
  const Node* const folder = Lookup(AT_FDCWD, path.data(), true).fake;
  return folder != nullptr && folder->child("dev_port") != nullptr ? folder : nullptr;
}

void describe(const Node& link, Entry& entry) {
  link.name().copy(entry.name.data(), entry.name.size() - 1);
  const Node* const folder = find_interface(entry.name.data());
  // The newline that ends each file ends its number.
  const auto number = [&](std::string_view file, unsigned offset, int base) {
    return std::strtoul(folder->child(file)->text().data() + offset, nullptr, base);
  };
  entry.address = {.sll_family = AF_PACKET,
                   .sll_ifindex = static_cast<int>(number("ifindex", 0, 10)),
                   .sll_hatype = ARPHRD_ETHER,
                   .sll_halen = kMacBytes};
  for (unsigned i = 0; i < kMacBytes; ++i) {
    entry.address.sll_addr[i] = static_cast<unsigned char>(number("address", 3 * i, 16));
  }
  entry.link = {.ifa_name = entry.name.data(),
                .ifa_flags = static_cast<unsigned>(number("flags", 0, 16)),
                .ifa_addr = reinterpret_cast<sockaddr*>(&entry.address)};
}

// Made once and never freed: libc's freeifaddrs frees only the block that a list starts with.
ifaddrs* fake_entries(const Node& interfaces) {
  static std::atomic<Entry*> made;
  if (made == nullptr) {
    std::size_t count = 1;
    for (const Node* link = interfaces.first_child()->next(); link != nullptr; link = link->next())
      ++count;
    auto* const entries = static_cast<Entry*>(std::calloc(count, sizeof(Entry)));
    if (entries == nullptr) return nullptr;
    Entry* entry = entries;
    for (const Node* link = interfaces.first_child(); link != nullptr;
         link = link->next(), ++entry) {
      describe(*link, *entry);
      if (link->next() != nullptr) entry->link.ifa_next = &entry[1].link;
    }
    if (Entry* none = nullptr; !made.compare_exchange_strong(none, entries)) std::free(entries);
  }
  return &made.load()->link;
}

}  // namespace

Served ask_ethtool(const SystemCall& call) {
  if (fake_interfaces() == nullptr) return {};
  const ifreq& request = *call.arg<const ifreq*>(2);
  const Node* const folder = find_interface(request.ifr_name);
  if (folder == nullptr) return {};
  auto& info = *reinterpret_cast<ethtool_drvinfo*>(request.ifr_data);
  if (info.cmd != ETHTOOL_GDRVINFO) return -EOPNOTSUPP;
  info = {.cmd = ETHTOOL_GDRVINFO, .driver = "habanalabs_en"};
  const Node* const pci_function = folder->parent()->parent();
  pci_function->name().copy(info.bus_info, sizeof info.bus_info - 1);
  return 0;
}

HOOK(int, getifaddrs, (ifaddrs * *list)) {
  const int result = REAL(getifaddrs)(list);
  if (const Node* interfaces = fake_interfaces();
      interfaces != nullptr && result == 0 && *list != nullptr) {
    ifaddrs* last = *list;
    while (last->ifa_next != nullptr) last = last->ifa_next;
    last->ifa_next = fake_entries(*interfaces);
  }
  return result;
}

}  // namespace hblsim::preload
