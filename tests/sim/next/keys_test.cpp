// Memory windows, re-registration, and regions of no bytes or from address 0.
#include "tests/sim/next/support.h"

namespace hblsim::test {
namespace {

class Keys : public Connected {
 protected:
  // Over a connection of its own, unless one is given.
  ibv_wc_status write(std::uint64_t address, std::uint32_t rkey, const Qp* through = nullptr) {
    const Qp near(a), far(b);
    connect(near, far);
    a.words[0] = ++written;
    (through != nullptr ? *through : near).post(rdma(IBV_WR_RDMA_WRITE, address, rkey), a.word(0));
    return a.next_completion().status;
  }
  ibv_mw_bind_info words(std::size_t first, std::uint64_t count,
                         unsigned rights = IBV_ACCESS_REMOTE_WRITE) const {
    return {mr.get(), b.word(first).addr, 8 * count, rights};
  }
  ibv_wc bind_type_1(ibv_mw* window, const ibv_mw_bind_info& range) const {
    ibv_mw_bind request{1, IBV_SEND_SIGNALED, range};
    hbl::check(ibv_bind_mw(to.get(), window, &request), "ibv_bind_mw");
    return b.next_completion();
  }
  ibv_wc bind_type_2(ibv_mw* window, const ibv_mw_bind_info& range) const {
    window->rkey = ibv_inc_rkey(window->rkey);
    ibv_send_wr request{.opcode = IBV_WR_BIND_MW};
    request.bind_mw = {window, window->rkey, range};
    to.post(request, {});
    return b.next_completion();
  }
  static ibv_send_wr invalidation(ibv_wr_opcode opcode, std::uint32_t rkey) {
    ibv_send_wr request{.opcode = opcode};
    request.invalidate_rkey = rkey;
    return request;
  }

