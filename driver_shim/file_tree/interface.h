// The ports' network interfaces, which lie in the table as one hidden file. The shim makes its
// answers to sockets, ioctls and route netlink from them.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "driver_shim/file_tree/node.h"

namespace hblsim::file_tree {

struct Interface {
  struct Address {
    std::array<std::uint8_t, 16> bytes;  // IPv4 is mapped into IPv6
    std::uint32_t prefix_bits;           // of all 128
  };

  std::span<const Address> addresses() const { return {address_slots.data(), address_count}; }

  std::array<char, 16> name;
  std::int32_t index;
  std::uint32_t flags;  // those that an administrator sets
  std::uint32_t mtu_bytes;
  std::int32_t operstate;     // where that file lies in the table
  std::int32_t pci_function;  // and that folder
  std::array<std::uint8_t, 6> mac;
  std::uint16_t address_count;
  std::array<Address, 3> address_slots;  // the IPv4 one is first
};

// In /sys. It holds a 32-bit count and then the interfaces, and may be longer than a Node can say.
inline constexpr std::string_view kInterfacesFile = ".net";
static_assert((sizeof(Node) + kInterfacesFile.size()) % alignof(Interface) == 0);

inline std::span<const Interface> interfaces_in(const Node& root) {
  const Node* const sys = root.child("sys");
  const Node* const file = sys != nullptr ? sys->child(kInterfacesFile) : nullptr;
  if (file == nullptr) return {};
  const auto* count = reinterpret_cast<const std::uint32_t*>(file->text().data());
  return {reinterpret_cast<const Interface*>(count + 1), *count};
}

}  // namespace hblsim::file_tree
