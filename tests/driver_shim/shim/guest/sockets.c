// TCP on loopback, with ports that each case finds free for itself.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "tests/driver_shim/shim/guest/case.h"

static const in_addr_t kOtherLoopback = INADDR_LOOPBACK + 1;

static struct sockaddr_in name(in_addr_t host, int port) {
  return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(host)}, {0}};
}

static int option(int fd, int level, int which) {
  int value = -1;
  socklen_t size = sizeof value;
  CHECK(getsockopt(fd, level, which, &value, &size) == 0);
  return value;
}

// -1 if the address is taken.
static int bound_to(in_addr_t host, int port, int reuse_option) {
  const struct sockaddr_in address = name(host, port);
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (reuse_option != 0) CHECK(setsockopt(fd, SOL_SOCKET, reuse_option, &(int){1}, 4) == 0);
  if (bind(fd, (const void*)&address, sizeof address) == 0) return fd;
  CHECK(errno == EADDRINUSE && close(fd) == 0);
  return -1;
}

static struct sockaddr_in end_of(int fd, bool peer) {
  struct sockaddr_in address = {0};
  socklen_t size = sizeof address;
  CHECK((peer ? getpeername(fd, (void*)&address, &size)
              : getsockname(fd, (void*)&address, &size)) == 0);
  return address;
}

static int port_of(int fd) { return ntohs(end_of(fd, false).sin_port); }

static bool same(struct sockaddr_in a, struct sockaddr_in b) {
  return a.sin_port == b.sin_port && a.sin_addr.s_addr == b.sin_addr.s_addr;
}

static int free_port(void) {
  const int fd = bound_to(INADDR_ANY, 0, 0);
  const int port = port_of(fd);
  close(fd);
  return port;
}

// Prints, for every pair of addresses and options, whether a second socket can bind and listen.
// What a second socket on the same port meets. Gives 0 if the port is not free afterwards.
static char clash(int i) {
  const in_addr_t hosts[] = {INADDR_ANY, INADDR_LOOPBACK, kOtherLoopback};
  const int options[] = {0, SO_REUSEADDR, SO_REUSEPORT};
  const int reuse = options[i / 9 % 3];
  const bool listens_first = i / 27 % 2;
  const int first = bound_to(hosts[i % 3], i / 54 ? 0 : free_port(), reuse);
  if (first < 0) return 0;
  CHECK(!listens_first || listen(first, 1) == 0);
  const int port = port_of(first);
  const int second = bound_to(hosts[i / 3 % 3], port, reuse);
  CHECK(listen(first, 1) == 0);
  char result = 'b';
  if (second >= 0) result = listen(second, 1) != 0 ? 'l' : '.';
  close(first);
  close(second);
  if (close(bound_to(INADDR_ANY, port, 0)) != 0) return 0;
  return result;
}

CASE(alike_port_clashes) {
  for (int i = 0; i < 3 * 3 * 3 * 2 * 2; ++i) {
    // Natively, another process may hold the same port on another address.
    char result = 0;
    for (int tries = 0; tries < 10 && result == 0; ++tries) result = clash(i);
    CHECK(result != 0);
    putchar(result);
  }
  putchar('\n');
}

CASE(alike_both_ends_agree_on_their_names) {
  for (int chosen_by_linux = 0; chosen_by_linux < 2; ++chosen_by_linux) {
    const int listener = bound_to(INADDR_ANY, chosen_by_linux ? 0 : free_port(), 0);
    const struct sockaddr_in target = name(kOtherLoopback, port_of(listener));
    const int client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(listen(listener, 1) == 0 && connect(client, (const void*)&target, sizeof target) == 0);
    struct sockaddr_in caller = {0};
    socklen_t size = sizeof caller;
    const int server = accept(listener, (void*)&caller, &size);
    CHECK(same(end_of(client, true), target) && same(end_of(server, false), target));
    CHECK(same(end_of(client, false), caller) && same(end_of(server, true), caller));
    CHECK(ntohl(caller.sin_addr.s_addr) == INADDR_LOOPBACK);
    char bytes[2];
    CHECK(write(client, "a", 1) == 1 && write(client, "b", 1) == 1 &&
          recv(server, bytes, 2, MSG_WAITALL) == 2);
    CHECK(option(client, IPPROTO_TCP, TCP_NODELAY) == 0 &&
          option(server, IPPROTO_TCP, TCP_NODELAY) == 0);
  }
}

// Gives the error with which it ends.
static int connect_without_blocking(int port) {
  const struct sockaddr_in target = name(INADDR_LOOPBACK, port);
  struct pollfd entry = {socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), POLLOUT, 0};
  CHECK(connect(entry.fd, (const void*)&target, sizeof target) == -1 && errno == EINPROGRESS);
  CHECK(poll(&entry, 1, -1) == 1);
  return option(entry.fd, SOL_SOCKET, SO_ERROR);
}

static int ends[2];

// It could still move, so a blocking connect would wait.
static void* wait_a_while(void* unused) {
  CHECK(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 50000) == 1);
  return unused;
}

CASE(alike_nonblocking_connect) {
  CHECK(pipe(ends) == 0);
  const pthread_t other = start_thread(wait_a_while, NULL);
  const int listener = bound_to(INADDR_LOOPBACK, free_port(), 0);
  CHECK(connect_without_blocking(port_of(listener)) == ECONNREFUSED);
  CHECK(listen(listener, 1) == 0 && connect_without_blocking(port_of(listener)) == 0);
  CHECK(write(ends[1], "x", 1) == 1);
  finish_thread(other);
}
