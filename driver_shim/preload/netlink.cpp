// Netlink sockets. The shim adds the cards' interfaces to what route netlink says, and the fake
// kernel answers RDMA netlink, on a socket that is really one of route netlink.
//
// Only Linux can put a message in a socket. So an answer waits in the process's memory, while the
// acknowledgement of an empty request keeps the socket ready for poll.
#include <sys/mman.h>
#include <sys/socket.h>

#include "driver_shim/preload/descriptors.h"
#include "driver_shim/preload/interfaces.h"
#include "driver_shim/preload/lockstep.h"

namespace hblsim::preload {
namespace {

using netlink::Message;
using netlink::Raw;
using Room = std::span<std::uint8_t>;

// SO_RCVLOWAT means nothing to netlink, so it can mark a socket through dup, fork and exec.
constexpr int kRdmaMark = 0x5244'4d41;
constexpr nlmsghdr kEmptyRequest{sizeof(nlmsghdr), NLMSG_NOOP, NLM_F_REQUEST | NLM_F_ACK, kRdmaMark,
                                 0};
// Linux fills no more of a reader's buffer than a page, until it has seen a larger one.
constexpr std::size_t kDatagramBytes = 3776;
constexpr std::size_t kMostDatagramBytes = 64 << 10;

bool is_netlink(int fd) { return socket_option(fd, SOL_SOCKET, SO_DOMAIN) == AF_NETLINK; }
bool is_rdma(int fd) {
  return socket_option(fd, SOL_SOCKET, SO_RCVLOWAT) == kRdmaMark && is_netlink(fd);
}

// The messages that one socket's reader has yet to get.
class Backlog {
 public:
  static Backlog* of(int fd) {
    if (std::ranges::none_of(all(), [](const Backlog& one) { return one.inode_ != 0; }))
      return nullptr;
    const std::uint64_t inode = socket_inode(fd);
    for (Backlog& one : all()) {
      if (inode != 0 && one.inode_ == inode) return &one;
    }
    return nullptr;
  }

  // Null if too many sockets have one.
  static Backlog* start(int fd) {
    if (Backlog* const known = of(fd)) return known;
    for (Backlog& one : all()) {
      std::uint64_t old = one.inode_;
      const bool vacant = old == 0 || (one.fd_ >= 0 && socket_inode(one.fd_) != old);
      if (!vacant || !one.inode_.compare_exchange_strong(old, socket_inode(fd))) continue;
      one.fd_ = fd;
      one.read_ = one.written_ = 0;
      return &one;
    }
    return nullptr;
  }

  // `write` is given room, and returns how much it needs.
  template <class Write>
  void add(Write write) {
    std::size_t bytes = 0;
    while ((bytes = write(room())) > room().size()) reserve(bytes);
    written_ += bytes;
  }

  // Takes over all that Linux has for the socket.
  void drain(int fd) {
    for (;;) {
      reserve(kMostDatagramBytes);
      const long bytes = sys(SYS_recvfrom, fd, room().data(), room().size(), MSG_DONTWAIT, 0, 0);
      if (bytes <= 0) return;
      const Message first(room().first(bytes));
      const nlmsghdr cause = netlink::read<nlmsgerr>(first.body).msg;
      const bool is_ours = first.header.nlmsg_type == NLMSG_ERROR &&
                           std::memcmp(&cause, &kEmptyRequest, sizeof cause) == 0;
      if (!is_ours) written_ += NLMSG_ALIGN(bytes);
    }
  }

  // Removes the end of the dump that was drained last, so that more can be added. False if it
  // failed, but for want of a table, which only the cards' routes may be in.
  bool reopen_dump(const Message& request) {
    for (Raw rest = unread(); !rest.empty();) {
      const Message next(rest);
      if (!next.is_whole) break;
      rest = netlink::after(rest, next.header.nlmsg_len);
      if (next.header.nlmsg_type != NLMSG_DONE || next.header.nlmsg_seq != request.header.nlmsg_seq)
        continue;
      if (const int error = netlink::read<int>(next.body); error != 0 && error != -ENOENT) break;
      const std::size_t bytes = NLMSG_ALIGN(next.header.nlmsg_len);
      written_ -= bytes;
      std::memmove(memory_ + written_ - rest.size(), rest.data(), rest.size());
      return true;
    }
    return false;
  }

  // Brings the socket's readiness into line.
  void settle(int fd) {
    drain(fd);
    if (read_ != written_) {
      const sockaddr_nl kernel{.nl_family = AF_NETLINK};
      sys(SYS_sendto, fd, &kEmptyRequest, sizeof kEmptyRequest, 0, &kernel, sizeof kernel);
      return;
    }
    sys(SYS_munmap, memory_, capacity_);
    memory_ = nullptr;
    capacity_ = 0;
    fd_ = -1;
    inode_ = 0;
  }

