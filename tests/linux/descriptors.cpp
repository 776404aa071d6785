// The command descriptor, and the two that carry events.
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <functional>

#include "tests/linux/checks.h"

namespace hblsim::test {
namespace {

// For an event that is due. Only a failing check waits this long.
constexpr int kPatienceMs = 5000;

int polled(int fd, int limit_ms = 0) {
  pollfd entry{fd, POLLIN | POLLOUT | POLLPRI | POLLRDNORM | POLLWRNORM | POLLRDHUP, 0};
  poll(&entry, 1, limit_ms);
  return entry.revents;
}

std::string selected(int fd) {
  std::array<fd_set, 3> sets{};
  for (fd_set& set : sets) FD_SET(fd, &set);
  timeval no_wait{};
  select(fd + 1, &sets[0], &sets[1], &sets[2], &no_wait);
  std::string marks;
  for (const fd_set& set : sets) marks += FD_ISSET(fd, &set) ? '1' : '0';
  return marks;
}

class Epoll {
 public:
  Epoll(int fd, std::uint32_t events) {
    epoll_event wanted{events, {}};
    added = result(epoll_ctl(set_, EPOLL_CTL_ADD, fd, &wanted));
  }
  ~Epoll() { close(set_); }
  Epoll(const Epoll&) = delete;
  Epoll& operator=(const Epoll&) = delete;

  std::uint32_t wait(int limit_ms = 0) const {
    epoll_event found{};
    epoll_wait(set_, &found, 1, limit_ms);
    return found.events;
  }

  std::string added;

