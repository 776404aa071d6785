// The standard data path, between two cards of one process. These run inside hblsim.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <random>
#include <span>
#include <thread>

#include "hbl_perf/lib/raw/card.h"
#include "tests/provider/verbs_support.h"

namespace hblsim::test {
namespace {

using hbl::own;
using Bytes = std::span<std::uint8_t>;
using Region = hbl::Handle<ibv_mr>;
using Qp = hbl::Handle<ibv_qp>;

constexpr std::size_t kPage = 4096;
constexpr std::size_t kArenaBytes = 64 * kPage;

std::uint64_t pointer(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

Bytes new_pages(std::size_t bytes, std::uint64_t at = 0) {
  void* pages = mmap(reinterpret_cast<void*>(at), bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | (at != 0 ? MAP_FIXED_NOREPLACE : 0), -1, 0);
  hbl::check(pages == MAP_FAILED ? errno : 0, "mmap");
  return {static_cast<std::uint8_t*>(pages), bytes};
}

bool same(Bytes a, Bytes b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }
bool blank(Bytes bytes) { return std::count(bytes.begin(), bytes.end(), 0) == std::ssize(bytes); }

struct Side {
  explicit Side(unsigned card) : context(hbl::open_device(card, nullptr)) {}

  Region map(Bytes bytes) const {
    return own(ibv_reg_mr(pd.get(), bytes.data(), bytes.size(),
                          IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
               ibv_dereg_mr, "ibv_reg_mr");
  }

  Qp new_qp(std::uint32_t depth = 16) const {
    ibv_qp_init_attr_ex attr{
        .send_cq = cq.get(),
        .recv_cq = cq.get(),
        .cap = {.max_send_wr = depth, .max_send_sge = 2, .max_inline_data = 100},
        .qp_type = IBV_QPT_RC,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = pd.get(),
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE};
    return own(ibv_create_qp_ex(context.get(), &attr), ibv_destroy_qp, "ibv_create_qp_ex");
  }

  hbl::Handle<ibv_context> context;
  hbl::Handle<ibv_pd> pd = own(ibv_alloc_pd(context.get()), ibv_dealloc_pd, "ibv_alloc_pd");
  hbl::Handle<ibv_cq> cq =
      own(ibv_create_cq(context.get(), 64, nullptr, nullptr, 0), ibv_destroy_cq, "ibv_create_cq");
};

class Standard : public testing::Test {
 protected:
  Standard() {
    for (std::uint8_t& byte : source_) byte = static_cast<std::uint8_t>(random_() % 255 + 1);
    join(qp_, peer_);
  }

  static void join(const Qp& a, const Qp& b, std::uint8_t port = 1) {
    hbl::check(connect(a.get(), b->qp_num, port), "connect");
    hbl::check(connect(b.get(), a->qp_num, port), "connect");
  }

  ibv_sge entry(std::size_t offset, std::size_t bytes) const {
    return {pointer(&source_[offset]), static_cast<std::uint32_t>(bytes), source_region_->lkey};
  }

  ibv_send_wr request(std::uint64_t id, std::span<ibv_sge> entries, const void* to,
                      unsigned flags = IBV_SEND_SIGNALED) const {
    ibv_send_wr made{
        id, nullptr, entries.data(), static_cast<int>(entries.size()), IBV_WR_RDMA_WRITE, flags};
    made.wr.rdma = {pointer(to), source_region_->rkey};
    return made;
  }

  static int post(const Qp& qp, ibv_send_wr made) {
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(qp.get(), &made, &refused);
  }

  int post_write(const Qp& qp, std::uint64_t id, Bytes to,
                 unsigned flags = IBV_SEND_SIGNALED) const {
    ibv_sge from = entry(0, to.size());
    return post(qp, request(id, {&from, 1}, to.data(), flags));
  }

  ibv_wc next_completion() const {
    ibv_wc completion{};
    for (int polls = 0; polls < 10'000; ++polls) {
      if (ibv_poll_cq(near_.cq.get(), 1, &completion) != 0) return completion;
    }
    throw std::runtime_error("no completion came");
  }

  void expect_completion(std::uint64_t id, ibv_wc_status status = IBV_WC_SUCCESS) const {
    const ibv_wc completion = next_completion();
    EXPECT_EQ(completion.wr_id, id);
    EXPECT_EQ(completion.status, status) << "request " << id;
  }

  void expect_no_completion() const {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ibv_wc completion{};
    EXPECT_EQ(ibv_poll_cq(near_.cq.get(), 1, &completion), 0);
  }

  // Whether a write to `to` arrives.
  bool reaches(Bytes to, const Qp& qp) const {
    std::fill(to.begin(), to.end(), 0);
    EXPECT_EQ(post_write(qp, 0, to), 0);
    const ibv_wc completion = next_completion();
    EXPECT_EQ(completion.status, IBV_WC_SUCCESS);
    EXPECT_EQ(completion.qp_num, qp->qp_num);
    return same(to, source_.first(to.size()));
  }
  bool reaches(Bytes to) const { return reaches(to, qp_); }

  std::mt19937 random_{1};
  Side near_{0};
  Side far_{1};
  Bytes source_ = new_pages(kArenaBytes);
  Bytes target_ = new_pages(kArenaBytes);
  Region source_region_ = near_.map(source_);
  Region target_region_ = far_.map(target_);
  Qp qp_ = near_.new_qp();
  Qp peer_ = far_.new_qp();
};

TEST_F(Standard, ReachesStackHeapStaticAndLowMemory) {
  static std::array<std::uint8_t, 5000> in_data{};
  std::array<std::uint8_t, 5000> on_stack{};
  std::vector<std::uint8_t> on_heap(5000);
  const Bytes low = new_pages(2 * kPage, 0x40'0000);  // where a program that is not PIE lives
  const Bytes huge = new_pages(4 << 20, 0x4000'0000);
  for (const Bytes bytes : {Bytes(in_data), Bytes(on_stack), Bytes(on_heap), low, huge}) {
    const Region region = far_.map(bytes);
    EXPECT_EQ(region->rkey, source_region_->rkey);
    EXPECT_TRUE(reaches(bytes.last(5000)));
  }
}

TEST_F(Standard, OverlappingRegionsComeAndGoInAnyOrder) {
  const Bytes arena = new_pages(kArenaBytes, 0x6000'0000 - kArenaBytes / 2);
  std::list<Region> regions;
  for (int step = 0; step < 300; ++step) {
    if (regions.size() > random_() % 16) {
      regions.erase(std::next(regions.begin(), static_cast<long>(random_() % regions.size())));
    } else {
      const std::size_t offset = random_() % kArenaBytes;
      const std::size_t most = std::min(kArenaBytes - offset, step % 2 == 0 ? kPage : 8 * kPage);
      regions.push_back(far_.map(arena.subspan(offset, random_() % most + 1)));
    }
    for (const Region& region : regions) {
      if (step % 10 != 0) break;
      ASSERT_TRUE(reaches({static_cast<std::uint8_t*>(region->addr), region->length})) << step;
    }
  }
  regions.clear();
  std::fill(arena.begin(), arena.end(), 0);
  ASSERT_EQ(post_write(qp_, 1, arena), 0);
  expect_completion(1);
  EXPECT_TRUE(blank(arena)) << "a page stayed mapped";
}

TEST_F(Standard, NeighboursMayBeRegisteredDownwardsAndBetweenOthers) {
  const Bytes arena = new_pages(kArenaBytes);
  std::vector<Region> regions;
  for (const std::size_t first : {1, 0}) {
    for (std::size_t page = 62 + first; page < 64; page -= 2) {
      regions.push_back(far_.map(arena.subspan(page * kPage, kPage)));
    }
  }
  EXPECT_TRUE(reaches(arena));
}

TEST_F(Standard, GathersCopiesInlineDataAndCompletesOnlyWhatIsSignalled) {
  std::array gathered{entry(7000, 3000), entry(10, 9000)};
  ASSERT_EQ(post(qp_, request(1, gathered, &target_[1], 0)), 0);
  std::string text = "not in any region";
  ibv_sge unregistered{pointer(text.data()), static_cast<std::uint32_t>(text.size())};
  ASSERT_EQ(post(qp_, request(2, {&unregistered, 1}, &target_[20000], IBV_SEND_INLINE)), 0);
  text.assign(text.size(), 'x');
  ASSERT_EQ(post(qp_, request(3, {}, nullptr)), 0);

  expect_completion(3);
  expect_no_completion();
  EXPECT_TRUE(same(target_.subspan(1, 3000), source_.subspan(7000, 3000)));
  EXPECT_TRUE(same(target_.subspan(3001, 9000), source_.subspan(10, 9000)));
  EXPECT_STREQ(reinterpret_cast<char*>(&target_[20000]), "not in any region");
}

TEST_F(Standard, AFullQueueIsSentWithoutAnyPoll) {
  for (std::size_t i = 0; i < 16; ++i) {
    std::array halves{entry(i * 2, 1), entry(i * 2 + 1, 1)};
    ASSERT_EQ(post(qp_, request(i, halves, &target_[i * 2])), 0);
  }
  EXPECT_EQ(post_write(qp_, 16, target_), ENOMEM);
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT_TRUE(same(target_.first(32), source_.first(32)));
  for (std::size_t i = 0; i < 16; ++i) expect_completion(i);
}

TEST_F(Standard, AQueueMayBeDeeperThanTheHardwares) {
  constexpr std::size_t kDepth = 1000;
  const Qp deep = near_.new_qp(kDepth);
  const Qp its_peer = far_.new_qp();
  join(deep, its_peer);
  for (std::size_t i = 0; i < kDepth; ++i) {
    ibv_sge from = entry(i * 8, 8);
    ASSERT_EQ(post(deep, request(i, {&from, 1}, &target_[i * 8],
                                 i + 1 == kDepth ? IBV_SEND_SIGNALED : 0)),
              0);
  }
  expect_completion(kDepth - 1);
  EXPECT_TRUE(same(target_.first(kDepth * 8), source_.first(kDepth * 8)));
}

TEST_F(Standard, TheBuilderCallsPostAllOrNothing) {
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(qp_.get());
  ASSERT_NE(qp, nullptr);
  const auto build = [&](std::uint64_t count) {
    ibv_wr_start(qp);
    qp->wr_flags = IBV_SEND_SIGNALED;
    for (qp->wr_id = 0; qp->wr_id < count; ++qp->wr_id) {
      std::uint8_t* from = &source_[qp->wr_id * 50];
      ibv_wr_rdma_write(qp, target_region_->rkey, pointer(&target_[qp->wr_id * 50]));
      if (qp->wr_id % 2 == 0) {
        ibv_wr_set_sge(qp, source_region_->lkey, pointer(from), 50);
      } else {
        ibv_wr_set_inline_data(qp, from, 50);
      }
    }
  };
  build(3);
  ibv_wr_abort(qp);
  build(17);
  EXPECT_EQ(ibv_wr_complete(qp), ENOMEM);
  expect_no_completion();
  EXPECT_TRUE(blank(target_));

  build(4);
  ASSERT_EQ(ibv_wr_complete(qp), 0);
  for (std::uint64_t id = 0; id < 4; ++id) expect_completion(id);
  EXPECT_TRUE(same(target_.first(200), source_.first(200)));
}

TEST_F(Standard, AQpThatFailedTakesNoWritesOnceItHasDrained) {
  ibv_sge from = entry(0, 8);
  from.lkey += 1000;
  ASSERT_EQ(post(peer_, request(1, {&from, 1}, target_.data())), 0);
  ibv_wc completion{};
  while (ibv_poll_cq(far_.cq.get(), 1, &completion) == 0) continue;
  EXPECT_EQ(completion.status, IBV_WC_LOC_PROT_ERR);

  std::this_thread::sleep_for(std::chrono::seconds(6));
  ASSERT_EQ(post_write(qp_, 2, target_.first(kPage)), 0);
  expect_no_completion();
  EXPECT_TRUE(blank(target_));
}

TEST_F(Standard, ABadRequestFailsInItsTurnAndFlushesTheRest) {
  struct Case {
    std::uint32_t lkey_error, extra_bytes, rkey_error;
    ibv_wc_status status;
  };
  for (const Case& bad : {Case{1000, 0, 0, IBV_WC_LOC_PROT_ERR}, Case{0, 1, 0, IBV_WC_LOC_PROT_ERR},
                          Case{0, 0, 1, IBV_WC_REM_ACCESS_ERR}}) {
    const Qp qp = near_.new_qp();
    const Qp peer = far_.new_qp();
    join(qp, peer);
    ibv_sge from = entry(kArenaBytes - 8, 8 + bad.extra_bytes);
    from.lkey += bad.lkey_error;
    ibv_send_wr wrong = request(2, {&from, 1}, &target_[kPage], 0);
    wrong.wr.rdma.rkey += bad.rkey_error;
    ASSERT_EQ(post_write(qp, 1, target_.first(kPage)), 0);
    ASSERT_EQ(post(qp, wrong), 0);
    ASSERT_EQ(post_write(qp, 3, target_.last(kPage), 0), 0);

    expect_completion(1);
    expect_completion(2, bad.status);
    expect_completion(3, IBV_WC_WR_FLUSH_ERR);
    EXPECT_EQ(query(qp.get()).qp_state, IBV_QPS_ERR);
    EXPECT_TRUE(blank(target_.subspan(kPage)));
  }
}

TEST_F(Standard, ASilentPeerEndsInARetryErrorAndTheEventStaysThePrograms) {
  const Qp lonely = near_.new_qp();
  ASSERT_EQ(connect(lonely.get(), 99), 0);
  ASSERT_EQ(post_write(lonely, 1, target_.first(8), 0), 0);
  ASSERT_EQ(post_write(lonely, 2, target_.first(8)), 0);
  expect_completion(1, IBV_WC_RETRY_EXC_ERR);
  expect_completion(2, IBV_WC_WR_FLUSH_ERR);
  ASSERT_EQ(post_write(lonely, 3, target_.first(8)), 0);
  expect_completion(3, IBV_WC_WR_FLUSH_ERR);

  ibv_async_event event{};
  ASSERT_EQ(ibv_get_async_event(near_.context.get(), &event), 0);
  EXPECT_EQ(event.element.qp, lonely.get());
  ibv_ack_async_event(&event);
  EXPECT_TRUE(reaches(target_)) << "other QPs carry on";
}

TEST_F(Standard, AQpFlushesInErrorAndKeepsItsNumberThroughReset) {
  ASSERT_TRUE(reaches(target_));
  const std::uint32_t number = qp_->qp_num;
  ASSERT_EQ(post_write(qp_, 1, target_), 0);
  ASSERT_EQ(move_to(qp_.get(), IBV_QPS_ERR), 0);
  EXPECT_EQ(query(qp_.get()).qp_state, IBV_QPS_ERR);
  EXPECT_EQ(next_completion().wr_id, 1U);  // flushed, or done in the time that the driver took
  ASSERT_EQ(post_write(qp_, 2, target_), 0);
  expect_completion(2, IBV_WC_WR_FLUSH_ERR);

  ASSERT_EQ(move_to(qp_.get(), IBV_QPS_RESET), 0);
  ASSERT_EQ(move_to(peer_.get(), IBV_QPS_RESET), 0);
  EXPECT_EQ(post_write(qp_, 3, target_), EINVAL);
  join(qp_, peer_);
  EXPECT_EQ(qp_->qp_num, number);
  EXPECT_TRUE(reaches(target_));
}

TEST_F(Standard, NumbersKnownAtCreationHoldInAnyOrderOfSetUp) {
  // More than one port can hold, so that numbers go round.
  constexpr std::size_t kCount = 140;
  std::vector<Qp> ours;
  std::vector<Qp> theirs;
  std::vector<std::uint32_t> numbers;
  for (std::size_t i = 0; i < kCount; ++i) {
    numbers.push_back(ours.emplace_back(near_.new_qp())->qp_num);
    theirs.push_back(far_.new_qp());
  }
  std::shuffle(theirs.begin(), theirs.end(), random_);
  for (std::size_t i = kCount - 1; i < kCount; i -= 13) {
    join(ours[i], theirs[i], static_cast<std::uint8_t>(2 + i % 3));
    EXPECT_EQ(ours[i]->qp_num, numbers[i]);
    EXPECT_TRUE(reaches(target_.first(100), ours[i]));
  }
  std::sort(numbers.begin(), numbers.end());
  EXPECT_EQ(std::adjacent_find(numbers.begin(), numbers.end()), numbers.end());
}

TEST_F(Standard, AQpWhoseNumberIsTakenOnItsPortGetsAnother) {
  for (int i = 0; i < 126; ++i) near_.new_qp();
  const Qp second_lap = near_.new_qp();
  const Qp peer = far_.new_qp();
  ASSERT_EQ(connect(second_lap.get(), peer->qp_num), 0);
  ASSERT_EQ(connect(peer.get(), second_lap->qp_num), 0);
  EXPECT_TRUE(reaches(target_, second_lap));
  EXPECT_TRUE(reaches(target_, qp_));
}

TEST_F(Standard, TakesLegalAttributesThatTheDriverWouldRefuse) {
  const Qp qp = near_.new_qp();
  const Qp receiver = far_.new_qp();
  ASSERT_EQ(to_init(qp.get()), 0);
  ASSERT_EQ(move_to(qp.get(), IBV_QPS_INIT, {}, IBV_QP_ACCESS_FLAGS), 0);
  ASSERT_EQ(to_rtr(qp.get(), receiver->qp_num, 1, IBV_MTU_256), 0);
  ASSERT_EQ(to_rts(qp.get(), 20), 0);
  ASSERT_EQ(move_to(qp.get(), IBV_QPS_RTS, {.min_rnr_timer = 5}, IBV_QP_MIN_RNR_TIMER), 0);
  ASSERT_EQ(to_init(receiver.get()), 0);
  ASSERT_EQ(to_rtr(receiver.get(), qp->qp_num, 1, IBV_MTU_256), 0);
  EXPECT_TRUE(reaches(target_, qp));

  const ibv_qp_attr attr = query(qp.get());
  EXPECT_EQ(attr.path_mtu, IBV_MTU_256);
  EXPECT_EQ(attr.timeout, 20);
  EXPECT_EQ(attr.min_rnr_timer, 5);
}

TEST_F(Standard, RefusesWhatTheChipLacks) {
  for (const ibv_wr_opcode opcode :
       {IBV_WR_SEND, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_ATOMIC_FETCH_AND_ADD}) {
    ibv_send_wr lacking{.opcode = opcode};
    ibv_send_wr fine = request(1, {}, nullptr);
    fine.next = &lacking;
    ibv_send_wr* refused = nullptr;
    EXPECT_EQ(ibv_post_send(qp_.get(), &fine, &refused), EOPNOTSUPP);
    EXPECT_EQ(refused, &lacking);
    expect_completion(1);
  }
  ibv_recv_wr receive{};
  ibv_recv_wr* refused = nullptr;
  EXPECT_EQ(ibv_post_recv(qp_.get(), &receive, &refused), EOPNOTSUPP);
  ibv_srq_init_attr srq{.attr = {1, 1}};
  EXPECT_EQ(ibv_create_srq(near_.pd.get(), &srq), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);
  EXPECT_EQ(ibv_reg_mr_iova2(near_.pd.get(), source_.data(), kPage, 0, 0), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);

  ibv_device_attr device{};
  ASSERT_EQ(ibv_query_device(near_.context.get(), &device), 0);
  EXPECT_EQ(device.device_cap_flags & (IBV_DEVICE_XRC | IBV_DEVICE_MEM_WINDOW), 0U);
  EXPECT_EQ(device.max_srq + device.max_qp_rd_atom + device.max_ah, 0);
  EXPECT_EQ(device.atomic_cap, IBV_ATOMIC_NONE);
}

TEST_F(Standard, ARegionHoldsItsPd) {
  qp_.reset();
  EXPECT_EQ(ibv_dealloc_pd(near_.pd.get()), EBUSY);
}

}  // namespace
}  // namespace hblsim::test