  long receive(int fd, msghdr& into, int flags) {
    const Raw datagram = next_datagram();
    Raw rest = datagram;
    for (const iovec& piece : std::span(into.msg_iov, into.msg_iovlen)) {
      const std::size_t bytes = std::min(piece.iov_len, rest.size());
      std::copy_n(rest.begin(), bytes, static_cast<std::uint8_t*>(piece.iov_base));
      rest = rest.subspan(bytes);
    }
    if (const sockaddr_nl kernel{.nl_family = AF_NETLINK}; into.msg_name != nullptr) {
      std::memcpy(into.msg_name, &kernel, std::min<std::size_t>(into.msg_namelen, sizeof kernel));
      into.msg_namelen = sizeof kernel;
    }
    into.msg_controllen = 0;
    into.msg_flags = rest.empty() ? 0 : MSG_TRUNC;
    if ((flags & MSG_PEEK) == 0) read_ += datagram.size();
    if (read_ == written_) settle(fd);
    return std::ssize(datagram) - ((flags & MSG_TRUNC) != 0 ? 0 : std::ssize(rest));
  }

 private:
  static std::span<Backlog> all() {
    static constinit std::array<Backlog, 64> backlogs;
    return backlogs;
  }

  Room room() const { return {memory_ + written_, capacity_ - written_}; }
  Raw unread() const { return {memory_ + read_, written_ - read_}; }

  void reserve(std::size_t bytes) {
    if (room().size() >= bytes) return;
    const std::size_t wanted = 2 * (written_ + bytes);
    const long mapped =
        memory_ != nullptr
            ? sys(SYS_mremap, memory_, capacity_, wanted, MREMAP_MAYMOVE)
            : sys(SYS_mmap, 0, wanted, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped < 0) die("there is no memory for a netlink answer of %zu bytes", written_ + bytes);
    memory_ = reinterpret_cast<std::uint8_t*>(mapped);
    capacity_ = wanted;
  }

  // Only the entries of a dump share one.
  Raw next_datagram() const {
    std::size_t bytes = 0;
    for (;;) {
      const Message next(unread().subspan(bytes));
      if (!next.is_whole) return bytes == 0 ? unread() : unread().first(bytes);
      const bool shares =
          (next.header.nlmsg_flags & NLM_F_MULTI) != 0 && next.header.nlmsg_type != NLMSG_DONE;
      const std::size_t end = bytes + NLMSG_ALIGN(next.header.nlmsg_len);
      if (bytes != 0 && (!shares || end > kDatagramBytes)) return unread().first(bytes);
      if (!shares) return unread().first(end);
      bytes = end;
    }
  }

