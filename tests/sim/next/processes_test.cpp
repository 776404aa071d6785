// Several processes on one card: what they can share, and what they cannot reach.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "hbl_perf/lib/file.h"
#include "tests/sim/next/support.h"

namespace hblsim::test {
namespace {

constexpr std::uint64_t kSecret = 0x5EC2E7;

class Line {
 public:
  explicit Line(int fd) : socket_(fd) {}

  template <class T = bool>
  void say(const T& value = {}) const {
    hbl::check_call(write(socket_.fd(), &value, sizeof value), "write");
  }
  template <class T = bool>
  T hear() const {
    T value{};
    if (read(socket_.fd(), &value, sizeof value) != sizeof value) hbl::check(EPIPE, "read");
    return value;
  }
  void connect(const Qp& qp) const {
    say(qp.address());
    qp.connect(hear<Address>());
    say();
    hear();
  }

 private:
  hbl::File socket_;
};

// Runs both in processes of their own, with a line between them. Returns the first's wait status.
int run_two(const std::function<void(const Line&)>& child,
            const std::function<void(const Line&)>& parent) {
  std::array<int, 2> ends{};
  hbl::check_call(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), "socketpair");
  const pid_t pid = hbl::check_call(fork(), "fork");
  close(ends[pid == 0 ? 0 : 1]);
  if (pid == 0) {
    EXPECT_NO_THROW(child(Line(ends[1])));
    std::fflush(stdout);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  parent(Line(ends[0]));
  int status = 0;
  waitpid(pid, &status, 0);
  return status;
}

struct Target {
  std::uint64_t address;
  std::uint32_t key;
};

// A file of the test's own, which has no name, but which a child can open too.
struct Rendezvous {
  hbl::File file{hbl::check_call(memfd_create("domain", 0), "memfd_create")};
  std::string path = "/proc/self/fd/" + std::to_string(file.fd());
};

TEST(Isolation, AnotherProcessCannotUseAKeyThatItGuesses) {
  const auto owner = [](const Line& line) {
    Node node(1);
    node.words.fill(kSecret);
    line.say(Target{node.region.address(), node.region.rkey()});
    line.hear();
    for (const std::uint64_t word : node.words) ASSERT_EQ(word, kSecret);
  };
  const auto other = [](const Line& line) {
    const auto target = line.hear<Target>();
    const Node far(0), near(1);
    const auto outcome = [](const Node& from, const Node& to, ibv_send_wr request, ibv_sge data) {
      const Qp requester(from), responder(to);
      connect(requester, responder);
      requester.post(request, data);
      return from.next_completion().status;
    };
    const auto own_write = rdma(IBV_WR_RDMA_WRITE, near.region.address(), near.region.rkey());
    EXPECT_EQ(outcome(far, near, own_write, far.word(0)), IBV_WC_SUCCESS);

    for (const ibv_send_wr& request : {rdma(IBV_WR_RDMA_WRITE, target.address, target.key),
                                       rdma(IBV_WR_RDMA_READ, target.address, target.key),
                                       fetch_add(target.address, target.key, 1)}) {
      EXPECT_EQ(outcome(far, near, request, far.word(0)), IBV_WC_REM_ACCESS_ERR) << request.opcode;
    }
    // Nor does it serve as a local key, to send from or to read into.
    for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
      EXPECT_EQ(outcome(near, far, rdma(opcode, far.region.address(), far.region.rkey()),
                        {target.address, 8, target.key}),
                IBV_WC_LOC_PROT_ERR);
    }
    EXPECT_EQ(far.words[0], 0);
    line.say();
  };
  EXPECT_EQ(run_two(owner, other), 0);
}

TEST(Isolation, AKeyDiesWithItsRegion) {
  const auto owner = [](const Line& line) {
    const Device device(1);
    const Qp qp(device);
    line.connect(qp);
    std::uint64_t word = 0;
    {
      const Region first(device, &word, sizeof word, kWritable);
      line.say(Target{first.address(), first.rkey()});
      line.hear();
    }
    EXPECT_EQ(word, 1);
    const Region second(device, &word, sizeof word, kWritable);
    line.say();
    EXPECT_EQ(next_event(device), IBV_EVENT_QP_ACCESS_ERR);
    line.hear();
    EXPECT_EQ(word, 1);
  };
  const auto peer = [](const Line& line) {
    Node node(0);
    const Qp qp(node);
    line.connect(qp);
    const auto target = line.hear<Target>();
    node.words = {1, 2};
    qp.post(rdma(IBV_WR_RDMA_WRITE, target.address, target.key), node.word(0));
    EXPECT_EQ(node.next_completion().status, IBV_WC_SUCCESS);
    line.say();
    line.hear();
    qp.post(rdma(IBV_WR_RDMA_WRITE, target.address, target.key), node.word(1));
    EXPECT_EQ(node.next_completion().status, IBV_WC_REM_ACCESS_ERR);
    line.say();
  };
  EXPECT_EQ(run_two(owner, peer), 0);
}

TEST(Isolation, AnSrqIsReachedOnlyThroughItsOwnDomain) {
  const Rendezvous theirs, mine;
  const auto owner = [&](const Line& line) {
    const Node node(1);
    const auto domain = open_xrc_domain(node, theirs.path.c_str());
    const auto srq = make_srq(node, 4, domain.get());
    for (unsigned i = 0; i < 4; ++i) post_receive(srq.get(), i, node.word(i));
    std::uint32_t number = 0;
    ASSERT_EQ(ibv_get_srq_num(srq.get(), &number), 0);
    line.say(number);
    line.say(Target{node.word(8).addr, node.region.rkey()});
    line.hear();
    EXPECT_EQ(node.next_success().wr_id, 0);
    EXPECT_TRUE(node.has_no_completion());
    EXPECT_EQ(node.words[0], 2);
    EXPECT_EQ(node.words[1] | node.words[8], 0);
  };
  const auto other = [&](const Line& line) {
    const auto number = line.hear<std::uint32_t>();
    const auto target = line.hear<Target>();
    Node far(0);
    const Device near(1);
    const auto through = [&](const Rendezvous& file, ibv_send_wr request, std::uint64_t value) {
      const auto domain = open_xrc_domain(near, file.path.c_str());
      const Qp sender(far, Qp::defaults(far, IBV_QPT_XRC_SEND));
      const Qp receiver(near, xrc_receiver(domain.get()));
      connect(sender, receiver);
      far.words[0] = value;
      request.qp_type.xrc.remote_srqn = number;
      sender.post(request, far.word(0));
      return far.next_completion().status;
    };
    EXPECT_EQ(through(mine, {.opcode = IBV_WR_SEND}, 1), IBV_WC_REM_INV_REQ_ERR);
    EXPECT_EQ(through(mine, rdma(IBV_WR_RDMA_WRITE, target.address, target.key), 1),
              IBV_WC_REM_INV_REQ_ERR);
    EXPECT_EQ(through(theirs, {.opcode = IBV_WR_SEND}, 2), IBV_WC_SUCCESS);
    line.say();
  };
  EXPECT_EQ(run_two(owner, other), 0);
}

TEST(Processes, AnOpenedXrcQpOutlivesItsMaker) {
  const Rendezvous file;
  const auto maker = [&](const Line& line) {
    const Device device(1);
    const auto domain = open_xrc_domain(device, file.path.c_str());
    const Qp receiver(device, xrc_receiver(domain.get()));
    line.connect(receiver);
    line.say(receiver.address().qpn);
    line.hear();
    raise(SIGKILL);
  };
  const auto heir = [&](const Line& line) {
    Node far(0), near(1);
    const Qp sender(far, Qp::defaults(far, IBV_QPT_XRC_SEND));
    line.connect(sender);
    const auto domain = open_xrc_domain(near, file.path.c_str());
    ibv_qp_open_attr attr{IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                          line.hear<std::uint32_t>(), domain.get(), nullptr, IBV_QPT_XRC_RECV};
    auto opened = hbl::own(ibv_open_qp(near.context.get(), &attr), ibv_destroy_qp, "ibv_open_qp");
    line.say();
    EXPECT_EQ(error_of([&] { line.hear(); }), EPIPE);
    usleep(1000);

    const auto srq = make_srq(near, 1, domain.get());
    post_receive(srq.get(), 7, near.word(0));
    ibv_send_wr request{.opcode = IBV_WR_SEND};
    ASSERT_EQ(ibv_get_srq_num(srq.get(), &request.qp_type.xrc.remote_srqn), 0);
    far.words[0] = kSecret;
    sender.post(request, far.word(0));
    EXPECT_EQ(near.next_success().qp_num, attr.qp_num);
    EXPECT_EQ(near.words[0], kSecret);

    opened.reset();
    EXPECT_EQ(ibv_open_qp(near.context.get(), &attr), nullptr);
    EXPECT_EQ(errno, EINVAL);
  };
  EXPECT_EQ(run_two(maker, heir), SIGKILL);
}

TEST(Processes, ADeadProcessStopsAnswering) {
  const auto victim = [](const Line& line) {
    const Node node(1);
    const Qp qp(node);
    line.connect(qp);
    line.say(Target{node.region.address(), node.region.rkey()});
    raise(SIGKILL);
  };
  const auto peer = [](const Line& line) {
    const Node node(0);
    const Qp qp(node);
    line.connect(qp);
    const auto target = line.hear<Target>();
    EXPECT_EQ(error_of([&] { line.hear(); }), EPIPE);
    usleep(1000);
    qp.post(rdma(IBV_WR_RDMA_WRITE, target.address, target.key), node.word(0));
    EXPECT_EQ(node.next_completion().status, IBV_WC_RETRY_EXC_ERR);
  };
  EXPECT_EQ(run_two(victim, peer), SIGKILL);
}

TEST(XrcDomain, IsOpenedByTheRulesOfOpen) {
  const Rendezvous file, other;
  const Device device(0);
  const auto open_with = [&](int fd, int flags) {
    ibv_xrcd_init_attr attr{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, flags};
    return hbl::own(ibv_open_xrcd(device.context.get(), &attr), ibv_close_xrcd, "ibv_open_xrcd");
  };
  const int fd = file.file.fd();
  EXPECT_EQ(error_of([&] { open_with(fd, 0); }), EAGAIN);
  EXPECT_EQ(error_of([&] { open_with(900, O_CREAT); }), EBADF);
  EXPECT_EQ(error_of([&] { open_with(-1, O_CREAT); }), 0);
  {
    const auto domain = open_with(fd, O_CREAT | O_EXCL);
    EXPECT_EQ(error_of([&] { open_with(fd, 0); }), 0);
    EXPECT_EQ(error_of([&] { open_with(fd, O_CREAT | O_EXCL); }), EINVAL);
    EXPECT_EQ(error_of([&] { open_with(other.file.fd(), 0); }), EAGAIN);

    const Qp receiver(device, xrc_receiver(domain.get()));
    EXPECT_EQ(ibv_close_xrcd(domain.get()), EBUSY);
    const auto stranger = open_with(-1, O_CREAT);
    ibv_qp_open_attr attr{IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                          receiver.address().qpn, stranger.get(), nullptr, IBV_QPT_XRC_RECV};
    EXPECT_EQ(ibv_open_qp(device.context.get(), &attr), nullptr);
  }
  EXPECT_EQ(error_of([&] { open_with(fd, 0); }), EAGAIN);
}

}  // namespace
}  // namespace hblsim::test
