// Socket addresses, the ports that have them, and the paths between those.
#pragma once

#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

#include "driver_shim/kernel/base/mad_port.h"

namespace hblsim::kernel::cm {

// Of AF_INET, AF_INET6 or AF_IB; or of no family.
struct Address {
  // Of a sockaddr of this family, or 0 for any other.
  static std::size_t size_of(unsigned family);
  // `bytes` must be as long as its family needs.
  static Address decode(std::span<const std::uint8_t> bytes);
  static Address any(std::uint16_t family);
  static Address of(const Gid& gid, std::uint16_t port);
  // Writes as much as fits.
  void encode(std::span<std::uint8_t> into) const;

  bool is_zero() const;
  // As in Linux, a loopback address names no port, and counts as a wildcard.
  bool is_any() const;
  bool is_multicast() const;
  bool is_link_local() const;
  void make_loopback();

  std::uint16_t family = 0;
  Gid gid{};  // IPv4 is mapped into IPv6
  std::uint16_t port = 0;
  std::uint32_t scope = 0;  // of AF_INET6
  std::uint16_t space = 0;  // of AF_IB: the port space in its service id
};

// Such as "198.18.0.1:7471".
std::string to_string(const Address& address);

inline constexpr std::uint16_t kPkey = 0xFFFF;
constexpr std::uint64_t service_id(std::uint16_t space, std::uint16_t port) {
  return std::uint64_t{space} << 16 | port;
}

// One of a port's addresses.
struct Source {
  std::uint8_t port_num() const { return static_cast<std::uint8_t>(port.port + 1); }

  PortId port;
  std::uint8_t gid_index;
  Gid gid;
};

// Nothing unless an open port has the address.
std::optional<Source> find_source(const Machine& machine, const Gid& gid);
// The port's address of the same kind as `peer`.
std::optional<Source> source_towards(const Machine& machine, PortId port, const Address& peer);
// The port whose interface has this index.
std::optional<PortId> port_of_interface(const Machine& machine, std::uint32_t index);
// Whether a port could have the address, so that Linux would ask its neighbours for it.
bool is_on_link(const Address& address);

struct Path {
  static Path decode(const ib_path_rec_data& given, const Source& source);
  ib_path_rec_data encode(std::uint64_t service) const;
  ib_user_path_rec describe() const;
  ib_uverbs_ah_attr ah_attr() const;
  MadRoute route() const { return {source.gid, dgid, traffic_class, hop_limit}; }
  std::uint8_t ack_timeout() const {
    return static_cast<std::uint8_t>(std::min(packet_lifetime + 1, 31));
  }

  Source source{};
  Gid dgid{};
  std::uint32_t flow_label = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 64;
  std::uint8_t mtu = 0;
  std::uint8_t packet_lifetime = 18;  // 4.096 us times two to this power
};

}  // namespace hblsim::kernel::cm
