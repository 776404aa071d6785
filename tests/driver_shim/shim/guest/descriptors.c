#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "tests/driver_shim/shim/guest/case.h"

static int ends[2];

static void* write_later(void* unused) {
  usleep(2000);
  CHECK(write(ends[1], "x", 1) == 1);
  return unused;
}

static int by_poll(int limit_ms) {
  struct pollfd entries[1] = {{ends[0], POLLIN, 0}};
  const volatile nfds_t count = 1;  // unknown to the compiler, so that this is __poll_chk
  return poll(entries, count, limit_ms);
}

static int by_select(int limit_ms) {
  fd_set set;
  FD_ZERO(&set);
  FD_SET(ends[0], &set);
  struct timeval limit = {0, limit_ms * 1000L};
  const int ready = select(ends[0] + 1, &set, NULL, NULL, limit_ms < 0 ? NULL : &limit);
  CHECK(ready == (FD_ISSET(ends[0], &set) ? 1 : 0));
  return ready;
}

static int by_epoll(int limit_ms) {
  const int set = epoll_create1(0);
  struct epoll_event event = {EPOLLIN | EPOLLET, {0}};
  CHECK(epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event) == 0);
  const int ready = epoll_wait(set, &event, 1, limit_ms);
  close(set);
  return ready;
}

static void check_waiting(int (*wait_for)(int limit_ms)) {
  char bytes[8];
  const volatile size_t room = sizeof bytes;  // likewise __read_chk
  CHECK(pipe(ends) == 0);
  const int64_t start = now_ns();
  CHECK(wait_for(0) == 0 && wait_for(5) == 0 && now_ns() - start >= 5 * kMs);
  pthread_t writer = start_thread(write_later, NULL);
  CHECK(wait_for(-1) == 1 && read(ends[0], bytes, room) == 1);
  finish_thread(writer);
  writer = start_thread(write_later, NULL);
  while (wait_for(0) == 0) continue;
  finish_thread(writer);
}

CASE(alike_poll) { check_waiting(by_poll); }
CASE(alike_select) { check_waiting(by_select); }
CASE(alike_epoll) { check_waiting(by_epoll); }

CASE(alike_nonblocking_read) {
  CHECK(pipe2(ends, O_NONBLOCK) == 0);
  const pthread_t writer = start_thread(write_later, NULL);
  for (char byte = 0; read(ends[0], &byte, 1) != 1;) CHECK(errno == EAGAIN);
  finish_thread(writer);
}

static void* answer(void* unused) {
  for (eventfd_t value = 0; value < 10;) {
    CHECK(eventfd_read(ends[0], &value) == 0 && eventfd_write(ends[1], value) == 0);
  }
  return unused;
}

CASE(alike_eventfd) {
  ends[0] = eventfd(0, 0);
  ends[1] = eventfd(0, 0);
  const pthread_t thread = start_thread(answer, NULL);
  for (eventfd_t i = 1, echo = 0; i <= 10; ++i) {
    CHECK(eventfd_write(ends[0], i) == 0 && eventfd_read(ends[1], &echo) == 0 && echo == i);
  }
  finish_thread(thread);
}

static char sent[1 << 20];
static char received[sizeof sent];

static void* send_all(void* unused) {
  for (size_t i = 0; i < sizeof sent; ++i) sent[i] = (char)(i % 251);
  CHECK(write(ends[1], sent, sizeof sent) == sizeof sent);
  close(ends[1]);
  return unused;
}

CASE(alike_write_larger_than_a_pipe) {
  CHECK(pipe(ends) == 0);
  const pthread_t writer = start_thread(send_all, NULL);
  size_t done = 0;
  for (ssize_t got = 1; got > 0; done += got)
    got = read(ends[0], received + done, sizeof sent - done);
  CHECK(done == sizeof sent && memcmp(sent, received, done) == 0);
  finish_thread(writer);
}

CASE(alike_socket_waits) {
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  const pthread_t writer = start_thread(send_all, NULL);
  CHECK(recv(ends[0], received, sizeof sent, MSG_WAITALL) == sizeof sent);
  CHECK(memcmp(sent, received, sizeof sent) == 0 && recv(ends[0], received, 1, 0) == 0);
  finish_thread(writer);

  const struct timeval limit = {0, 10000};
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0);
  CHECK(recv(ends[0], received, 1, 0) == -1 && errno == EAGAIN);
}

