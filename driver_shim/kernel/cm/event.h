// What a program reads from an event channel.
#pragma once

#include <rdma/rdma_user_cm.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace hblsim::kernel::cm {

// The kernel's rdma_cm_event_type, which no header of Linux's has.
enum class EventType : std::uint8_t {
  kAddressResolved = 0,
  kAddressError = 1,
  kRouteResolved = 2,
  kConnectRequest = 4,
  kConnectResponse = 5,
  kUnreachable = 7,
  kRejected = 8,
  kEstablished = 9,
  kDisconnected = 10,
  kMulticastJoin = 12,
  kTimewaitExit = 15,
};

constexpr std::string_view name_of(EventType type) {
  constexpr std::array<std::string_view, 16> kNames{
      "ADDR_RESOLVED",   "ADDR_ERROR",       "ROUTE_RESOLVED", "ROUTE_ERROR",
      "CONNECT_REQUEST", "CONNECT_RESPONSE", "CONNECT_ERROR",  "UNREACHABLE",
      "REJECTED",        "ESTABLISHED",      "DISCONNECTED",   "DEVICE_REMOVAL",
      "MULTICAST_JOIN",  "MULTICAST_ERROR",  "ADDR_CHANGE",    "TIMEWAIT_EXIT"};
  return kNames.at(static_cast<unsigned>(type));
}

using Event = rdma_ucm_event_resp;

// `status` is a negated errno, or the peer's reason.
inline Event make_event(EventType type, int status = 0) {
  return {.event = static_cast<std::uint32_t>(type), .status = static_cast<std::uint32_t>(status)};
}
inline EventType type_of(const Event& event) { return static_cast<EventType>(event.event); }

}  // namespace hblsim::kernel::cm
