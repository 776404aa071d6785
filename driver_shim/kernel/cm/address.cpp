#include "driver_shim/kernel/cm/address.h"

#include <arpa/inet.h>

#include <bit>

#include "driver_shim/kernel/base/rdma_driver.h"

namespace hblsim::kernel::cm {
namespace {

namespace mad = formats::mad;
namespace record = mad::path_record;

// librdmacm's sockaddr_ib, which Linux's headers lack.
struct IbAddress {
  std::uint16_t family;
  std::uint16_t pkey;
  std::uint32_t flow;
  Gid gid;
  std::uint64_t service;
  std::uint64_t service_mask;
  std::uint64_t scope;
};

constexpr Gid kZeroIpv4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};
constexpr Gid kLoopbackIpv6{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
constexpr unsigned kIpv4At = 12;

template <class T>
T read_as(std::span<const std::uint8_t> bytes) {
  T value{};
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

template <class Accept>
std::optional<Source> first_source(const Machine& machine, PortId port, Accept accept) {
  const Board& board = machine.drivers.at(port.card)->board();
  if (!board.is_open(port.port)) return std::nullopt;
  for (unsigned index = 0; index < gid_table_length(board, port.port); ++index) {
    const auto entry = gid_at(board, port.port, index);
    if (entry && accept(entry->gid))
      return Source{port, static_cast<std::uint8_t>(index), entry->gid};
  }
  return std::nullopt;
}

}  // namespace

std::size_t Address::size_of(unsigned family) {
  if (family == AF_INET) return sizeof(sockaddr_in);
  if (family == AF_INET6) return sizeof(sockaddr_in6);
  return family == AF_IB ? sizeof(IbAddress) : 0;
}

Address Address::decode(std::span<const std::uint8_t> bytes) {
  Address address{read_as<std::uint16_t>(bytes)};
  if (address.family == AF_INET) {
    const auto given = read_as<sockaddr_in>(bytes);
    address.gid = kZeroIpv4;
    std::memcpy(&address.gid[kIpv4At], &given.sin_addr, sizeof given.sin_addr);
    address.port = ntohs(given.sin_port);
  } else if (address.family == AF_INET6) {
    const auto given = read_as<sockaddr_in6>(bytes);
    address = {AF_INET6, std::bit_cast<Gid>(given.sin6_addr), ntohs(given.sin6_port),
               given.sin6_scope_id};
  } else if (address.family == AF_IB) {
    const auto given = read_as<IbAddress>(bytes);
    const std::uint64_t service = be64toh(given.service & given.service_mask);
    address = {AF_IB, given.gid, static_cast<std::uint16_t>(service), 0,
               static_cast<std::uint16_t>(service >> 16)};
  }
  return address;
}

Address Address::any(std::uint16_t family) {
  return {family, family == AF_INET ? kZeroIpv4 : Gid{}};
}

Address Address::of(const Gid& gid, std::uint16_t port) {
  const bool mapped = std::equal(gid.begin(), gid.begin() + kIpv4At, kZeroIpv4.begin());
  return {static_cast<std::uint16_t>(mapped ? AF_INET : AF_INET6), gid, port};
}

void Address::encode(std::span<std::uint8_t> into) const {
  const auto put = [&](const auto& value) {
    std::memcpy(into.data(), &value, std::min(into.size(), sizeof value));
  };
  if (family == AF_INET) {
    put(sockaddr_in{family, htons(port), read_as<in_addr>(std::span(gid).subspan(kIpv4At))});
  } else if (family == AF_INET6) {
    put(sockaddr_in6{family, htons(port), 0, std::bit_cast<in6_addr>(gid), scope});
  } else if (family == AF_IB) {
    put(IbAddress{family, 0, 0, gid, htobe64(service_id(space, port)), ~std::uint64_t{0}});
  }
}

bool Address::is_zero() const { return gid == any(family).gid; }

bool Address::is_any() const {
  return is_zero() || (family == AF_INET ? gid[kIpv4At] == IN_LOOPBACKNET : gid == kLoopbackIpv6);
}

bool Address::is_multicast() const {
  return family == AF_INET ? gid[kIpv4At] >> 4 == 0xE : gid[0] == 0xFF;
}

bool Address::is_link_local() const {
  return family == AF_INET6 && gid[0] == 0xFE && gid[1] >> 6 == 2;
}

void Address::make_loopback() {
  gid = any(family).gid;
  if (family == AF_INET) gid[kIpv4At] = IN_LOOPBACKNET;
  gid.back() = 1;
}

std::string to_string(const Address& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (address.family == AF_INET) {
    inet_ntop(AF_INET, &address.gid[kIpv4At], text.data(), text.size());
    return fmt::format("{}:{}", text.data(), address.port);
  }
  inet_ntop(AF_INET6, address.gid.data(), text.data(), text.size());
  return fmt::format("[{}]:{}", text.data(), address.port);
}

std::optional<Source> find_source(const Machine& machine, const Gid& gid) try {
  const std::optional<PortId> port = resolve(machine, gid).port;
  if (!port) return std::nullopt;
  return first_source(machine, *port, [&](const Gid& own) { return own == gid; });
} catch (const Refusal&) {
  return std::nullopt;
}

std::optional<Source> source_towards(const Machine& machine, PortId port, const Address& peer) {
  return first_source(machine, port, [&](const Gid& gid) {
    const Address own = Address::of(gid, 0);
    return own.family == peer.family && own.is_link_local() == peer.is_link_local();
  });
}

std::optional<PortId> port_of_interface(const Machine& machine, std::uint32_t index) {
  const std::uint32_t place = index - interface_index({0, 0});
  const PortId port{place / formats::regs::kPorts, place % formats::regs::kPorts};
  if (port.card >= machine.drivers.size() || port.port >= machine.ports()) return std::nullopt;
  return port;
}

bool is_on_link(const Address& address) {
  const Gid global = formats::ip::address(formats::ip::Kind::kGlobal, 0, 0);
  if (address.family != AF_INET)
    return address.is_link_local() || std::equal(&global[0], &global[8], address.gid.begin());
  return mad::get(address.gid, mad::Bits{kIpv4At, 15}) == port_ipv4(0, 0) >> 17;
}

Path Path::decode(const ib_path_rec_data& given, const Source& source) {
  const auto bytes = bytes_of(given.path_rec);
  return {source,
          read_as<Gid>(mad::get(bytes, record::kDgid)),
          mad::get<std::uint32_t>(bytes, record::kFlowLabel),
          mad::get<std::uint8_t>(bytes, record::kTrafficClass),
          mad::get<std::uint8_t>(bytes, record::kHopLimit),
          mad::get<std::uint8_t>(bytes, record::kMtu),
          mad::get<std::uint8_t>(bytes, record::kPacketLifetime)};
}

ib_path_rec_data Path::encode(std::uint64_t service) const {
  ib_path_rec_data result{IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL};
  const auto bytes = writable_bytes_of(result.path_rec);
  mad::set(bytes, record::kService, service);
  mad::set(bytes, record::kDgid, dgid);
  mad::set(bytes, record::kSgid, source.gid);
  mad::set(bytes, record::kFlowLabel, flow_label);
  mad::set(bytes, record::kHopLimit, hop_limit);
  mad::set(bytes, record::kTrafficClass, traffic_class);
  mad::set(bytes, record::kReversible, 1);
  mad::set(bytes, record::kPkey, kPkey);
  for (const mad::Bits selector : record::kSelectors) mad::set(bytes, selector, record::kExactly);
  mad::set(bytes, record::kMtu, mtu);
  mad::set(bytes, record::kPacketLifetime, packet_lifetime);
  return result;
}

ib_user_path_rec Path::describe() const {
  ib_user_path_rec result{.flow_label = htonl(flow_label),
                          .reversible = 1,
                          .mtu = mtu,
                          .pkey = kPkey,
                          .hop_limit = hop_limit,
                          .traffic_class = traffic_class,
                          .mtu_selector = record::kExactly,
                          .rate_selector = record::kExactly,
                          .packet_life_time_selector = record::kExactly,
                          .packet_life_time = packet_lifetime};
  std::ranges::copy(dgid, result.dgid);
  std::ranges::copy(source.gid, result.sgid);
  return result;
}

ib_uverbs_ah_attr Path::ah_attr() const {
  ib_uverbs_ah_attr result{.grh = {.flow_label = flow_label,
                                   .sgid_index = source.gid_index,
                                   .hop_limit = hop_limit,
                                   .traffic_class = traffic_class},
                           .is_global = 1,
                           .port_num = source.port_num()};
  std::ranges::copy(dgid, result.grh.dgid);
  return result;
}

}  // namespace hblsim::kernel::cm
