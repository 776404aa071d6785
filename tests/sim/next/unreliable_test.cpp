// UC, UD and multicast.
#include <infiniband/hbldv_next.h>
#include <netinet/ip.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "tests/sim/next/support.h"

namespace hblsim::test {
namespace {

constexpr std::uint32_t kQkey = 5;
constexpr std::uint32_t kAllMembers = 0xFF'FFFF;

struct DatagramQp : Qp {
  explicit DatagramQp(const Node& node, ibv_srq* srq = nullptr, std::uint8_t port = kPort)
      : Qp(node, attributes(node, srq)) {
    bring_up(*this, IBV_QPS_RTS, {.qkey = kQkey, .port_num = port});
  }
  static ibv_qp_init_attr_ex attributes(const Node& node, ibv_srq* srq) {
    ibv_qp_init_attr_ex all = with_srq(node, srq);
    all.qp_type = IBV_QPT_UD;
    return all;
  }
  void send(ibv_ah* ah, std::uint32_t qpn, ibv_sge data) const {
    post({.opcode = IBV_WR_SEND, .wr = {.ud = {ah, qpn, kQkey}}}, data);
  }
};

// Of the successful receives so far.
std::vector<std::uint64_t> received_by(const Node& node) {
  usleep(200);
  std::vector<std::uint64_t> ids;
  for (ibv_wc done{}; ibv_poll_cq(node.cq.get(), 1, &done) == 1;) {
    EXPECT_EQ(done.status, IBV_WC_SUCCESS);
    if ((done.opcode & IBV_WC_RECV) != 0) ids.push_back(done.wr_id);
  }
  return ids;
}
using Ids = std::vector<std::uint64_t>;

TEST(Datagrams, AQpWhoseSendFailedCanReturnToRts) {
  Node a(0);
  const DatagramQp qp(a);
  const auto ah = make_ah(a, address_of(a.gid));
  qp.send(ah.get(), qp.address().qpn, {a.region.address(), 8, 0});
  EXPECT_EQ(a.next_completion().status, IBV_WC_LOC_PROT_ERR);
  EXPECT_EQ(state_of(qp.get()), IBV_QPS_SQE);
  ASSERT_EQ(move_to(qp, IBV_QPS_RTS), 0);
  a.words[0] = 9;
  receive(qp, 0, a.region.part(8, 48));
  qp.send(ah.get(), qp.address().qpn, a.word(0));
  EXPECT_EQ(a.next_success().opcode, IBV_WC_SEND);
  EXPECT_EQ(a.next_success().sl & 7, 2);  // IPv4, as UCX reads it
  EXPECT_EQ(a.words[6], 9);               // after the 40 bytes for a GRH
}

TEST(Datagrams, OneThatIsTooLongLeavesItsQpAlive) {
  Node a(0), b(1);
  const auto srq = make_srq(b, 2);
  const DatagramQp sender(a), plain(b), sharing(b, srq.get());
  const auto ah = make_ah(a, address_of(b.gid));
  const auto send_long_then_short = [&](const Qp& to) {
    for (const std::size_t bytes : {9, 8})
      sender.send(ah.get(), to.address().qpn, a.region.part(0, bytes));
  };
  for (unsigned i = 0; i < 2; ++i) receive(plain, i, b.region.part(0, 48));
  send_long_then_short(plain);
  EXPECT_EQ(received_by(b), Ids{0});

  for (unsigned i = 0; i < 2; ++i) post_receive(srq.get(), i, b.region.part(0, 48));
  send_long_then_short(sharing);
  EXPECT_EQ(b.next_completion().status, IBV_WC_REM_INV_REQ_ERR);
  EXPECT_EQ(received_by(b), Ids{1});
  EXPECT_FALSE(has_event(b));
}

TEST(Datagrams, TheIpHeaderHasTheTrafficClassAndTheHopLimit) {
  Node a(0), b(1);
  hbldv_device_attr direct{};
  ASSERT_EQ(hbldv_query_device(a.context.get(), &direct), 0);
  const bool obeyed = (direct.caps & HBLDV_NEXT_CAP_TRAFFIC_CLASS) != 0;
  const DatagramQp sender(a), receiver(b);
  ibv_ah_attr address = address_of(b.gid);
  address.grh.traffic_class = 26 << 2;
  address.grh.hop_limit = 7;
  const auto ah = make_ah(a, address);
  receive(receiver, 0, b.region.part(0, 48));
  sender.send(ah.get(), receiver.address().qpn, a.word(0));
  b.next_success();
  iphdr header{};
  std::memcpy(&header, reinterpret_cast<const char*>(b.words.data()) + 20, sizeof header);
  EXPECT_EQ(header.tos >> 2, obeyed ? 26 : 0);
  EXPECT_EQ(header.ttl, obeyed ? 7 : 64);
  std::printf("hop limit %d\n", header.ttl);
}

// programs_test.cpp also runs it on more cards, and over more switches.
TEST(Multicast, EachMemberGetsOneCopy) {
  int cards = 0;
  ibv_free_device_list(ibv_get_device_list(&cards));
  const ibv_gid group = group_gid(1);
  ibv_gid twin = group;  // with the same MAC address
  twin.raw[12] = 238;
  std::deque<Node> nodes;
  std::deque<DatagramQp> qps;  // on each card, two members and a stranger
  for (int card = 0; card < cards; ++card) {
    Node& node = nodes.emplace_back(card);
    for (unsigned i = 0; i < 3; ++i) {
      const Qp& qp = qps.emplace_back(node);
      for (int twice = 0; twice < 2; ++twice) {
        ASSERT_EQ(ibv_attach_mcast(qp.get(), i < 2 ? &group : &twin, 0), 0);
        receive(qp, i, node.region.part(64 + 64 * i, 48));
      }
    }
  }
  const auto ah = make_ah(nodes[0], address_of(group));
  nodes[0].words[0] = 77;
  qps[0].send(ah.get(), kAllMembers, nodes[0].word(0));
  for (const Node& node : nodes) {
    EXPECT_EQ(received_by(node), Ids({0, 1}));
    EXPECT_EQ(std::tuple(node.words[13], node.words[21]), std::tuple(77U, 77U));
  }

  EXPECT_EQ(ibv_destroy_qp(qps[0].get()), EBUSY);
  for (std::size_t i = 0; i < qps.size(); i += 3)
    ASSERT_EQ(ibv_detach_mcast(qps[i].get(), &group, 0), 0);
  qps[0].send(ah.get(), kAllMembers, nodes[0].word(0));
  for (const Node& node : nodes) EXPECT_EQ(received_by(node), Ids{1});
  for (std::size_t i = 0; i < qps.size(); ++i) {
    EXPECT_EQ(ibv_detach_mcast(qps[i].get(), i % 3 < 2 ? &group : &twin, 0),
              i % 3 == 0 ? EINVAL : 0);
  }
}

TEST(Multicast, AMembershipFollowsItsQpToItsPort) {
  Node a(0), b(1);
  const ibv_gid group = group_gid(2);
  const Qp connected(b), member(b, Qp::defaults(b, IBV_QPT_UD));
  EXPECT_EQ(ibv_attach_mcast(connected.get(), &group, 0), EINVAL);
  EXPECT_EQ(ibv_attach_mcast(member.get(), &b.gid, 0), EINVAL);
  ASSERT_EQ(ibv_attach_mcast(member.get(), &group, 0), 0);
  bring_up(member, IBV_QPS_RTR, {.qkey = kQkey, .port_num = 2});
  receive(member, 4, b.region.part(0, 48));
  const DatagramQp sender(a);
  const auto ah = make_ah(a, address_of(group));
  sender.send(ah.get(), kAllMembers, a.word(0));
  EXPECT_EQ(received_by(b), Ids{4});
  EXPECT_EQ(ibv_detach_mcast(member.get(), &group, 0), 0);
}

class Uc : public testing::Test {
 protected:
  Uc() {
    bring_up(from, IBV_QPS_RTS, {.dest_qp_num = to.address().qpn, .ah_attr = address_of(b.gid)});
    bring_up(to, IBV_QPS_RTS, {.dest_qp_num = from.address().qpn, .ah_attr = address_of(a.gid)});
  }

