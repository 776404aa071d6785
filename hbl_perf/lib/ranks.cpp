#include "hbl_perf/lib/ranks.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <thread>

#include "hbl_perf/lib/check.h"

namespace hbl {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kStartPatience = 60s;

void enable(const File& socket, int level, int option) {
  const int on = 1;
  check_call(setsockopt(socket.fd(), level, option, &on, sizeof on), "setsockopt");
}

File new_socket() {
  File made(check_call(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  enable(made, IPPROTO_TCP, TCP_NODELAY);  // accepted sockets inherit it
  return made;
}

void send_all(const File& socket, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    bytes = bytes.subspan(check_call(send(socket.fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL),
                                     "sending to another rank"));
  }
}

void receive_all(const File& socket, std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        check_call(recv(socket.fd(), bytes.data(), bytes.size(), 0), "hearing from another rank");
    if (count == 0) throw std::runtime_error("another rank has left");
    bytes = bytes.subspan(count);
  }
}

File connect_to(const sockaddr_in& address) {
  constexpr auto kPause = 100ms;
  for (auto waited = 0ms;; waited += kPause) {
    File socket = new_socket();
    if (connect(socket.fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
      return socket;
    }
    if (errno != ECONNREFUSED || waited >= kStartPatience) check(errno, "connecting to rank 0");
    std::this_thread::sleep_for(kPause);
  }
}

File listen_at(const sockaddr_in& address) {
  File listener = new_socket();
  enable(listener, SOL_SOCKET, SO_REUSEADDR);
  check_call(bind(listener.fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
             "binding --host and --tcp-port");
  check_call(listen(listener.fd(), SOMAXCONN), "listen");
  return listener;
}

File accept_from(const File& listener) {
  pollfd waiting{listener.fd(), POLLIN, 0};
  if (check_call(poll(&waiting, 1, static_cast<int>(kStartPatience.count())), "poll") == 0) {
    check(ETIMEDOUT, "waiting for the other ranks");
  }
  return File(check_call(accept4(listener.fd(), nullptr, nullptr, SOCK_CLOEXEC), "accept"));
}

}  // namespace

Ranks::Ranks(const Placement& placement, const Settings& shared)
    : self_(placement.rank), count_(placement.ranks), sockets_(placement.ranks) {
  if (count_ == 1) return;
  sockaddr_in address{AF_INET, htons(placement.tcp_port)};
  inet_pton(AF_INET, placement.host.c_str(), &address.sin_addr);

  std::vector<std::uint64_t> own{self_, count_};
  own.insert(own.end(), shared.values.begin(), shared.values.end());
  std::vector<std::uint64_t> greeting = own;
  const auto greeting_bytes = std::as_writable_bytes(std::span(greeting));
  if (self_ != 0) {
    sockets_[0] = connect_to(address);
    send_all(sockets_[0], greeting_bytes);
    return;
  }
  const File listener = listen_at(address);
  for (unsigned joined = 1; joined < count_; ++joined) {
    File socket = accept_from(listener);
    receive_all(socket, greeting_bytes);
    if (!std::equal(own.begin() + 1, own.end(), greeting.begin() + 1)) {
      throw std::runtime_error("the ranks differ in " + shared.names);
    }
    const std::uint64_t rank = greeting.front();
    if (rank == 0 || rank >= count_ || sockets_[rank].fd() >= 0) {
      throw std::runtime_error("a second process claims rank " + std::to_string(rank));
    }
    sockets_[rank] = std::move(socket);
  }
}

void Ranks::exchange(std::span<std::byte> all) {
  const std::size_t share = all.size() / count_;
  if (self_ != 0) {
    send_all(sockets_[0], all.subspan(self_ * share, share));
    receive_all(sockets_[0], all);
    return;
  }
  for (unsigned rank = 1; rank < count_; ++rank) {
    receive_all(sockets_[rank], all.subspan(rank * share, share));
  }
  for (unsigned rank = 1; rank < count_; ++rank) send_all(sockets_[rank], all);
}

}  // namespace hbl
