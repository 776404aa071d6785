// What the verbs promise, where no stock program looks.
#include <infiniband/hbldv_next.h>
#include <infiniband/tm_types.h>
#include <poll.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <numeric>

#include "tests/sim/next/support.h"

namespace hblsim::test {
namespace {

hbl::Handle<ibv_srq> make_tag_srq(const Device& device, std::uint32_t tags) {
  ibv_srq_init_attr_ex attr{.attr = {8, 1},
                            .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                         IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_TM,
                            .srq_type = IBV_SRQT_TM,
                            .pd = device.pd.get(),
                            .cq = device.cq.get(),
                            .tm_cap = {tags, 4}};
  return hbl::own(ibv_create_srq_ex(device.context.get(), &attr), ibv_destroy_srq, "create_srq");
}

TEST_F(Connected, NumbersStartAtTwoAndTheGidIsIpv4) {
  EXPECT_EQ(from.address().qpn, 2);
  const std::array<std::uint8_t, 16> expected{0, 0, 0,   0,   0,   0,  0, 0,
                                              0, 0, 255, 255, 198, 18, 1, 1};
  EXPECT_EQ(std::to_array(b.gid.raw), expected);
}

TEST_F(Connected, GathersAndScatters) {
  std::iota(a.words.begin(), a.words.end(), 100);
  std::array gather{a.word(5), a.region.part(0, 0), a.region.part(8, 16)};
  std::array scatter{b.region.part(80, 16), b.word(2)};
  for (const unsigned flags : {0U, unsigned{IBV_SEND_INLINE}}) {
    b.words = {};
    ibv_recv_wr buffer{9, nullptr, scatter.data(), scatter.size()}, *bad_buffer = nullptr;
    ibv_send_wr request{0, nullptr, gather.data(), gather.size(), IBV_WR_SEND_WITH_IMM, flags};
    ibv_send_wr* bad_request = nullptr;
    request.imm_data = 0x01020304;
    ASSERT_EQ(ibv_post_recv(to.get(), &buffer, &bad_buffer), 0);
    ASSERT_EQ(ibv_post_send(from.get(), &request, &bad_request), 0);
    const ibv_wc done = b.next_success();
    EXPECT_EQ(std::tuple(done.wr_id, done.byte_len, done.imm_data, done.wc_flags),
              std::tuple(9U, 24U, 0x01020304U, unsigned{IBV_WC_WITH_IMM}));
    EXPECT_EQ(std::tuple(b.words[10], b.words[11], b.words[2]), std::tuple(105U, 101U, 102U));
  }
  EXPECT_TRUE(a.has_no_completion());
}

TEST_F(Connected, AFenceWaitsForTheReadBeforeIt) {
  b.words[0] = 42;
  from.post(rdma(IBV_WR_RDMA_READ, b.word(0).addr, b.region.rkey()), a.word(0));
  ibv_send_wr write = rdma(IBV_WR_RDMA_WRITE, b.word(1).addr, b.region.rkey());
  write.send_flags = IBV_SEND_FENCE;
  from.post(write, a.word(0));
  EXPECT_EQ(a.next_success().opcode, IBV_WC_RDMA_READ);
  EXPECT_EQ(a.next_success().opcode, IBV_WC_RDMA_WRITE);
  EXPECT_EQ(b.words[1], 42);
}

TEST_F(Connected, ASendWaitsForABufferUnlessItsRetriesRunOut) {
  send();
  usleep(500);
  EXPECT_TRUE(a.has_no_completion());
  receive(to, 0, b.word(0));
  a.next_success();

  const Qp impatient(a), empty(b);
  impatient.connect(empty.address(), [](ibv_qp_attr& attr) { attr.rnr_retry = 2; });
  empty.connect(impatient.address());
  impatient.post({.opcode = IBV_WR_SEND}, a.word(0));
  EXPECT_EQ(a.next_completion().status, IBV_WC_RNR_RETRY_EXC_ERR);
  EXPECT_EQ(state_of(impatient.get()), IBV_QPS_ERR);
}

TEST_F(Connected, AFullQueueRefusesAndAnErrorFlushesInOrder) {
  for (unsigned i = 0; i < 64; ++i) send(i);
  EXPECT_EQ(error_of([&] { send(); }), ENOMEM);
  ASSERT_EQ(move_to(from, IBV_QPS_ERR), 0);
  for (unsigned i = 0; i < 66; ++i) {
    if (i == 64) send(i);
    if (i == 65) receive(from, i, a.word(0));
    const ibv_wc done = a.next_completion();
    ASSERT_EQ(std::tuple(done.wr_id, done.status), std::tuple(i, IBV_WC_WR_FLUSH_ERR));
  }
}

TEST_F(Connected, AResetDropsCompletionsAndTheQpWorksAgain) {
  for (unsigned round = 0; round < 3; ++round) {
    for (unsigned i = 0; i < 64; ++i) receive(to, 100 * round + i, b.word(0));
    send(round);
    send();
    EXPECT_EQ(a.next_success().wr_id, round);
    EXPECT_EQ(b.next_success().wr_id, 100 * round);
    usleep(100);
    ASSERT_EQ(move_to(from, IBV_QPS_RESET), 0);
    ASSERT_EQ(move_to(to, IBV_QPS_RESET), 0);
    EXPECT_EQ(error_of([&] { send(); }), EINVAL);
    connect(from, to);
  }
  EXPECT_TRUE(a.has_no_completion() && b.has_no_completion());
}

TEST_F(Connected, ADrainedQueueHoldsNewWorkUntilRts) {
  receive(to, 0, b.word(0));
  ASSERT_EQ(move_to(from, IBV_QPS_SQD, IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
  EXPECT_EQ(next_event(a), IBV_EVENT_SQ_DRAINED);
  send();
  usleep(100);
  EXPECT_TRUE(b.has_no_completion());
  ASSERT_EQ(move_to(from, IBV_QPS_RTS), 0);
  b.next_success();
}

TEST_F(Connected, TheFirstRequestInRtrRaisesOneEvent) {
  const Qp sender(a), receiver(b);
  sender.connect(receiver.address());
  bring_up(receiver, IBV_QPS_RTR,
           {.dest_qp_num = sender.address().qpn, .ah_attr = address_of(a.gid)});
  EXPECT_FALSE(has_event(b));
  for (unsigned i = 0; i < 2; ++i) {
    receive(receiver, i, b.word(0));
    sender.post({.opcode = IBV_WR_SEND}, a.word(0));
    a.next_success();
  }
  EXPECT_EQ(next_event(b), IBV_EVENT_COMM_EST);
  EXPECT_FALSE(has_event(b));
}

TEST_F(Connected, AWriteWithAnImmediateAndABadKeyFailsItsReceive) {
  for (unsigned i = 0; i < 2; ++i) receive(to, i, b.word(0));
  from.post(rdma(IBV_WR_RDMA_WRITE_WITH_IMM, b.word(0).addr, b.region.rkey() ^ 1), a.word(0));
  EXPECT_EQ(a.next_completion().status, IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(b.next_completion().status, IBV_WC_LOC_ACCESS_ERR);
  EXPECT_EQ(b.next_completion().status, IBV_WC_WR_FLUSH_ERR);
}

TEST_F(Connected, AWriteWithAnImmediateAndABadKeyTakesOneSharedReceive) {
  const auto srq = make_srq(b, 4);
  const Qp sender(a), receiver(b, with_srq(b, srq.get()));
  connect(sender, receiver);
  for (unsigned i = 0; i < 2; ++i) post_receive(srq.get(), i, b.word(i));
  sender.post(rdma(IBV_WR_RDMA_WRITE_WITH_IMM, b.word(0).addr, b.region.rkey() ^ 1), a.word(0));
  EXPECT_EQ(a.next_completion().status, IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(b.next_completion().status, IBV_WC_LOC_ACCESS_ERR);

  const Qp other_sender(a), other_receiver(b, with_srq(b, srq.get()));
  connect(other_sender, other_receiver);
  other_sender.post({.opcode = IBV_WR_SEND}, a.word(0));
  EXPECT_EQ(b.next_success().wr_id, 1U);
}

TEST_F(Connected, BothLimitsOnReadsAreEnforced) {
  std::vector<char> data(1 << 16);
  const Region here(a, data.data(), data.size()), there(b, data.data(), data.size(), kAllRights);
  const auto last_of_four_reads = [&](std::uint8_t as_requester, std::uint8_t as_responder) {
    const Qp reader(a), target(b);
    reader.connect(target.address(), [&](ibv_qp_attr& attr) { attr.max_rd_atomic = as_requester; });
    target.connect(reader.address(),
                   [&](ibv_qp_attr& attr) { attr.max_dest_rd_atomic = as_responder; });
    for (int i = 0; i < 4; ++i)
      reader.post(rdma(IBV_WR_RDMA_READ, there.address(), there.rkey()), here.whole());
    ibv_wc_status status = IBV_WC_SUCCESS;
    for (int i = 0; i < 4 && status == IBV_WC_SUCCESS; ++i) status = a.next_completion().status;
    return status;
  };
  EXPECT_EQ(last_of_four_reads(2, 2), IBV_WC_SUCCESS);
  EXPECT_EQ(last_of_four_reads(0, 2), IBV_WC_LOC_QP_OP_ERR);
  EXPECT_EQ(last_of_four_reads(3, 2), IBV_WC_REM_INV_REQ_ERR);
  EXPECT_EQ(last_of_four_reads(1, 0), IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(Connected, ACqGrowsWhileItFillsAndKeepsItsOrder) {
  constexpr unsigned kWrites = 2048;
  const auto cq = make_cq(a, 128);
  ibv_qp_init_attr_ex attributes = Qp::defaults(a, IBV_QPT_RC, kWrites);
  attributes.send_cq = cq.get();
  const Qp sender(a, attributes), receiver(b);
  connect(sender, receiver);
  ibv_send_wr write = rdma(IBV_WR_RDMA_WRITE, b.region.address(), b.region.rkey());
  for (int size = 128; size <= int{kWrites}; size *= 2) {
    ASSERT_EQ(ibv_resize_cq(cq.get(), size), 0);
    EXPECT_GE(cq->cqe, size);
    for (; write.wr_id < static_cast<unsigned>(size); ++write.wr_id) sender.post(write, a.word(0));
  }
  usleep(1000);
  EXPECT_EQ(ibv_resize_cq(cq.get(), kWrites - 1), EINVAL);
  std::vector<ibv_wc> done(kWrites);
  ASSERT_EQ(ibv_poll_cq(cq.get(), kWrites, done.data()), kWrites);
  for (unsigned i = 0; i < kWrites; ++i) ASSERT_EQ(done[i].wr_id, i);
  EXPECT_FALSE(has_event(a));
  EXPECT_EQ(ibv_resize_cq(cq.get(), 1), 0);
  EXPECT_EQ(ibv_resize_cq(cq.get(), 0), EINVAL);
}

TEST_F(Connected, AnSrqGrowsAndKeepsWhatWasPosted) {
  const auto srq = make_srq(b, 4);
  const Qp sender(a), receiver(b, with_srq(b, srq.get()));
  connect(sender, receiver);
  const auto take = [&](unsigned first, unsigned end) {
    for (unsigned i = first; i < end; ++i) {
      sender.post({.opcode = IBV_WR_SEND}, a.word(0));
      EXPECT_EQ(b.next_success().wr_id, i);
    }
  };
  for (unsigned i = 0; i < 3; ++i) post_receive(srq.get(), i, b.word(i));
  take(0, 3);
  for (unsigned i = 3; i < 7; ++i) post_receive(srq.get(), i, b.word(i));

  ibv_srq_attr attr{.max_wr = 3};
  EXPECT_EQ(ibv_modify_srq(srq.get(), &attr, IBV_SRQ_MAX_WR), EINVAL);
  attr = {.max_wr = 16, .srq_limit = 17};
  EXPECT_EQ(ibv_modify_srq(srq.get(), &attr, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), EINVAL);
  EXPECT_EQ(error_of([&] { post_receive(srq.get(), 7, b.word(7)); }), ENOMEM);
  ASSERT_EQ(ibv_modify_srq(srq.get(), &attr, IBV_SRQ_MAX_WR), 0);
  for (unsigned i = 7; i < 19; ++i) post_receive(srq.get(), i, b.word(i));
  take(3, 19);
}

// These two hold with and without driver.strict_cqs, and print which they found.
TEST_F(Connected, ArmingACqThatHoldsAnEntry) {
  const auto channel =
      hbl::own(ibv_create_comp_channel(a.context.get()), ibv_destroy_comp_channel, "channel");
  const auto cq = make_cq(a, 8, channel.get());
  const bool strict = cq->cqe == 8;
  ibv_qp_init_attr_ex attributes = Qp::defaults(a);
  attributes.send_cq = cq.get();
  const Qp sender(a, attributes), receiver(b);
  connect(sender, receiver);
  const ibv_send_wr write = rdma(IBV_WR_RDMA_WRITE, b.region.address(), b.region.rkey());
  sender.post(write, a.word(0));
  usleep(100);
  ASSERT_EQ(ibv_req_notify_cq(cq.get(), 0), 0);
  pollfd waiting{channel->fd, POLLIN, 0};
  EXPECT_EQ(poll(&waiting, 1, 1), strict ? 0 : 1);
  sender.post(write, a.word(0));
  EXPECT_EQ(poll(&waiting, 1, 1), 1);
  std::puts(strict ? "strict" : "forgiving");
}

TEST_F(Connected, FillingACqPastTheSizeAskedFor) {
  const auto cq = make_cq(a, 8);
  const bool strict = cq->cqe == 8;
  ibv_qp_init_attr_ex attributes = Qp::defaults(a);
  attributes.send_cq = cq.get();
  const Qp sender(a, attributes), receiver(b);
  connect(sender, receiver);
  const auto completions_of = [&](int writes) {
    for (int i = 0; i < writes; ++i)
      sender.post(rdma(IBV_WR_RDMA_WRITE, b.region.address(), b.region.rkey()), a.word(0));
    usleep(100);
    std::array<ibv_wc, 16> done{};
    return ibv_poll_cq(cq.get(), done.size(), done.data());
  };
  {
    // What a destroyed QP has left takes no room.
    const Qp gone(a, attributes), its_peer(b);
    connect(gone, its_peer);
    for (int i = 0; i < 8; ++i)
      gone.post(rdma(IBV_WR_RDMA_WRITE, b.region.address(), b.region.rkey()), a.word(0));
    usleep(100);
  }
  for (int round = 0; round < 3; ++round) EXPECT_EQ(completions_of(8), 8);
  EXPECT_FALSE(has_event(a));
  EXPECT_EQ(completions_of(9), strict ? 8 : 9);
  EXPECT_EQ(state_of(sender.get()), strict ? IBV_QPS_ERR : IBV_QPS_RTS);
  if (strict) {
    EXPECT_EQ(next_event(a), IBV_EVENT_CQ_ERR);
    EXPECT_EQ(next_event(a), IBV_EVENT_QP_FATAL);
  }
  std::puts(strict ? "strict" : "forgiving");
}

// programs_test.cpp runs it with a link that goes down.
TEST(Ports, TheStateFollowsTheEvents) {
  const Node a(0);
  const auto state = [&] {
    ibv_port_attr attr{};
    hbl::check(ibv_query_port(a.context.get(), kPort, &attr), "ibv_query_port");
    int in_sysfs = 0;
    std::ifstream("/sys/class/infiniband/hbl_0/ports/1/state") >> in_sysfs;
    EXPECT_EQ(in_sysfs, attr.state);
    return attr.state;
  };
  EXPECT_EQ(state(), IBV_PORT_ACTIVE);
  for (pollfd events{a.context->async_fd, POLLIN, 0}; poll(&events, 1, 2000) == 1;) {
    const bool down = next_event(a) == IBV_EVENT_PORT_ERR;
    EXPECT_EQ(state(), down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE);
    std::puts(down ? "went down" : "came up");
  }
}

TEST_F(Connected, RingsWrapManyTimes) {
  const ibv_send_wr add = fetch_add(b.word(0).addr, b.region.rkey(), 1);
  for (unsigned burst = 0; burst < 100; ++burst) {
    for (unsigned i = 0; i < 64; ++i) from.post(add, a.word(i));
    for (unsigned i = 0; i < 64; ++i) a.next_success();
    ASSERT_EQ(a.words[63], 64 * burst + 63);
  }
}

TEST_F(Connected, AnOverrunCqLosesNothing) {
  constexpr unsigned kWrites = 1024;
  const auto cq = hbl::own(ibv_create_cq(a.context.get(), 1, nullptr, nullptr, 0), ibv_destroy_cq,
                           "ibv_create_cq");
  ibv_qp_init_attr_ex attributes = Qp::defaults(a, IBV_QPT_RC, kWrites);
  attributes.send_cq = cq.get();
  const Qp sender(a, attributes), receiver(b);
  connect(sender, receiver);
  ibv_send_wr write = rdma(IBV_WR_RDMA_WRITE, b.region.address(), b.region.rkey());
  for (; write.wr_id < kWrites; ++write.wr_id) sender.post(write, a.word(0));
  EXPECT_EQ(next_event(a), IBV_EVENT_CQ_ERR);
  for (unsigned i = 0; i < kWrites; ++i) {
    ibv_wc done{};
    while (ibv_poll_cq(cq.get(), 1, &done) == 0) usleep(1);
    ASSERT_EQ(std::tuple(done.wr_id, done.status), std::tuple(i, IBV_WC_SUCCESS));
  }
}

TEST_F(Connected, AnSrqTellsOfItsLimitAndOfAQpsLastWqe) {
  const auto srq = make_srq(b, 4);
  const Qp sender(a), receiver(b, with_srq(b, srq.get()));
  connect(sender, receiver);
  for (unsigned i = 0; i < 4; ++i) post_receive(srq.get(), i, b.word(i));
  EXPECT_EQ(error_of([&] { post_receive(srq.get(), 4, b.word(4)); }), ENOMEM);
  ibv_srq_attr attr{.srq_limit = 3};
  ASSERT_EQ(ibv_modify_srq(srq.get(), &attr, IBV_SRQ_LIMIT), 0);
  for (unsigned i = 0; i < 2; ++i) sender.post({.opcode = IBV_WR_SEND}, a.word(0));
  EXPECT_EQ(next_event(b), IBV_EVENT_SRQ_LIMIT_REACHED);
  ASSERT_EQ(ibv_query_srq(srq.get(), &attr), 0);
  EXPECT_EQ(attr.srq_limit, 0);

  ASSERT_EQ(move_to(receiver, IBV_QPS_ERR), 0);
  EXPECT_EQ(next_event(b), IBV_EVENT_QP_LAST_WQE_REACHED);
  EXPECT_EQ(ibv_destroy_srq(srq.get()), EBUSY);
}

TEST_F(Connected, ACqArmedForSolicitedEventsIgnoresOthers) {
  const auto channel =
      hbl::own(ibv_create_comp_channel(b.context.get()), ibv_destroy_comp_channel, "channel");
  const auto cq = hbl::own(ibv_create_cq(b.context.get(), 8, &b, channel.get(), 0), ibv_destroy_cq,
                           "ibv_create_cq");
  ibv_qp_init_attr_ex attributes = Qp::defaults(b);
  attributes.recv_cq = cq.get();
  const Qp sender(a), receiver(b, attributes);
  connect(sender, receiver);
  ASSERT_EQ(ibv_req_notify_cq(cq.get(), 1), 0);
  pollfd waiting{channel->fd, POLLIN, 0};
  for (const unsigned flags : {0U, unsigned{IBV_SEND_SOLICITED}}) {
    receive(receiver, 0, b.word(0));
    sender.post({.opcode = IBV_WR_SEND, .send_flags = flags}, a.word(0));
    ASSERT_EQ(poll(&waiting, 1, 1), flags != 0 ? 1 : 0);
  }
  ibv_cq* fired = nullptr;
  void* owner = nullptr;
  ASSERT_EQ(ibv_get_cq_event(channel.get(), &fired, &owner), 0);
  ibv_ack_cq_events(fired, 1);
  EXPECT_EQ(owner, &b);
}

TEST_F(Connected, ATagListHasItsSizeAndAMatchBeatsADelete) {
  const auto srq = make_tag_srq(b, 2);
  const Qp sender(a), receiver(b, with_srq(b, srq.get()));
  connect(sender, receiver);
  ibv_sge buffer = b.word(0);
  const auto operate = [&](ibv_ops_wr_opcode opcode, std::uint32_t tag_or_handle) {
    ibv_ops_wr op{0, nullptr, opcode, IBV_OPS_SIGNALED}, *refused = nullptr;
    op.tm = {0, tag_or_handle, {tag_or_handle, &buffer, 1, tag_or_handle, ~std::uint64_t{0}}};
    hbl::check(ibv_post_srq_ops(srq.get(), &op, &refused), "ibv_post_srq_ops");
    return std::pair(b.next_completion().status, op.tm.handle);
  };
  for (unsigned round = 0; round < 5; ++round) {
    const std::uint32_t matched = operate(IBV_WR_TAG_ADD, 7).second;
    const std::uint32_t waiting = operate(IBV_WR_TAG_ADD, 8).second;
    EXPECT_EQ(error_of([&] { operate(IBV_WR_TAG_ADD, 9); }), ENOMEM);

    const ibv_tmh header{IBV_TMH_EAGER, {}, 0, htobe64(7)};
    std::memcpy(a.words.data(), &header, sizeof header);
    a.words[2] = 50 + round;
    sender.post({.opcode = IBV_WR_SEND}, a.region.part(0, 24));
    EXPECT_EQ(b.next_success().wr_id, 7);
    EXPECT_EQ(b.words[0], 50 + round);
    EXPECT_EQ(operate(IBV_WR_TAG_DEL, matched).first, IBV_WC_TM_ERR);
    EXPECT_EQ(operate(IBV_WR_TAG_DEL, waiting).first, IBV_WC_SUCCESS);
  }
}

// Software counts only the unexpected messages that it polls. If the card's count kept one that
// went with its QP, every later tag would be held for ever.
TEST_F(Connected, AnUnexpectedMessageDiscardedWithItsQpHoldsNoTagBack) {
  const auto srq = make_tag_srq(b, 1);
  const ibv_tmh header{IBV_TMH_EAGER, {}, 0, htobe64(7)};
  std::memcpy(a.words.data(), &header, sizeof header);
  const auto send_tag = [&](const Qp& sender) {
    post_receive(srq.get(), 1, b.region.part(64, 24));
    sender.post({.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED}, a.region.part(0, 24));
    a.next_success();
  };
  {
    const Qp sender(a), receiver(b, with_srq(b, srq.get()));
    connect(sender, receiver);
    send_tag(sender);
  }
  ASSERT_EQ(b.words[9], htobe64(7));
  ASSERT_TRUE(b.has_no_completion());

  ibv_sge buffer = b.word(0);
  ibv_ops_wr add{0, nullptr, IBV_WR_TAG_ADD, IBV_OPS_SIGNALED | IBV_OPS_TM_SYNC}, *bad = nullptr;
  add.tm = {.unexpected_cnt = 0, .add = {2, &buffer, 1, 7, ~std::uint64_t{0}}};
  ASSERT_EQ(ibv_post_srq_ops(srq.get(), &add, &bad), 0);
  EXPECT_EQ(b.next_success().wc_flags & IBV_WC_TM_SYNC_REQ, 0);

  const Qp sender(a), receiver(b, with_srq(b, srq.get()));
  connect(sender, receiver);
  send_tag(sender);
  EXPECT_EQ(b.next_success().wr_id, 2);
}

TEST_F(Connected, ARegionMayBeReadOnlyOrHaveAnotherAddress) {
  static const std::uint64_t kConstant = 77;
  void* constant = const_cast<std::uint64_t*>(&kConstant);
  EXPECT_EQ(error_of([&] { Region(a, constant, 8); }), EFAULT);
  const Region source(a, constant, 8, 0);
  const std::uint64_t iova = 0x7000 + b.word(3).addr % 4096;
  const auto renamed = hbl::own(ibv_reg_mr_iova(b.pd.get(), &b.words[3], 8, iova, kWritable),
                                ibv_dereg_mr, "ibv_reg_mr_iova");
  from.post(rdma(IBV_WR_RDMA_WRITE, iova, renamed->rkey), source.whole());
  a.next_success();
  EXPECT_EQ(b.words[3], kConstant);
}

TEST_F(Connected, BadRequestsAreRefusedAndChangeNothing) {
  EXPECT_EQ(error_of([&] { Region(a, nullptr, 8, 0); }), EFAULT);
  EXPECT_EQ(error_of([&] { Region(a, &a.words, 8, IBV_ACCESS_REMOTE_WRITE); }), EINVAL);
  EXPECT_EQ(error_of([&] { Region(a, &a.words, 8, IBV_ACCESS_ON_DEMAND); }), EOPNOTSUPP);
  EXPECT_EQ(error_of([&] { Qp(a, Qp::defaults(a, IBV_QPT_RAW_PACKET)); }), EOPNOTSUPP);
  EXPECT_EQ(error_of([&] { Qp(a, Qp::defaults(a, IBV_QPT_RC, 1 << 20)); }), EINVAL);
  EXPECT_EQ(ibv_dealloc_pd(a.pd.get()), EBUSY);
  EXPECT_EQ(ibv_destroy_cq(a.cq.get()), EBUSY);
  EXPECT_EQ(move_to(from, IBV_QPS_RTR), EINVAL);
  EXPECT_EQ(state_of(from.get()), IBV_QPS_RTS);

  const std::vector<std::pair<int, std::function<void(ibv_qp_attr&)>>> mistakes{
      {EINVAL, [](ibv_qp_attr& attr) { attr.ah_attr.is_global = 0; }},
      {EINVAL, [](ibv_qp_attr& attr) { attr.ah_attr.grh.sgid_index = 1; }},
      {EINVAL, [](ibv_qp_attr& attr) { attr.ah_attr.port_num = 2; }},
      {EINVAL, [](ibv_qp_attr& attr) { attr.max_dest_rd_atomic = 17; }},
      {ETIMEDOUT, [](ibv_qp_attr& attr) { attr.ah_attr.grh.dgid.raw[14] = 99; }}};
  for (const auto& mistake : mistakes) {
    const Qp qp(a);
    EXPECT_EQ(error_of([&] { qp.connect(to.address(), mistake.second); }), mistake.first);
    EXPECT_EQ(state_of(qp.get()), IBV_QPS_INIT);
  }

  hbldv_query_qp_attr direct{};
  EXPECT_EQ(hbldv_query_qp(from.get(), &direct), EOPNOTSUPP);
  hbldv_ucontext_attr open{};
  EXPECT_EQ(hbldv_open_device(a.context->device, &open), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);
}

// It holds whichever bits are off, and prints them; programs_test.cpp switches each off in turn.
TEST(Capabilities, EachGatesItsVerbs) {
  Node a(0, IBV_ACCESS_LOCAL_WRITE);
  hbldv_device_attr direct{};
  ibv_device_attr_ex standard{};
  ASSERT_EQ(hbldv_query_device(a.context.get(), &direct), 0);
  ASSERT_EQ(ibv_query_device_ex(a.context.get(), nullptr, &standard), 0);
  const auto expected = [&](const char* name, std::uint64_t bit) {
    if ((direct.caps & bit) != 0) return 0;
    std::printf("%s is off\n", name);
    return EOPNOTSUPP;
  };

  const auto check_post = [&](int error, ibv_wr_opcode opcode, std::uint64_t flag) {
    ibv_qp_init_attr_ex attributes = Qp::defaults(a);
    attributes.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attributes.send_ops_flags = flag;
    EXPECT_EQ(error_of([&] { Qp(a, attributes); }), error);
    const Qp qp(a);
    qp.connect(qp.address());
    EXPECT_EQ(error_of([&] { qp.post({.opcode = opcode}, a.word(0)); }), error);
  };
  const auto check_operation = [&](int error, int right, ibv_wr_opcode opcode, std::uint64_t flag) {
    EXPECT_EQ(error_of([&] { Region(a, &a.words, 8, IBV_ACCESS_LOCAL_WRITE | right); }), error);
    check_post(error, opcode, flag);
  };
  check_operation(expected("rdma_write", HBLDV_NEXT_CAP_RDMA_WRITE), IBV_ACCESS_REMOTE_WRITE,
                  IBV_WR_RDMA_WRITE_WITH_IMM, IBV_QP_EX_WITH_RDMA_WRITE);
  check_operation(expected("rdma_read", HBLDV_NEXT_CAP_RDMA_READ), IBV_ACCESS_REMOTE_READ,
                  IBV_WR_RDMA_READ, IBV_QP_EX_WITH_RDMA_READ);
  const int atomics = expected("atomics", HBLDV_NEXT_CAP_ATOMICS);
  check_operation(atomics, IBV_ACCESS_REMOTE_ATOMIC, IBV_WR_ATOMIC_CMP_AND_SWP,
                  IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD);
  EXPECT_EQ(standard.orig_attr.atomic_cap, atomics == 0 ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE);

  const int xrc = expected("xrc", HBLDV_NEXT_CAP_XRC);
  EXPECT_EQ(error_of([&] { open_xrc_domain(a, "/proc/self/exe"); }), xrc);
  EXPECT_EQ(error_of([&] { Qp(a, Qp::defaults(a, IBV_QPT_XRC_SEND)); }), xrc);
  EXPECT_EQ((standard.orig_attr.device_cap_flags & IBV_DEVICE_XRC) != 0, xrc == 0);

  const int tags = expected("tag_matching", HBLDV_NEXT_CAP_TAG_MATCHING);
  EXPECT_EQ(error_of([&] { make_tag_srq(a, 1); }), tags);
  EXPECT_EQ(standard.tm_caps.max_num_tags != 0, tags == 0);
  // The card fetches a rendezvous with a read.
  const bool reads = (direct.caps & HBLDV_NEXT_CAP_RDMA_READ) != 0;
  EXPECT_EQ(standard.tm_caps.max_rndv_hdr_size != 0, tags == 0 && reads);

  const auto errno_if = [](bool failed) { return failed ? errno : 0; };
  EXPECT_EQ(error_of([&] { Qp(a, Qp::defaults(a, IBV_QPT_UC)); }),
            expected("uc", HBLDV_NEXT_CAP_UC));
  const int windows = expected("memory_windows", HBLDV_NEXT_CAP_MEMORY_WINDOWS);
  EXPECT_EQ(error_of([&] { make_window(a, IBV_MW_TYPE_1); }), windows);
  EXPECT_EQ(standard.orig_attr.max_mw != 0, windows == 0);
  check_post(windows, IBV_WR_LOCAL_INV, IBV_QP_EX_WITH_SEND_WITH_INV);
  const auto mr = make_mr(a, &a.words, 8, IBV_ACCESS_MW_BIND);
  EXPECT_EQ(
      errno_if(ibv_rereg_mr(mr.get(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, 0) != 0),
      expected("reregistration", HBLDV_NEXT_CAP_REREGISTRATION));
  EXPECT_EQ(error_of([&] { Region(a, &a.words, 0); }),
            expected("zero_length_regions", HBLDV_NEXT_CAP_ZERO_LENGTH_REGIONS));
  EXPECT_EQ(error_of([&] { Region(a, &a.words, 8, IBV_ACCESS_ZERO_BASED); }),
            expected("zero_based_regions", HBLDV_NEXT_CAP_ZERO_BASED_REGIONS));
  const int multicast = expected("multicast", HBLDV_NEXT_CAP_MULTICAST);
  const ibv_gid group = group_gid(1);
  const Qp datagrams(a, Qp::defaults(a, IBV_QPT_UD));
  EXPECT_EQ(ibv_attach_mcast(datagrams.get(), &group, 0), multicast);
  EXPECT_EQ(ibv_detach_mcast(datagrams.get(), &group, 0), multicast == 0 ? 0 : EINVAL);
  EXPECT_EQ(standard.orig_attr.max_mcast_grp != 0, multicast == 0);
  const int resize = expected("resize", HBLDV_NEXT_CAP_RESIZE);
  ibv_srq_attr size{.max_wr = 8};
  EXPECT_EQ(ibv_resize_cq(a.cq.get(), 4000), resize);
  EXPECT_EQ(ibv_modify_srq(make_srq(a, 4).get(), &size, IBV_SRQ_MAX_WR), resize);
  EXPECT_EQ((standard.orig_attr.device_cap_flags & IBV_DEVICE_SRQ_RESIZE) != 0, resize == 0);
}

}  // namespace
}  // namespace hblsim::test