  Node a{0}, b{1};
  Qp from{a, Qp::defaults(a, IBV_QPT_UC)}, to{b, Qp::defaults(b, IBV_QPT_UC)};
};

TEST_F(Uc, WhatTheResponderCannotTakeIsDroppedUnheard) {
  a.words[0] = 3;
  from.post({.opcode = IBV_WR_SEND}, a.region.part(0, 1000));
  from.post(rdma(IBV_WR_RDMA_WRITE, b.word(0).addr, b.region.rkey() ^ 1), a.region.part(0, 1000));
  EXPECT_EQ(received_by(b), Ids{});
  receive(to, 1, b.region.part(8, 600));
  from.post({.opcode = IBV_WR_SEND}, a.region.part(0, 1000));
  from.post(rdma(IBV_WR_RDMA_WRITE_WITH_IMM, b.word(200).addr, b.region.rkey()),
            a.region.part(0, 1000));
  EXPECT_EQ(received_by(b), Ids{1});
  EXPECT_EQ(std::tuple(b.words[0], b.words[200]), std::tuple(0U, 3U));
  for (int i = 0; i < 4; ++i) a.next_success();
  EXPECT_EQ(error_of([&] { from.post({.opcode = IBV_WR_RDMA_READ}, a.word(0)); }), EINVAL);
}

// programs_test.cpp also runs it over a lossy link.
TEST_F(Uc, AMessageArrivesWholeOrNotAtAll) {
  constexpr std::uint64_t kMessages = 200;
  constexpr std::size_t kWords = 128;
  std::uint64_t arrived = 0;
  receive(to, 0, b.region.part(0, 8 * kWords));
  for (std::uint64_t message = 1; message <= kMessages; ++message) {
    a.words.fill(message);
    from.post({.opcode = IBV_WR_SEND}, a.region.part(0, 8 * kWords));
    a.next_success();
    if (received_by(b).empty()) continue;
    ASSERT_EQ(std::ranges::count(b.words, message), kWords);
    receive(to, ++arrived, b.region.part(0, 8 * kWords));
  }
  EXPECT_GT(arrived, 0);
  std::printf("arrived: %lu\n", arrived);
}

}  // namespace
}  // namespace hblsim::test
