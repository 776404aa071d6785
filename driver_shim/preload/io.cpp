// Reads and writes that could block: on pipes, sockets, terminals and event descriptors.
#include <fcntl.h>
#include <poll.h>
#include <stdio_ext.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>

#include "driver_shim/preload/blocking.h"
#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/descriptors.h"
#include "driver_shim/preload/devices.h"
#include "driver_shim/preload/hook.h"
#include "driver_shim/preload/io.h"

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
ssize_t transfer(const Descriptor& descriptor, const Operation& operation, msghdr& message,
                 bool whole, Move move) {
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
  return done > 0 ? static_cast<ssize_t>(done) : libc_result(result);
}

ssize_t receive(const Descriptor& descriptor, msghdr& message, int flags) {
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

ssize_t transmit(const Descriptor& descriptor, msghdr message, int flags) {
  if (descriptor.is_socket()) charge(settings().socket_send);
  const Operation operation{descriptor.is_socket() ? "a write to a socket" : "a write", SO_SNDTIMEO,
                            (flags & MSG_DONTWAIT) != 0};
  return transfer(descriptor, operation, message, true, [&](msghdr& part) {
    return descriptor.is_socket() ? sys(SYS_sendmsg, descriptor.fd, &part, flags | MSG_DONTWAIT)
                                  : write_without_blocking(descriptor.fd, part);
  });
}

// `real` does the job wherever lockstep has no part in it.
template <class Real>
ssize_t read_vector(int fd, const iovec* pieces, std::size_t count, Real real) {
  const bool may_be_fake = attach() != nullptr && session.channel->files.used > 0;
  if (!in_lockstep() && (!may_be_fake || session.joined)) return real();
  const Descriptor descriptor(fd);
  if (descriptor.fake != nullptr && count > 0) {
    return read_fake_file(fd, *descriptor.fake, pieces->iov_base, pieces->iov_len);
  }
  const bool is_terminal = descriptor.type == S_IFCHR && !is_ready(fd, POLLIN);
  const bool may_block = descriptor.is_stream() || is_terminal;
  msghdr message{.msg_iov = const_cast<iovec*>(pieces), .msg_iovlen = count};
  const bool readable = may_block && (sys(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) != O_WRONLY;
  if (!in_lockstep() || !readable || count > IOV_MAX || total_bytes(message) == 0) return real();
  return receive(descriptor, message, 0);
}

// Writes to the run's own output cost nothing, so that redirecting it changes no result.
template <class Real>
ssize_t write_vector(int fd, const iovec* pieces, std::size_t count, Real real) {
  if (!in_lockstep()) return real();
  const Descriptor descriptor(fd);
  if (descriptor.fake != nullptr) return fail(EINVAL);
  if (!descriptor.is_stream() || descriptor.standard || count > IOV_MAX ||
      (sys(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) == O_RDONLY) {
    return real();
  }
  return transmit(descriptor, {.msg_iov = const_cast<iovec*>(pieces), .msg_iovlen = count}, 0);
}

// stdio reads where no hook sees it. One that may block is made outside lockstep.
template <class Read>
auto read_stream(FILE* stream, Read read) {
  if (!in_lockstep() || stream->_IO_read_ptr < stream->_IO_read_end || stream->_fileno < 0) {
    return read();
  }
  const Descriptor descriptor(stream->_fileno);
  if (!descriptor.is_stream() && descriptor.type != S_IFCHR) return read();
  catch_up();
  return is_ready(descriptor.fd, POLLIN) ? read() : outside_lockstep(read);
}

}  // namespace

Picoseconds socket_deadline(int fd, int option) {
  timeval limit{};
  socklen_t size = sizeof limit;
  sys(SYS_getsockopt, fd, SOL_SOCKET, option, &limit, &size);
  const timespec span{limit.tv_sec, limit.tv_usec * 1000};
  return span.tv_sec == 0 && span.tv_nsec == 0 ? channel::kNever : deadline_after(&span);
}

HOOK(ssize_t, read, (int fd, void* into, std::size_t bytes)) {
  const iovec piece{into, bytes};
  return read_vector(fd, &piece, 1, [&] { return REAL(read)(fd, into, bytes); });
}

HOOK(ssize_t, __read_chk, (int fd, void* into, std::size_t bytes, std::size_t size)) {
  if (bytes > size) __chk_fail();
  return hook_read(fd, into, bytes);
}

HOOK(ssize_t, readv, (int fd, const iovec* pieces, int count)) {
  return read_vector(fd, pieces, count, [&] { return REAL(readv)(fd, pieces, count); });
}

HOOK(ssize_t, write, (int fd, const void* from, std::size_t bytes)) {
  const iovec piece{const_cast<void*>(from), bytes};
  return write_vector(fd, &piece, 1, [&] { return REAL(write)(fd, from, bytes); });
}

HOOK(ssize_t, writev, (int fd, const iovec* pieces, int count)) {
  return write_vector(fd, pieces, count, [&] { return REAL(writev)(fd, pieces, count); });
}

HOOK(int, eventfd_read, (int fd, eventfd_t* value)) {
  return hook_read(fd, value, sizeof *value) == sizeof *value ? 0 : -1;
}

HOOK(int, eventfd_write, (int fd, eventfd_t value)) {
  return hook_write(fd, &value, sizeof value) == sizeof value ? 0 : -1;
}

HOOK(ssize_t, recvmsg, (int fd, msghdr* message, int flags)) {
  if (!in_lockstep() || message == nullptr) return REAL(recvmsg)(fd, message, flags);
  const Descriptor descriptor(fd);
  return descriptor.is_socket() ? receive(descriptor, *message, flags)
                                : REAL(recvmsg)(fd, message, flags);
}

HOOK(ssize_t, recvfrom,
     (int fd, void* into, std::size_t bytes, int flags, sockaddr* peer, socklen_t* peer_size)) {
  if (!in_lockstep()) return REAL(recvfrom)(fd, into, bytes, flags, peer, peer_size);
  iovec piece{into, bytes};
  const bool named = peer != nullptr && peer_size != nullptr;
  msghdr message{named ? peer : nullptr, named ? *peer_size : 0, &piece, 1};
  const ssize_t result = hook_recvmsg(fd, &message, flags);
  if (named && result >= 0) *peer_size = message.msg_namelen;
  return result;
}

HOOK(ssize_t, __recvfrom_chk,
     (int fd, void* into, std::size_t bytes, std::size_t size, int flags, sockaddr* peer,
      socklen_t* peer_size)) {
  if (bytes > size) __chk_fail();
  return hook_recvfrom(fd, into, bytes, flags, peer, peer_size);
}

HOOK(ssize_t, recv, (int fd, void* into, std::size_t bytes, int flags)) {
  return hook_recvfrom(fd, into, bytes, flags, nullptr, nullptr);
}

HOOK(ssize_t, __recv_chk, (int fd, void* into, std::size_t bytes, std::size_t size, int flags)) {
  return hook___recvfrom_chk(fd, into, bytes, size, flags, nullptr, nullptr);
}

HOOK(ssize_t, sendmsg, (int fd, const msghdr* message, int flags)) {
  if (!in_lockstep() || message == nullptr) return REAL(sendmsg)(fd, message, flags);
  const Descriptor descriptor(fd);
  return descriptor.is_socket() ? transmit(descriptor, *message, flags)
                                : REAL(sendmsg)(fd, message, flags);
}

HOOK(ssize_t, sendto,
     (int fd, const void* from, std::size_t bytes, int flags, const sockaddr* peer,
      socklen_t peer_size)) {
  if (!in_lockstep()) return REAL(sendto)(fd, from, bytes, flags, peer, peer_size);
  iovec piece{const_cast<void*>(from), bytes};
  const msghdr message{const_cast<sockaddr*>(peer), peer_size, &piece, 1};
  return hook_sendmsg(fd, &message, flags);
}

HOOK(ssize_t, send, (int fd, const void* from, std::size_t bytes, int flags)) {
  return hook_sendto(fd, from, bytes, flags, nullptr, 0);
}

HOOK(int, shutdown, (int fd, int how)) {
  if (!in_lockstep()) return REAL(shutdown)(fd, how);
  catch_up();
  const int result = REAL(shutdown)(fd, how);
  call(Op::kSent);
  return result;
}

HOOK(int, fflush, (FILE * stream)) {
  const bool sends =
      in_lockstep() && stream != nullptr && __fpending(stream) > 0 && stream->_fileno >= 0;
  const int result = REAL(fflush)(stream);
  if (sends) {
    const Descriptor descriptor(stream->_fileno);
    if (descriptor.is_stream() && !descriptor.standard) call(Op::kSent);
  }
  return result;
}

HOOK(char*, fgets, (char* into, int room, FILE* stream)) {
  return read_stream(stream, [&] { return REAL(fgets)(into, room, stream); });
}

HOOK(char*, __fgets_chk, (char* into, std::size_t size, int room, FILE* stream)) {
  if (room > 0 && static_cast<std::size_t>(room) > size) __chk_fail();
  return hook_fgets(into, room, stream);
}

HOOK(std::size_t, fread, (void* into, std::size_t size, std::size_t count, FILE* stream)) {
  return read_stream(stream, [&] { return REAL(fread)(into, size, count, stream); });
}

HOOK(ssize_t, getdelim, (char** line, std::size_t* room, int delimiter, FILE* stream)) {
  return read_stream(stream, [&] { return REAL(getdelim)(line, room, delimiter, stream); });
}
HOOK_ALIAS(__getdelim, getdelim);

HOOK(ssize_t, getline, (char** line, std::size_t* room, FILE* stream)) {
  return hook_getdelim(line, room, '\n', stream);
}

HOOK(int, fgetc, (FILE * stream)) {
  return read_stream(stream, [&] { return REAL(fgetc)(stream); });
}
HOOK_ALIAS(getc, fgetc);

}  // namespace hblsim::preload
