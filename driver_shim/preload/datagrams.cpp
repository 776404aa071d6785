// The addresses that come with a send or a receive, if they are of the cards' network. See ports.h.
#include <sys/socket.h>

#include <climits>

#include "driver_shim/preload/descriptors.h"
#include "driver_shim/preload/ports.h"

namespace hblsim::preload {
namespace {

long pass_on(SystemCall call) {
  const Served result = serve_io_call(call);
  return result ? *result : call.run();
}

// Linux takes an IPv4 socket's AF_UNSPEC for AF_INET.
Endpoint target_of(int fd, const msghdr& message) {
  if (message.msg_name == nullptr || message.msg_namelen < sizeof(sockaddr_in)) return {};
  sockaddr_in four{};
  std::memcpy(&four, message.msg_name, sizeof four);
  if (four.sin_family != AF_UNSPEC) return Endpoint::from(message.msg_name, message.msg_namelen);
  if (socket_option(fd, SOL_SOCKET, SO_DOMAIN) != AF_INET) return {};
  four.sin_family = AF_INET;
  return Endpoint::from(&four, sizeof four);
}

bool names_outside_interface(msghdr& message) {
  for (cmsghdr* each = CMSG_FIRSTHDR(&message); each != nullptr;
       each = CMSG_NXTHDR(&message, each)) {
    if (each->cmsg_level != IPPROTO_IP || each->cmsg_type != IP_PKTINFO ||
        each->cmsg_len < CMSG_LEN(sizeof(in_pktinfo))) {
      continue;
    }
    in_pktinfo info{};
    std::memcpy(&info, CMSG_DATA(each), sizeof info);
    if (info.ipi_ifindex > kLoopbackIndex) return true;
  }
  return false;
}

Served send_to_cards(const SystemCall& call, msghdr message, int flags) {
  const int fd = call.arg<int>(0);
  const Endpoint target = target_of(fd, message);
  if (!target.on_cards_network()) return leaves_card(fd, target) ? -ENETUNREACH : Served{};
  sockaddr_in6 name{};
  if (protocol_for(fd, target) == IPPROTO_TCP) {
    if ((flags & MSG_FASTOPEN) != 0) return -EOPNOTSUPP;  // as where it is switched off
    message.msg_name = nullptr;                           // else TCP ignores it
    message.msg_namelen = 0;
  } else {
    if (names_outside_interface(message)) return -EHOSTUNREACH;
    Endpoint real = target;
    if (const long error = aim_datagrams(fd, real)) return error;
    message.msg_name = &name;
    message.msg_namelen = real.write(&name, sizeof name);
  }
  return pass_on({SYS_sendmsg, {fd, reinterpret_cast<long>(&message), flags}, call.context});
}

std::span<mmsghdr> messages_of(const SystemCall& call) {
  return {call.arg<mmsghdr*>(1), std::min<unsigned>(call.arg<unsigned>(2), IOV_MAX)};
}

Served send_many(const SystemCall& call) {
  const int fd = call.arg<int>(0);
  const int flags = call.arg<int>(3);
  if (std::ranges::none_of(messages_of(call), [&](const mmsghdr& one) {
        const Endpoint target = target_of(fd, one.msg_hdr);
        return target.on_cards_network() || leaves_card(fd, target);
      })) {
    return {};
  }
  long done = 0;
  for (mmsghdr& one : messages_of(call)) {
    Served bytes = send_to_cards(call, one.msg_hdr, flags);
    if (!bytes)
      bytes = pass_on({SYS_sendmsg, {fd, reinterpret_cast<long>(&one), flags}, call.context});
    if (*bytes < 0) return done > 0 ? done : *bytes;
    one.msg_len = static_cast<unsigned>(*bytes);
    ++done;
  }
  return done;
}

// A name that did not fit stays as it is.
void translate_sender(int fd, void* name, socklen_t room, socklen_t size) {
  const Endpoint real = size <= room ? Endpoint::from(name, size) : Endpoint{};
  if (real.family != AF_UNSPEC) visible_sender(fd, real).write(name, room);
}

[[gnu::noinline]] long receive_many(const SystemCall& call, std::span<mmsghdr> messages) {
  std::array<std::uint8_t, IOV_MAX> rooms{};
  for (std::size_t i = 0; i < messages.size(); ++i)
    rooms[i] = static_cast<std::uint8_t>(std::min(messages[i].msg_hdr.msg_namelen, 255U));
  const long result = pass_on(call);
  for (long i = 0; i < result; ++i) {
    const msghdr& message = messages[i].msg_hdr;
    translate_sender(call.arg<int>(0), message.msg_name, rooms[i], message.msg_namelen);
  }
  return result;
}

long receive_one(const SystemCall& call, void* name, const socklen_t& size) {
  const socklen_t room = size;
  const long result = pass_on(call);
  if (result >= 0) translate_sender(call.arg<int>(0), name, room, size);
  return result;
}

}  // namespace

Served serve_datagram_call(SystemCall& call) {
  const int fd = call.arg<int>(0);
  switch (call.number) {
    case SYS_sendto: {
      iovec piece{call.arg<void*>(1), call.arg<std::size_t>(2)};
      return send_to_cards(call, {call.arg<void*>(4), call.arg<socklen_t>(5), &piece, 1},
                           call.arg<int>(3));
    }
    case SYS_sendmsg:
      return send_to_cards(call, *call.arg<const msghdr*>(1), call.arg<int>(2));
    case SYS_sendmmsg:
      return send_many(call);
    case SYS_recvfrom:
      if (call.args[4] == 0 || !is_udp(fd)) return {};
      return receive_one(call, call.arg<void*>(4), *call.arg<const socklen_t*>(5));
    case SYS_recvmsg: {
      if (!is_udp(fd)) return {};
      const msghdr& message = *call.arg<const msghdr*>(1);
      return receive_one(call, message.msg_name, message.msg_namelen);
    }
    case SYS_recvmmsg:
      return is_udp(fd) ? receive_many(call, messages_of(call)) : Served{};
    default:
      return {};
  }
}

}  // namespace hblsim::preload
