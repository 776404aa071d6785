// Reads and writes that could block: on pipes, sockets, terminals and event descriptors.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <span>

#include "driver_shim/preload/blocking.h"
#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/descriptors.h"
#include "driver_shim/preload/devices.h"
#include "driver_shim/preload/io.h"
#include "driver_shim/preload/ports.h"

namespace hblsim::preload {
namespace {

std::size_t total_bytes(const msghdr& message) {
  std::size_t total = 0;
  for (std::size_t i = 0; i < message.msg_iovlen; ++i) total += message.msg_iov[i].iov_len;
  return total;
}

// The first piece of what is left of a message after `done` bytes.
iovec piece_after(const msghdr& message, std::size_t done) {
  for (std::size_t i = 0; i < message.msg_iovlen; ++i) {
    const iovec& piece = message.msg_iov[i];
    if (done < piece.iov_len)
      return {static_cast<char*>(piece.iov_base) + done, piece.iov_len - done};
    done -= piece.iov_len;
  }
  return {};
}

// Moves a message with `move`, which never blocks; and if `whole`, goes on until all has gone.
template <class Move>
long transfer(const Descriptor& descriptor, const Operation& operation, msghdr& message, bool whole,
              Move move) {
  std::size_t done = 0;
  const long result = perform(descriptor, operation, [&] {
    for (;;) {
      iovec piece = done == 0 ? iovec{} : piece_after(message, done);
      msghdr rest{.msg_iov = &piece, .msg_iovlen = 1};
      const long moved = move(done == 0 ? message : rest);
      if (moved <= 0) return moved;
      done += moved;
      // Either end may be waiting: for these bytes, or for the room that they leave.
      if (!descriptor.standard) call(Op::kSent);
      if (!whole || done >= total_bytes(message)) return moved;
    }
  });
  return done > 0 ? static_cast<long>(done) : result;
}

long receive(const Descriptor& descriptor, msghdr& message, int flags) {
  const int fd = descriptor.fd;
  const Operation operation{descriptor.is_socket() ? "a read of a socket" : "a read", SO_RCVTIMEO,
                            (flags & (MSG_DONTWAIT | MSG_ERRQUEUE)) != 0};
  int type = 0;
  socklen_t size = sizeof type;
  if ((flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL) {
    sys(SYS_getsockopt, fd, SOL_SOCKET, SO_TYPE, &type, &size);
  }
  return transfer(descriptor, operation, message, type == SOCK_STREAM, [&](msghdr& part) -> long {
    if (descriptor.is_socket()) return sys(SYS_recvmsg, fd, &part, flags | MSG_DONTWAIT);
    if (!is_nonblocking(fd) && !is_ready(fd, POLLIN)) return -EAGAIN;
    return sys(SYS_readv, fd, part.msg_iov, part.msg_iovlen);
  });
}

long write_without_blocking(int fd, const msghdr& message) {
  if (is_nonblocking(fd)) return sys(SYS_writev, fd, message.msg_iov, message.msg_iovlen);
  if (!is_ready(fd, POLLOUT)) return -EAGAIN;
  if (total_bytes(message) <= PIPE_BUF)
    return sys(SYS_writev, fd, message.msg_iov, message.msg_iovlen);
  const iovec piece = piece_after(message, 0);
  return sys(SYS_write, fd, piece.iov_base, std::min<std::size_t>(piece.iov_len, PIPE_BUF));
}

long transmit(const Descriptor& descriptor, msghdr message, int flags) {
  if (descriptor.is_socket()) spend(settings().socket_send);
  const Operation operation{descriptor.is_socket() ? "a write to a socket" : "a write", SO_SNDTIMEO,
                            (flags & MSG_DONTWAIT) != 0};
  return transfer(descriptor, operation, message, true, [&](msghdr& part) {
    if (!descriptor.is_socket()) return write_without_blocking(descriptor.fd, part);
    const long sent = sys(SYS_sendmsg, descriptor.fd, &part, flags | MSG_DONTWAIT);
    if (sent > 0) push_small_segments(descriptor.fd);
    return sent;
  });
}

// libc asks Linux about interfaces in many functions. The answers come at once, as from a file.
bool talks_to_linux(const Descriptor& descriptor) {
  return descriptor.is_socket() &&
         socket_option(descriptor.fd, SOL_SOCKET, SO_DOMAIN) == AF_NETLINK;
}

bool has_access(int fd, int other_only) {
  return (sys(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) != other_only;
}

Served read_vector(int fd, const iovec* pieces, std::size_t count, bool dont_wait = false) {
  if (!in_lockstep() && (session.channel->files.used == 0 || session.joined)) return {};
  const Descriptor descriptor(fd);
  if (descriptor.fake != nullptr && count > 0) {
    return read_fake_file(fd, *descriptor.fake, pieces->iov_base, pieces->iov_len);
  }
  if (!in_lockstep() || count > IOV_MAX) return {};
  const bool like_terminal = descriptor.type == S_IFCHR || talks_to_linux(descriptor);
  const bool may_block = like_terminal ? !is_ready(fd, POLLIN) : descriptor.is_stream();
  msghdr message{.msg_iov = const_cast<iovec*>(pieces), .msg_iovlen = count};
  if (!may_block || !has_access(fd, O_WRONLY) || total_bytes(message) == 0) return {};
  return receive(descriptor, message, dont_wait ? MSG_DONTWAIT : 0);
}

// Writes to the run's own output cost nothing, so that redirecting it changes no result.
bool writes_in_lockstep(const Descriptor& descriptor) {
  return descriptor.is_stream() && !descriptor.standard && !talks_to_linux(descriptor) &&
         has_access(descriptor.fd, O_RDONLY);
}

Served write_vector(int fd, const iovec* pieces, std::size_t count, bool dont_wait = false) {
  const Descriptor descriptor(fd);
  if (descriptor.fake != nullptr) {
    if (!has_access(fd, O_RDONLY)) return -EBADF;
    return count > 0 ? write_fake_file(fd, *descriptor.fake, pieces->iov_base, pieces->iov_len) : 0;
  }
  if (!writes_in_lockstep(descriptor) || count > IOV_MAX) return {};
  return transmit(descriptor, {.msg_iov = const_cast<iovec*>(pieces), .msg_iovlen = count},
                  dont_wait ? MSG_DONTWAIT : 0);
}

long receive_message(int fd, msghdr& message, int flags) {
  const Descriptor descriptor(fd);
  const bool direct =
      !descriptor.is_socket() || (talks_to_linux(descriptor) && is_ready(fd, POLLIN));
  return direct ? sys(SYS_recvmsg, fd, &message, flags) : receive(descriptor, message, flags);
}

long send_message(int fd, const msghdr& message, int flags) {
  const Descriptor descriptor(fd);
  const bool direct = !descriptor.is_socket() || talks_to_linux(descriptor);
  return direct ? sys(SYS_sendmsg, fd, &message, flags) : transmit(descriptor, message, flags);
}

long receive_from(const SystemCall& call, iovec piece) {
  auto* const size = call.args[4] != 0 ? call.arg<socklen_t*>(5) : nullptr;
  msghdr message{size != nullptr ? call.arg<void*>(4) : nullptr, size != nullptr ? *size : 0,
                 &piece, 1};
  const long result = receive_message(call.arg<int>(0), message, call.arg<int>(3));
  if (size != nullptr && result >= 0) *size = message.msg_namelen;
  return result;
}

// As in Linux, recvmmsg looks at its timeout only after each message.
long move_messages(const SystemCall& call) {
  const bool receives = call.number == SYS_recvmmsg;
  auto* const limit = receives ? call.arg<timespec*>(4) : nullptr;
  if (!is_valid(limit)) return -EINVAL;
  const Moment deadline = deadline_after(limit);
  const int fd = call.arg<int>(0);
  int flags = call.arg<int>(3);
  long done = 0;
  for (mmsghdr& message :
       std::span(call.arg<mmsghdr*>(1), std::min<unsigned>(call.arg<unsigned>(2), IOV_MAX))) {
    const long bytes = receives ? receive_message(fd, message.msg_hdr, flags & ~MSG_WAITFORONE)
                                : send_message(fd, message.msg_hdr, flags);
    if (bytes < 0) return done > 0 ? done : bytes;
    message.msg_len = static_cast<unsigned>(bytes);
    ++done;
    if (receives && (flags & MSG_WAITFORONE) != 0) flags |= MSG_DONTWAIT;
    if (limit != nullptr) *limit = time_until(deadline);
    if (local_time() >= deadline) break;
  }
  return done;
}

// sendfile, splice and tee. Linux may move fewer bytes than was asked, so one go is enough.
Served move_between(const SystemCall& call, const Descriptor& from, const Descriptor& to,
                    bool dont_wait) {
  const bool sends = writes_in_lockstep(to);
  if (!sends && !from.is_stream()) return {};
  const Descriptor& awaited =
      from.is_stream() && (!sends || !is_ready(from.fd, POLLIN)) ? from : to;
  const Operation operation{"splice", &awaited == &to ? SO_SNDTIMEO : SO_RCVTIMEO, dont_wait};
  const long moved = perform(awaited, operation, [&]() -> long {
    if (!is_ready(from.fd, POLLIN)) return -EAGAIN;
    const long flags = sys(SYS_fcntl, to.fd, F_GETFL);
    if (sends) sys(SYS_fcntl, to.fd, F_SETFL, flags | O_NONBLOCK);
    const long result = call.run();
    if (sends) sys(SYS_fcntl, to.fd, F_SETFL, flags);
    return result;
  });
  if (moved > 0) {
    push_small_segments(to.fd);
    preload::call(Op::kSent);
  }
  return moved;
}

Served send_outside_lockstep(const SystemCall& call) {
  if (session.channel->ports.used == 0) return {};
  const long result = call.run();
  if (result > 0) push_small_segments(call.arg<int>(0));
  return result;
}

}  // namespace

Moment socket_deadline(int fd, int option) {
  timeval limit{};
  socklen_t size = sizeof limit;
  sys(SYS_getsockopt, fd, SOL_SOCKET, option, &limit, &size);
  const timespec span{limit.tv_sec, limit.tv_usec * 1000};
  return span.tv_sec == 0 && span.tv_nsec == 0 ? channel::kNoDeadline : deadline_after(&span);
}

Served serve_io_call(SystemCall& call) {
  const int fd = call.arg<int>(0);
  iovec piece{call.arg<void*>(1), call.arg<std::size_t>(2)};
  const auto* const pieces = call.arg<const iovec*>(1);
  const bool at_position = call.args[3] == -1;
  switch (call.number) {
    case SYS_read:
      return read_vector(fd, &piece, 1);
    case SYS_readv:
      return read_vector(fd, pieces, call.args[2]);
    case SYS_preadv2:
      if (!at_position) return {};
      return read_vector(fd, pieces, call.args[2], (call.args[5] & RWF_NOWAIT) != 0);
    case SYS_write:
      // A forked child joins here, if it begins by using its parent's event channel.
      if (!session.joined && fake_file(fd) != nullptr) break;
      [[fallthrough]];
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
      if (!in_lockstep()) return send_outside_lockstep(call);
      break;
    default:
      if (!in_lockstep()) return {};
  }
  switch (call.number) {
    case SYS_write:
      return write_vector(fd, &piece, 1);
    case SYS_writev:
      return write_vector(fd, pieces, call.args[2]);
    case SYS_pwritev2:
      if (!at_position) return {};
      return write_vector(fd, pieces, call.args[2], (call.args[5] & RWF_NOWAIT) != 0);
    case SYS_recvfrom:
      return receive_from(call, piece);
    case SYS_recvmsg:
      return receive_message(fd, *call.arg<msghdr*>(1), call.arg<int>(2));
    case SYS_sendto:
      return send_message(fd, {call.arg<void*>(4), call.arg<socklen_t>(5), &piece, 1},
                          call.arg<int>(3));
    case SYS_sendmsg:
      return send_message(fd, *call.arg<const msghdr*>(1), call.arg<int>(2));
    case SYS_recvmmsg:
    case SYS_sendmmsg:
      return move_messages(call);
    case SYS_sendfile:
      return move_between(call, Descriptor(call.arg<int>(1)), Descriptor(fd), false);
    case SYS_splice:
      return move_between(call, Descriptor(fd), Descriptor(call.arg<int>(2)),
                          (call.args[5] & SPLICE_F_NONBLOCK) != 0);
    case SYS_tee:
      return move_between(call, Descriptor(fd), Descriptor(call.arg<int>(1)),
                          (call.args[3] & SPLICE_F_NONBLOCK) != 0);
    default:
      return {};
  }
}

}  // namespace hblsim::preload
