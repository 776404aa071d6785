// Binding, connecting and accepting. See ports.h.
#include <net/if.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/io.h"
#include "driver_shim/preload/ports.h"

namespace hblsim::preload {
namespace {

// How long a connect waits for a listener while other programs are still moving.
constexpr int kWallTimeoutMs = 10'000;

long announce(long result) {
  if (in_lockstep()) call(Op::kSent);
  return result;
}

long connect_in_lockstep(int fd, const Endpoint& target, std::uint64_t handled) {
  channel::Wait wait =
      waiting_for_io("connect, for a listener",
                     std::min(deadline_after(&kListenerWait), socket_deadline(fd, SO_SNDTIMEO)));
  wait.connect = true;
  long result = 0;
  const auto attempt = [&] {
    return (result = connect_inside_run(fd, target).value_or(-ECONNREFUSED)) != -ECONNREFUSED;
  };
  return block(wait, OnSignal::kMayRestart, attempt, handled) == EINTR ? -EINTR : result;
}

long connect_outside_lockstep(int fd, const Endpoint& target) {
  channel::Channel& channel = *session.channel;
  const std::uint32_t deadlocks = channel.deadlocks;
  constexpr int kStepMs = 100;
  long result = -ECONNREFUSED;
  ++channel.free_connectors;
  for (int waited_ms = 0; waited_ms < kWallTimeoutMs; waited_ms += kStepMs) {
    const std::uint32_t listeners = channel.new_listeners;
    result = connect_inside_run(fd, target).value_or(-ECONNREFUSED);
    if (result != -ECONNREFUSED || channel.deadlocks != deadlocks) break;
    channel::futex_wait(channel.new_listeners, listeners, kStepMs * 1000);
  }
  --channel.free_connectors;
  return result;
}

long connect_tcp(const SystemCall& call, int fd, const Endpoint& target) {
  const std::uint64_t handled = signals_handled();
  if (in_lockstep()) {
    spend(settings().socket_send);
    catch_up();
  }
  Served inside;
  if (target.port != 0 && is_this_machine(target)) {
    if (is_nonblocking(fd)) {
      inside = connect_inside_run(fd, target);
    } else if (const long waited = in_lockstep() ? connect_in_lockstep(fd, target, handled)
                                                 : connect_outside_lockstep(fd, target);
               waited != -ECONNREFUSED) {
      inside = waited;
    }
  }
  if (!inside && target.on_cards_network())
    inside = is_this_machine(target) ? -ECONNREFUSED : -EHOSTUNREACH;
  const long result = inside ? *inside : call.run();
  return result == 0 || result == -EINPROGRESS ? announce(result) : result;
}

Served connect_socket(const SystemCall& call, int fd) {
  Endpoint target = Endpoint::from(call.arg<const void*>(1), call.arg<socklen_t>(2));
  const int protocol = protocol_for(fd, target);
  if (leaves_card(fd, target)) return -ENETUNREACH;
  if (target.on_cards_network() && is_pinned_outside(fd)) return -EHOSTUNREACH;
  if (protocol == IPPROTO_TCP) return connect_tcp(call, fd, target);
  if (target.on_cards_network()) {
    const long error = aim_datagrams(fd, target);
    return error != 0 ? error : target.give_to(SYS_connect, fd);
  }
  if (protocol == IPPROTO_UDP) {
    const long result = call.run();
    if (result == 0) forget_target(fd);
    return result;
  }
  if (!in_lockstep()) return {};
  const long result = call.run();
  if (result != 0 || !may_have_peer(fd)) return result;
  spend(settings().socket_send);
  return announce(result);
}

// Puts back, in a name that Linux has given, what the program would see without the shim.
void translate(const Endpoint& seen, const SystemCall& call, socklen_t room) {
  if (seen.family != AF_UNSPEC && call.args[1] != 0) seen.write(call.arg<void*>(1), room);
}

socklen_t room_for_name(const SystemCall& call) {
  return call.args[1] != 0 ? *call.arg<const socklen_t*>(2) : 0;
}

long accept_connection(const SystemCall& call, int fd) {
  const socklen_t room = room_for_name(call);
  const bool waits = in_lockstep() && socket_option(fd, SOL_SOCKET, SO_ACCEPTCONN) != 0;
  const long result = !waits ? call.run() : perform(Descriptor(fd), {"accept", SO_RCVTIMEO}, [&] {
    return is_ready(fd, POLLIN) ? call.run() : -EAGAIN;
  });
  if (result < 0) return result;
  translate(visible_peer(static_cast<int>(result)), call, room);
  if (waits && !stays_inside_run(static_cast<int>(result))) report_outside_input();
  return result;
}

Served bind_socket(const SystemCall& call, int fd) {
  const Endpoint wanted = Endpoint::from(call.arg<const void*>(1), call.arg<socklen_t>(2));
  const int protocol = protocol_for(fd, wanted);
  if (protocol == 0) return wanted.on_cards_network() ? -EADDRNOTAVAIL : Served{};
  if (in_lockstep() && wanted.port != 0 && (protocol == IPPROTO_TCP || wanted.on_cards_network()))
    catch_up();
  return bind_port(fd, wanted);
}

bool names_device(const SystemCall& call) {
  return call.arg<int>(1) == SOL_SOCKET &&
         (call.arg<int>(2) == SO_BINDTODEVICE || call.arg<int>(2) == SO_BINDTOIFINDEX);
}

long bind_to_device(const SystemCall& call, int fd) {
  const netlink::Raw value(call.arg<const std::uint8_t*>(3),
                           std::clamp(call.arg<int>(4), 0, IFNAMSIZ - 1));
  const Interface* const interface = call.arg<int>(2) == SO_BINDTODEVICE
                                         ? interface_named(netlink::text(value))
                                         : interface_numbered(netlink::read<int>(value));
  const long result = interface != nullptr
                          ? sys(SYS_setsockopt, fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof "lo")
                          : call.run();
  return result != 0 ? result : set_bound_device(fd, interface);
}

Served tell_device(const SystemCall& call, int fd) {
  const Interface* const interface = bound_device(fd);
  if (interface == nullptr) return {};
  socklen_t& size = *call.arg<socklen_t*>(4);
  const bool by_name = call.arg<int>(2) == SO_BINDTODEVICE;
  if (size < (by_name ? IFNAMSIZ : sizeof(int))) return -EINVAL;
  size = by_name ? static_cast<socklen_t>(std::strlen(interface->name.data()) + 1) : sizeof(int);
  std::memcpy(call.arg<void*>(3),
              by_name ? static_cast<const void*>(&interface->name) : &interface->index, size);
  return 0;
}

}  // namespace

Served serve_socket_call(SystemCall& call) {
  const int fd = call.arg<int>(0);
  switch (call.number) {
    case SYS_bind:
      return bind_socket(call, fd);
    case SYS_listen: {
      if (in_lockstep()) catch_up();
      const long result =
          is_tcp(fd, Endpoint::own(fd)) ? listen_tcp(fd, call.arg<int>(1)) : call.run();
      channel::post(session.channel->new_listeners);
      return announce(result);
    }
    case SYS_connect:
      return connect_socket(call, fd);
    case SYS_accept:
    case SYS_accept4:
      return accept_connection(call, fd);
    case SYS_getsockname:
    case SYS_getpeername: {
      const socklen_t room = room_for_name(call);
      const long result = call.run();
      if (result == 0 && protocol_for(fd, Endpoint::own(fd)) != 0) {
        translate(call.number == SYS_getsockname ? visible_name(fd) : visible_peer(fd), call, room);
      }
      return result;
    }
    case SYS_setsockopt:
      return names_device(call) ? bind_to_device(call, fd) : Served{};
    case SYS_getsockopt: {
      if (names_device(call)) return tell_device(call, fd);
      if (call.arg<int>(1) != IPPROTO_IPV6 || call.arg<int>(2) != IPV6_V6ONLY) return {};
      const long result = call.run();
      if (result == 0 && *call.arg<socklen_t*>(4) > 0 && is_privately_ipv6_only(fd))
        *call.arg<char*>(3) = 1;
      return result;
    }
    case SYS_shutdown:
      if (!in_lockstep()) return {};
      catch_up();
      return announce(call.run());
    default:
      return {};
  }
}

}  // namespace hblsim::preload