  std::atomic<std::uint64_t> inode_ = 0;  // of the socket; 0 if the entry is vacant
  std::atomic<int> fd_ = -1;              // shows whether the socket was closed unread
  std::uint8_t* memory_ = nullptr;
  std::size_t capacity_ = 0;
  std::size_t read_ = 0;
  std::size_t written_ = 0;
};

// A socket that has none yet gets one, as at its first request.
std::uint32_t port_id(int fd) {
  sockaddr_nl name{.nl_family = AF_NETLINK};
  socklen_t size = sizeof name;
  sys(SYS_getsockname, fd, &name, &size);
  if (name.nl_pid == 0 && sys(SYS_bind, fd, &name, size) == 0)
    sys(SYS_getsockname, fd, &name, &size);
  return name.nl_pid;
}

std::size_t ask_fake_kernel(Raw request, Room room) {
  join();
  const auto address = [](const void* bytes) { return reinterpret_cast<std::uint64_t>(bytes); };
  return std::max<std::int64_t>(0, notify(Op::kRdmaNetlink, address(request.data()), request.size(),
                                          address(room.data()), room.size()));
}

// Only a datagram's first request is looked at.
[[gnu::noinline]] Served send_request(const SystemCall& call, std::span<const iovec> pieces) {
  const int fd = call.arg<int>(0);
  if (socket_option(fd, SOL_SOCKET, SO_PROTOCOL) != NETLINK_ROUTE) return {};
  alignas(nlmsghdr) std::array<std::uint8_t, 1024> copy{};
  std::size_t sent = 0;
  for (const iovec& piece : pieces) {
    const std::size_t at = std::min(sent, copy.size());
    std::copy_n(static_cast<const std::uint8_t*>(piece.iov_base),
                std::min(piece.iov_len, copy.size() - at), copy.begin() + at);
    sent += piece.iov_len;
  }
  reinterpret_cast<nlmsghdr*>(copy.data())->nlmsg_pid = port_id(fd);
  const Raw datagram = std::span(copy).first(std::min(sent, copy.size()));
  const Message request(datagram);
  const bool rdma = is_rdma(fd);
  self.opening_rdma_netlink = false;  // it need not have been bound
  if (!request.is_whole || (request.header.nlmsg_flags & NLM_F_REQUEST) == 0)
    return rdma ? Served(sent) : Served{};

  const bool strict = socket_option(fd, SOL_NETLINK, NETLINK_GET_STRICT_CHK) != 0;
  Answerer answerer = Answerer::kShim;
  const auto answer = [&](Room room) {
    if (rdma) return ask_fake_kernel(datagram, room);
    netlink::Reply reply(request, room);
    answerer = answer_route_request(request, strict, reply);
    if (answerer == Answerer::kBoth) reply.finish();
    return reply.bytes();
  };
  if (!rdma) answer({});
  if (answerer == Answerer::kLinux) return {};
  Backlog* const backlog = Backlog::start(fd);
  if (backlog == nullptr) return -ENOBUFS;
  const long result = answerer == Answerer::kBoth ? call.run() : static_cast<long>(sent);
  backlog->drain(fd);
  if (result >= 0 && (answerer == Answerer::kShim || backlog->reopen_dump(request)))
    backlog->add(answer);
  backlog->settle(fd);
  return result;
}

long receive_from(const SystemCall& call, Backlog& backlog, iovec piece) {
  auto* const size = call.args[4] != 0 ? call.arg<socklen_t*>(5) : nullptr;
  msghdr message{size != nullptr ? call.arg<void*>(4) : nullptr, size != nullptr ? *size : 0,
                 &piece, 1};
  const long result = backlog.receive(call.arg<int>(0), message, call.arg<int>(3));
  if (size != nullptr) *size = message.msg_namelen;
  return result;
}

Served receive(const SystemCall& call, iovec piece) {
  const int fd = call.arg<int>(0);
  Backlog* const backlog = Backlog::of(fd);
  if (backlog == nullptr) return {};
  if (call.number == SYS_recvfrom) return receive_from(call, *backlog, piece);
  if (call.number == SYS_recvmsg)
    return backlog->receive(fd, *call.arg<msghdr*>(1), call.arg<int>(2));
  msghdr message{.msg_iov = &piece, .msg_iovlen = 1};
  if (call.number == SYS_readv)
    message = {.msg_iov = call.arg<iovec*>(1), .msg_iovlen = call.arg<std::size_t>(2)};
  return backlog->receive(fd, message, 0);
}

long open_rdma_socket(int type) {
  const long fd = sys(SYS_socket, AF_NETLINK, type, NETLINK_ROUTE);
  if (fd >= 0) sys(SYS_setsockopt, fd, SOL_SOCKET, SO_RCVLOWAT, &kRdmaMark, sizeof kRdmaMark);
  self.opening_rdma_netlink = fd >= 0;
  return fd;
}

}  // namespace

Served serve_netlink_call(SystemCall& call) {
  const int fd = call.arg<int>(0);
  const iovec piece{call.arg<void*>(1), call.arg<std::size_t>(2)};
  switch (call.number) {
    case SYS_socket:
      if (fd != AF_NETLINK || call.arg<int>(2) != NETLINK_RDMA) return {};
      return open_rdma_socket(call.arg<int>(1));
    case SYS_write:
    case SYS_sendto:
      return is_netlink(fd) ? send_request(call, {&piece, 1}) : Served{};
    case SYS_writev:
      if (!is_netlink(fd)) return {};
      return send_request(call, {call.arg<const iovec*>(1), call.arg<std::size_t>(2)});
    case SYS_sendmsg: {
      if (!is_netlink(fd)) return {};
      const msghdr& message = *call.arg<const msghdr*>(1);
      return send_request(call, {message.msg_iov, message.msg_iovlen});
    }
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
      return receive(call, piece);
    // RDMA netlink's groups never get a message here, and must not get those of route netlink's.
    case SYS_bind: {
      self.opening_rdma_netlink = false;
      if (call.args[2] != sizeof(sockaddr_nl) || !is_rdma(fd)) return {};
      sockaddr_nl name = *call.arg<const sockaddr_nl*>(1);
      name.nl_groups = 0;
      return sys(SYS_bind, fd, &name, sizeof name);
    }
    case SYS_setsockopt:
      if (call.arg<int>(1) != SOL_NETLINK || call.arg<int>(2) != NETLINK_ADD_MEMBERSHIP) return {};
      return is_rdma(fd) ? 0 : Served{};
    default:
      return {};
  }
}

}  // namespace hblsim::preload