 private:
  int set_ = epoll_create1(0);
};

void check_idle(const std::string& name, int fd) {
  const std::string link = "/proc/self/fd/" + std::to_string(fd);
  struct stat status {};
  fstat(fd, &status);
  say(name + " mode", octal(status.st_mode));
  say(name + " device",
      std::to_string(major(status.st_rdev)) + ':' + std::to_string(minor(status.st_rdev)));
  stat(link.c_str(), &status);
  say(name + " mode through /proc", octal(status.st_mode));
  say(name + " link", std::filesystem::read_symlink(link));
  say(name + " descriptor flags", fcntl(fd, F_GETFD));
  say(name + " access mode", fcntl(fd, F_GETFL) & (O_ACCMODE | O_NONBLOCK));
  say(name + " pipe size", result(fcntl(fd, F_GETPIPE_SZ)));
  say(name + " poll", polled(fd));
  say(name + " select", selected(fd));
  say(name + " epoll_ctl", Epoll(fd, EPOLLIN).added);
  say(name + " lseek", result(lseek(fd, 0, SEEK_SET)));
  say(name + " fsync", result(fsync(fd)));
  std::array<char, 16> bytes{};
  say(name + " FIONREAD", result(ioctl(fd, FIONREAD, bytes.data())));
  say(name + " write", result(write(fd, bytes.data(), 1)));
  say(name + " mmap",
      result(reinterpret_cast<long>(mmap(nullptr, kPage, PROT_READ, MAP_SHARED, fd, 1L << 40))));
  fcntl(fd, F_SETFL, O_NONBLOCK);
  say(name + " read", result(read(fd, bytes.data(), bytes.size())));
  say(name + " read of nothing", result(read(fd, bytes.data(), 0)));
  fcntl(fd, F_SETFL, 0);
}

// `cause` makes one event, and `take` reads and acknowledges one.
void check_readiness(const std::string& name, int fd, const std::function<void()>& cause,
                     const std::function<int()>& take) {
  const Epoll level(fd, EPOLLIN | EPOLLOUT);
  const Epoll edge(fd, EPOLLIN | EPOLLET);
  const Epoll once(fd, EPOLLIN | EPOLLONESHOT);
  for (const std::string event : {" first event", " second event", " third event"}) {
    cause();
    say(name + event + " edge", edge.wait(kPatienceMs));
    say(name + event + " edge again", edge.wait());
    say(name + event + " level", level.wait());
    say(name + event + " one shot", once.wait());
  }
  say(name + " poll with events", polled(fd));
  say(name + " select with events", selected(fd));
  std::array<char, 4> bytes{};
  say(name + " short read", result(read(fd, bytes.data(), bytes.size())));
  say(name + " take", result(take()));
  say(name + " edge after a read", edge.wait());
  say(name + " level after a read", level.wait());
  fcntl(fd, F_SETFL, O_NONBLOCK);
  int taken = 0;
  while (take() == 0) ++taken;
  say(name + " events left", taken);
  say(name + " poll when all are read", polled(fd));
  say(name + " level when all are read", level.wait());
  fcntl(fd, F_SETFL, 0);
}

void complete(const Card& card) {
  ibv_req_notify_cq(card.cq, 0);
  card.transfer(IBV_WR_RDMA_WRITE, card.buffer + 8, card.mr->rkey);
}

int take_completion_event(const Card& card) {
  ibv_cq* cq = nullptr;
  void* cookie = nullptr;
  if (ibv_get_cq_event(card.channel, &cq, &cookie) != 0) return -1;
  require(cq == card.cq && cookie == &card, "the event's CQ");
  ibv_ack_cq_events(cq, 1);
  return 0;
}

void check_completion_channel() {
  const Card card;
  const int fd = card.channel->fd;
  check_readiness(
      "channel", fd, [&] { complete(card); }, [&] { return take_completion_event(card); });

  card.transfer(IBV_WR_RDMA_WRITE, card.buffer + 8, card.mr->rkey);
  say("channel after a completion that nobody asked for", polled(fd, 20));
  ibv_req_notify_cq(card.cq, 1);
  card.transfer(IBV_WR_RDMA_WRITE, card.buffer + 8, card.mr->rkey);
  say("channel after a completion that was not solicited", polled(fd, 20));

  std::array<char, 64> bytes{};
  for (int i = 0; i < 2; ++i) complete(card), polled(fd, kPatienceMs), usleep(20'000);
  say("channel read with room for many", read(fd, bytes.data(), bytes.size()));
  ibv_ack_cq_events(card.cq, 1);
  const int copy = dup(fd);
  say("channel read through a copy", read(copy, bytes.data(), bytes.size()));
  ibv_ack_cq_events(card.cq, 1);
  close(copy);
  say("channel after both reads", polled(fd));
}

// An SRQ's limit is the one asynchronous event that Soft-RoCE raises at will.
void check_async_events() {
  const Card card;
  ibv_srq_init_attr srq_init{.attr = {.max_wr = 15, .max_sge = 1}};
  ibv_qp_init_attr init = card.qp_attributes();
  ibv_srq* srq = init.srq = need(ibv_create_srq(card.pd, &srq_init), "ibv_create_srq");
  ibv_qp* receiver = need(ibv_create_qp(card.pd, &init), "ibv_create_qp");
  ibv_qp_attr reset{.qp_state = IBV_QPS_RESET};
  ibv_modify_qp(card.requester, &reset, IBV_QP_STATE);
  card.advance(card.requester, receiver, IBV_QPS_RTS);
  card.advance(receiver, card.requester, IBV_QPS_RTS);

  const auto cause = [&] {
    ibv_sge piece{reinterpret_cast<std::uintptr_t>(card.buffer), 8, card.mr->lkey};
    ibv_recv_wr request{.sg_list = &piece, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    ibv_srq_attr limit{.srq_limit = 1};
    require(ibv_post_srq_recv(srq, &request, &refused) == 0 &&
                ibv_modify_srq(srq, &limit, IBV_SRQ_LIMIT) == 0,
            "arming the SRQ");
    card.transfer(IBV_WR_SEND, nullptr, 0);
    card.await();
  };
  ibv_async_event event{};
  const int fd = card.context->async_fd;
  check_readiness("async", fd, cause, [&] {
    if (ibv_get_async_event(card.context, &event) != 0) return -1;
    ibv_ack_async_event(&event);
    return 0;
  });
  say("async event type", ibv_event_type_str(event.event_type));
  say("async event names its SRQ", event.element.srq == srq);

  cause();
  say("async before its object goes", polled(fd, kPatienceMs));
  ibv_destroy_qp(receiver);
  say("destroy_srq with an unread event", code(ibv_destroy_srq(srq)));
  say("async after its object has gone", polled(fd));
}

void check_signal_in_read(int fd) {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  sigaction(SIGALRM, &action, nullptr);
  ualarm(20'000, 20'000);
  std::array<char, 16> bytes{};
  const std::string answer = result(read(fd, bytes.data(), bytes.size()));
  ualarm(0, 0);
  say("async read that a signal ends", answer);
}

void check_after_close() {
  ibv_context* context = open_card();
  const int fd = dup(context->async_fd);
  ibv_close_device(context);
  fcntl(fd, F_SETFL, O_NONBLOCK);
  std::array<char, 16> bytes{};
  say("async poll after the context has closed", polled(fd));
  say("async read after the context has closed", result(read(fd, bytes.data(), bytes.size())));
  close(fd);
}

}  // namespace

void check_descriptors() {
  {
    const Card card;
    check_idle("uverbs", card.context->cmd_fd);
    check_idle("async", card.context->async_fd);
    check_idle("channel", card.channel->fd);
    check_signal_in_read(card.context->async_fd);
  }
  check_completion_channel();
  check_async_events();
  check_after_close();
}

}  // namespace hblsim::test
