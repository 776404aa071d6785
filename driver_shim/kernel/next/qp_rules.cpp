// What the RDMA core and the InfiniBand specification ask of a QP's attributes.
#include <bit>

#include "driver_shim/kernel/base/wiring.h"
#include "driver_shim/kernel/next/qp.h"
#include "formats/roce.h"

namespace hblsim::kernel::next {

std::optional<Destination> multicast_group(const Gid& gid) {
  constexpr std::array<std::uint8_t, 12> kIpv4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};
  std::uint32_t low = 0;
  for (const std::uint8_t byte : std::span(gid).last(4)) low = low << 8 | byte;
  if (gid[0] == 0xFF) return Destination{.mac = 0x3333'0000'0000U | low};
  if (!std::ranges::equal(std::span(gid).first(12), kIpv4Prefix) ||
      !formats::roce::is_multicast_ipv4(low)) {
    return std::nullopt;
  }
  return Destination{.mac = formats::roce::multicast_mac(low), .ipv4 = low};
}

Destination resolve_address(Call& call, const NextDriver& device, const std::string& subject,
                            const ib_uverbs_qp_dest& address) {
  check_range("ah_attr.port_num", address.port_num, 1, device.board().ports());
  if (address.is_global == 0) {
    refuse(EINVAL, "RoCE needs ah_attr.is_global and the peer's GID; use GID index 0");
  }
  check_range("sgid_index", address.sgid_index, 0, formats::ip::kKinds - 1);
  const auto gid = std::bit_cast<Gid>(address.dgid);
  const std::optional<Destination> group = multicast_group(gid);
  if (group) device.require(abi::capability::kMulticast, "a multicast dgid");
  Destination destination = group ? *group : resolve(device.machine(), gid);
  if (destination.ipv4 == 0) {
    refuse(EINVAL, "dgid {} is an IPv6 group; give an IPv4 one, such as ::ffff:239.1.1.1",
           to_string(gid));
  }
  using formats::ip::Kind;
  const Kind source{address.sgid_index}, peer = formats::ip::kind_of(gid);
  if ((source == Kind::kIpv4) != (peer == Kind::kIpv4)) {
    refuse(EINVAL, "dgid {} must be an {} address, as GID {} is", to_string(gid),
           source == Kind::kIpv4 ? "IPv4" : "IPv6", address.sgid_index);
  }
  destination.ip_kinds = formats::ip::Kinds::of(source, peer);
  const PortId own{device.board().site.card, address.port_num - 1U};
  // A port sends to its own address without a cable.
  if (!group && destination.port != own)
    check_route(call, device.machine().topology, subject, own, destination);
  return destination;
}

// The card has no alternate paths.
std::vector<Transition> transitions_of(regs::QpType type) {
  using enum QpState;
  constexpr std::uint32_t kNotify = mask_of({"EN_SQD_ASYNC_NOTIFY"});
  if (type == regs::QpType::kUd) {
    constexpr std::uint32_t kToInit = mask_of({"PKEY_INDEX", "PORT", "QKEY"});
    constexpr std::uint32_t kKeys = mask_of({"PKEY_INDEX", "QKEY"});
    constexpr std::uint32_t kToRts = mask_of({"CUR_STATE", "QKEY"});
    return {{kReset, kInit, kToInit}, {kInit, kInit, 0, kToInit},
            {kInit, kRtr, 0, kKeys},  {kRtr, kRts, mask_of({"SQ_PSN"}), kToRts},
            {kRts, kRts, 0, kToRts},  {kRts, kSqd, 0, kNotify},
            {kSqd, kRts, 0, kToRts},  {kSqd, kSqd, 0, kKeys},
            {kSqe, kRts, 0, kToRts}};
  }

  const bool reliable = type != regs::QpType::kUc;
  const bool requests = reliable && type != regs::QpType::kXrcReceive;
  const bool responds = reliable && type != regs::QpType::kXrcSend;
  const std::uint32_t timeout = reliable ? mask_of({"TIMEOUT"}) : 0;
  const std::uint32_t requester = requests ? kRequesterAttributes : 0;
  const std::uint32_t responder = responds ? kResponderAttributes : 0;
  const std::uint32_t to_rts =
      mask_of({"CUR_STATE", "ACCESS_FLAGS"}) | (responds ? mask_of({"MIN_RNR_TIMER"}) : 0);
  constexpr std::uint32_t kToInit = mask_of({"PKEY_INDEX", "PORT", "ACCESS_FLAGS"});
  constexpr std::uint32_t kRights = mask_of({"PKEY_INDEX", "ACCESS_FLAGS"});
  return {{kReset, kInit, kToInit},
          {kInit, kInit, 0, kToInit},
          {kInit, kRtr, mask_of({"AV", "PATH_MTU", "DEST_QPN", "RQ_PSN"}) | responder, kRights},
          {kRtr, kRts, mask_of({"SQ_PSN"}) | timeout | requester, to_rts},
          {kRts, kRts, 0, to_rts},
          {kRts, kSqd, 0, kNotify},
          {kSqd, kRts, 0, to_rts},
          {kSqe, kRts, 0, to_rts},  // only UC gets there
          {kSqd, kSqd, 0, mask_of({"AV"}) | timeout | kRights | requester | responder}};
}

}  // namespace hblsim::kernel::next