  hbl::Handle<ibv_mr> mr =
      make_mr(b, &b.words, sizeof b.words, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
  std::uint64_t written = 0;
};

TEST_F(Keys, AWindowOfType1ServesItsDomainUntilItIsBoundAgain) {
  const auto window = make_window(b, IBV_MW_TYPE_1);
  EXPECT_EQ(write(b.word(2).addr, window->rkey), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(bind_type_1(window.get(), words(2, 2)).opcode, IBV_WC_BIND_MW);
  const std::uint32_t first_key = window->rkey;
  EXPECT_EQ(write(b.word(3).addr, first_key), IBV_WC_SUCCESS);
  EXPECT_EQ(b.words[3], written);
  EXPECT_EQ(write(b.word(4).addr, first_key), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(write(b.word(3).addr, mr->rkey), IBV_WC_REM_ACCESS_ERR);

  ASSERT_EQ(bind_type_1(window.get(), words(4, 1)).status, IBV_WC_SUCCESS);
  EXPECT_EQ(write(b.word(4).addr, first_key), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(write(b.word(4).addr, window->rkey), IBV_WC_SUCCESS);
  EXPECT_EQ(ibv_dereg_mr(mr.get()), EBUSY);
  ASSERT_EQ(bind_type_1(window.get(), {}).status, IBV_WC_SUCCESS);
  EXPECT_EQ(write(b.word(4).addr, window->rkey), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(ibv_dereg_mr(mr.release()), 0);
}

TEST_F(Keys, AWindowOfType2ServesItsQpUntilEitherEndInvalidatesIt) {
  const auto window = make_window(b, IBV_MW_TYPE_2);
  ASSERT_EQ(bind_type_2(window.get(), words(2, 2, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_ZERO_BASED))
                .status,
            IBV_WC_SUCCESS);
  EXPECT_EQ(write(8, window->rkey), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(write(8, window->rkey, &from), IBV_WC_SUCCESS);
  EXPECT_EQ(b.words[3], written);
  to.post(invalidation(IBV_WR_LOCAL_INV, window->rkey), {});
  EXPECT_EQ(b.next_success().opcode, IBV_WC_LOCAL_INV);

  ASSERT_EQ(bind_type_2(window.get(), words(2, 2)).status, IBV_WC_SUCCESS);
  receive(to, 0, b.word(9));
  from.post(invalidation(IBV_WR_SEND_WITH_INV, window->rkey), a.word(0));
  const ibv_wc done = b.next_success();
  EXPECT_EQ(std::tuple(done.wc_flags, done.invalidated_rkey, b.words[9]),
            std::tuple(unsigned{IBV_WC_WITH_INV}, window->rkey, written));
  a.next_success();
  EXPECT_EQ(write(b.word(2).addr, window->rkey, &from), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Keys, ABadBindFailsItsQp) {
  const auto unbindable = make_mr(b, &b.words, 8, IBV_ACCESS_LOCAL_WRITE);
  const auto read_only = make_mr(b, &b.words, 8, IBV_ACCESS_MW_BIND);
  const auto window = make_window(b, IBV_MW_TYPE_2);
  const auto first_word_of = [&](ibv_mr* region) {
    return ibv_mw_bind_info{region, b.word(0).addr, 8, IBV_ACCESS_REMOTE_WRITE};
  };
  for (const ibv_mw_bind_info& range : {words(511, 2), words(0, 0), first_word_of(unbindable.get()),
                                        first_word_of(read_only.get())}) {
    EXPECT_EQ(bind_type_2(window.get(), range).status, IBV_WC_MW_BIND_ERR);
    EXPECT_EQ(state_of(to.get()), IBV_QPS_ERR);
    ASSERT_EQ(move_to(to, IBV_QPS_RESET), 0);
    to.connect(from.address());
  }
  EXPECT_EQ(bind_type_2(window.get(), words(0, 1)).status, IBV_WC_SUCCESS);
  EXPECT_EQ(bind_type_2(window.get(), words(0, 1)).status, IBV_WC_MW_BIND_ERR);
  EXPECT_EQ(error_of([&] { bind_type_2(make_window(b, IBV_MW_TYPE_1).get(), words(0, 1)); }),
            EINVAL);
}

TEST_F(Keys, NoPeerCanInvalidateARegion) {
  receive(to, 0, b.word(0));
  from.post(invalidation(IBV_WR_SEND_WITH_INV, b.region.rkey()), a.word(0));
  EXPECT_EQ(a.next_completion().status, IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(write(b.word(0).addr, b.region.rkey()), IBV_WC_SUCCESS);
}

TEST_F(Keys, ARegionTakesNewTermsOrKeepsAllItsOldOnes) {
  const auto other = hbl::own(ibv_alloc_pd(b.context.get()), ibv_dealloc_pd, "ibv_alloc_pd");
  const auto change = [&](int what, ibv_pd* pd, void* address, int rights) {
    return ibv_rereg_mr(mr.get(), what, pd, address, 8, rights) == 0 ? 0 : errno;
  };
  ASSERT_EQ(change(IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, kWritable), 0);
  EXPECT_EQ(write(b.word(5).addr, mr->rkey), IBV_WC_SUCCESS);
  ASSERT_EQ(change(IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, &b.words[7], 0), 0);
  EXPECT_EQ(write(b.word(5).addr, mr->rkey), IBV_WC_REM_ACCESS_ERR);

  const int both = IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_PD;
  EXPECT_EQ(change(both, other.get(), reinterpret_cast<void*>(8), 0), EFAULT);
  EXPECT_EQ(change(IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, IBV_ACCESS_REMOTE_WRITE), EINVAL);
  EXPECT_EQ(write(b.word(7).addr, mr->rkey), IBV_WC_SUCCESS);

  ASSERT_EQ(change(IBV_REREG_MR_CHANGE_PD, other.get(), nullptr, 0), 0);
  EXPECT_EQ(write(b.word(7).addr, mr->rkey), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(ibv_dealloc_pd(other.get()), EBUSY);
  ASSERT_EQ(change(IBV_REREG_MR_CHANGE_PD, b.pd.get(), nullptr, 0), 0);
  EXPECT_EQ(write(b.word(7).addr, mr->rkey), IBV_WC_SUCCESS);
  EXPECT_EQ(b.words[7], written);
}

TEST_F(Keys, ARegionMayBeEmptyOrStartAtZero) {
  const Region empty(b, nullptr, 0, kWritable);
  EXPECT_EQ(write(0, empty.rkey()), IBV_WC_REM_ACCESS_ERR);
  const Region offsets(b, &b.words[3], 16, kWritable | IBV_ACCESS_ZERO_BASED);
  EXPECT_EQ(write(8, offsets.rkey()), IBV_WC_SUCCESS);
  EXPECT_EQ(b.words[4], written);
  EXPECT_EQ(write(b.word(3).addr, offsets.rkey()), IBV_WC_REM_ACCESS_ERR);
}

}  // namespace
}  // namespace hblsim::test
