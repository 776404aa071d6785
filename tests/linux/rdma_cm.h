// What the questions on rdma_cm share. Both ends of each connection are at 198.18.0.1.
#pragma once

#include <rdma/rdma_cma.h>

#include <array>
#include <memory>

#include "tests/linux/checks.h"

namespace hblsim::test {

inline constexpr const char* kOwnAddress = "198.18.0.1";

struct SocketAddress {
  explicit SocketAddress(const char* text = kOwnAddress, std::uint16_t port = 0);
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage{};
};
// Without the port.
std::string text_of(const sockaddr* address);

using Id = std::shared_ptr<rdma_cm_id>;

struct EventChannel {
  EventChannel() = default;
  ~EventChannel() { rdma_destroy_event_channel(events); }
  EventChannel(const EventChannel&) = delete;
  EventChannel& operator=(const EventChannel&) = delete;

  Id create(rdma_port_space space = RDMA_PS_TCP) const;
  Id bound(SocketAddress address, rdma_port_space space = RDMA_PS_TCP) const;
  Id listener(std::uint16_t port, int backlog = 0, rdma_port_space space = RDMA_PS_TCP) const;
  // Takes a new id as far as RDMA_CM_EVENT_ROUTE_RESOLVED.
  Id route(Id id, SocketAddress to);
  Id routed(std::uint16_t port, rdma_port_space space = RDMA_PS_TCP) {
    return route(create(space), SocketAddress(kOwnAddress, port));
  }

  // The next event's name and status, or "none". It is acknowledged, and copied to `last`.
  std::string next(int timeout_ms = 20'000);
  // The id of the connection request that must come next.
  Id request();

  rdma_event_channel* events = need(rdma_create_event_channel(), "rdma_create_event_channel");
  rdma_cm_event last{};
  std::string private_data;  // of `last`: its length, and its text
};

}  // namespace hblsim::test