CASE(alike_timerfd) {
  const int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
  struct itimerspec setting = {{0, 2 * kMs}, {0, 2 * kMs}};
  const int64_t start = now_ns();
  CHECK(timerfd_settime(timer, 0, &setting, NULL) == 0);
  uint64_t expiries = 0;
  CHECK(read(timer, &expiries, 8) == 8 && expiries >= 1 && now_ns() - start >= 2 * kMs);
  usleep(7000);
  CHECK(read(timer, &expiries, 8) == 8 && expiries >= 3);
  CHECK(timerfd_gettime(timer, &setting) == 0 && setting.it_interval.tv_nsec == 2 * kMs);
  close(timer);
}

// The cases below take a port as their argument, and run only under hblsim.

static struct sockaddr_in address_of(in_addr_t host) {
  return (struct sockaddr_in){AF_INET, htons((uint16_t)atoi(argument)), {htonl(host)}, {0}};
}

static void serve(void) {
  struct sockaddr_in address = address_of(INADDR_ANY);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(bind(listener, (void*)&address, sizeof address) == 0 && listen(listener, 1) == 0);
  CHECK(bind(socket(AF_INET, SOCK_STREAM, 0), (void*)&address, sizeof address) == -1 &&
        errno == EADDRINUSE);
  socklen_t size = sizeof address;
  CHECK(getsockname(listener, (void*)&address, &size) == 0);
  CHECK(ntohs(address.sin_port) == atoi(argument) && address.sin_addr.s_addr == INADDR_ANY);
  FILE* client = fdopen(accept(listener, NULL, NULL), "r+");
  char line[64];
  CHECK(fgets(line, sizeof line, client) && dprintf(fileno(client), "echo %s", line) > 0);
}

static void call_server(void) {
  struct sockaddr_in address = address_of(INADDR_LOOPBACK);
  const int server = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(connect(server, (void*)&address, sizeof address) == 0);
  socklen_t size = sizeof address;
  CHECK(getpeername(server, (void*)&address, &size) == 0);
  CHECK(ntohs(address.sin_port) == atoi(argument) &&
        ntohl(address.sin_addr.s_addr) == INADDR_LOOPBACK);
  char reply[16] = "";
  CHECK(write(server, "he", 2) == 2 && write(server, "llo\n", 4) == 4);
  CHECK(read(server, reply, sizeof reply - 1) == 11 && strcmp(reply, "echo hello\n") == 0);
}

CASE(tcp_server) { serve(); }
CASE(tcp_client) { call_server(); }
CASE(free_tcp_server) { serve(); }
CASE(free_tcp_client) { call_server(); }

CASE(tcp_slow_server) {
  sleep(3);
  serve();
}

CASE(helper_slow_server) {
  fprintf(stderr, "pid %d\n", getpid());
  for (int i = 0; i < 20000; ++i) usleep(10);
  serve();
}

CASE(tcp_both_families) {
  const struct sockaddr_in6 any = {AF_INET6, htons((uint16_t)atoi(argument)), 0, IN6ADDR_ANY_INIT,
                                   0};
  struct sockaddr_in6 six = any;
  six.sin6_addr = in6addr_loopback;
  const struct sockaddr_in four = address_of(INADDR_LOOPBACK);
  const int listener = socket(AF_INET6, SOCK_STREAM, 0);
  if (listener < 0) exit(77);
  CHECK(bind(listener, (void*)&any, sizeof any) == 0 && listen(listener, 2) == 0);
  CHECK(connect(socket(AF_INET6, SOCK_STREAM, 0), (void*)&six, sizeof six) == 0);
  CHECK(connect(socket(AF_INET, SOCK_STREAM, 0), (void*)&four, sizeof four) == 0);
  CHECK(accept(listener, NULL, NULL) >= 0);
  CHECK(accept(listener, NULL, NULL) >= 0);
}

static void be_refused(void) {
  const struct sockaddr_in address = address_of(INADDR_LOOPBACK);
  CHECK(connect(socket(AF_INET, SOCK_STREAM, 0), (void*)&address, sizeof address) == -1 &&
        errno == ECONNREFUSED);
}

CASE(tcp_refused) { be_refused(); }
CASE(free_tcp_refused) { be_refused(); }
