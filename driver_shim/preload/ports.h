// Ports that are private to the run.
//
// A TCP socket that a program binds to a fixed port, on a wildcard or loopback address, really gets
// a free port on a loopback address that is the run's own. So does a TCP or UDP socket on a card's
// address, and Linux is never given an address of the cards' network. The channel records each
// pair, and every other address that the run binds, so that programs see what Linux would show.
#pragma once

#include <netinet/in.h>

#include <optional>

#include "driver_shim/preload/interfaces.h"

namespace hblsim::preload {

inline constexpr int kLoopbackIndex = 1;

struct Endpoint {
  static Endpoint from(const void* name, socklen_t size);
  // As Linux has them.
  static Endpoint own(int fd);
  static Endpoint peer(int fd);

  // Returns the size that the whole name has.
  socklen_t write(void* name, socklen_t room) const;
  long give_to(long bind_or_connect, long fd) const;
  bool on_cards_network() const { return preload::on_cards_network(address); }

  sa_family_t family = AF_UNSPEC;  // for anything but IP, and addresses on the machine's links
  channel::IpAddress address{};
  in_port_t port = 0;
};

// IPPROTO_TCP or IPPROTO_UDP, if `fd` is such a socket and can have this address; else 0.
int protocol_for(int fd, const Endpoint& endpoint);
inline bool is_tcp(int fd, const Endpoint& endpoint) {
  return protocol_for(fd, endpoint) == IPPROTO_TCP;
}
bool is_udp(int fd);
bool is_this_machine(Endpoint endpoint);

long bind_port(int fd, const Endpoint& wanted);
long listen_tcp(int fd, int backlog);
// To a socket of the run. Empty if there is none.
std::optional<long> connect_inside_run(int fd, const Endpoint& target);
// Turns an address of the cards' network into the real one to which `fd` must send, or fails.
long aim_datagrams(int fd, Endpoint& target);
// A UDP socket has been connected to something else.
void forget_target(int fd);

// The card's interface that SO_BINDTODEVICE has named, or null.
const Interface* bound_device(int fd);
long set_bound_device(int fd, const Interface* interface);
// Whether the socket is bound to a card's address or interface, from which `target` is out of
// reach.
bool leaves_card(int fd, const Endpoint& target);
// Whether Linux would send its packets out of an interface of the machine, even those for loopback.
bool is_pinned_outside(int fd);

// What getsockname and getpeername should say.
Endpoint visible_name(int fd);
Endpoint visible_peer(int fd);
// And recvfrom.
Endpoint visible_sender(int fd, const Endpoint& real);
// Whether the program has set IPV6_V6ONLY on a private socket, which really cannot have it.
bool is_privately_ipv6_only(int fd);

// Whether only the run's own programs can be at a socket's other end.
bool stays_inside_run(int fd);
// False for the sockets that libc opens and closes just to ask Linux something.
bool may_have_peer(int fd);
// Nagle's algorithm would hold a small write back for a span of wall time.
void push_small_segments(int fd);

}  // namespace hblsim::preload
