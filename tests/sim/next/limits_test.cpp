// The advertised maxima, and handles that name nothing.
#include "tests/sim/next/support.h"

namespace hblsim::test {
namespace {

class Limits : public testing::Test {
 protected:
  Limits() { hbl::check(ibv_query_device(a.context.get(), &most), "ibv_query_device"); }

  // All succeed, then one more fails until one has gone.
  template <class Make>
  static auto fill(int count, Make make) {
    std::vector<decltype(make())> objects;
    objects.reserve(count);
    EXPECT_EQ(error_of([&] {
                while (std::ssize(objects) < count) objects.push_back(make());
              }),
              0)
        << objects.size();
    EXPECT_EQ(error_of([&] { make(); }), ENOMEM);
    objects.pop_back();
    objects.push_back(make());
    return objects;
  }

  Node a{0};  // which has a PD, a CQ and an MR
  ibv_device_attr most{};
};
using LongLimits = Limits;

TEST_F(Limits, Pds) {
  fill(most.max_pd - 1,
       [&] { return hbl::own(ibv_alloc_pd(a.context.get()), ibv_dealloc_pd, "ibv_alloc_pd"); });
}

TEST_F(LongLimits, Cqs) {
  const auto cqs = fill(most.max_cq - 1, [&] { return make_cq(a, 1); });
  ibv_wc done{};
  EXPECT_EQ(ibv_poll_cq(cqs.back().get(), 1, &done), 0);
}

TEST_F(LongLimits, QpsBesideSrqs) {
  const auto srqs = fill(most.max_srq, [&] { return make_srq(a, 1); });
  const auto qps = fill(most.max_qp, [&] { return Qp(a, Qp::defaults(a, IBV_QPT_RC, 1)); });
  const Qp& last = qps.back();
  last.connect(last.address());
  last.post(fetch_add(a.word(1).addr, a.region.rkey(), 5), a.word(0));
  a.next_success();
  EXPECT_EQ(a.words[1], 5);
}

TEST_F(LongLimits, RegionsBesideWindows) {
  const auto windows = fill(most.max_mw, [&] { return make_window(a, IBV_MW_TYPE_1); });
  fill(most.max_mr - 1, [&] { return make_mr(a, &a.words, 8, 0); });
}

TEST_F(LongLimits, AddressHandles) {
  fill(most.max_ah, [&] { return make_ah(a, address_of(a.gid)); });
}

TEST_F(Limits, MulticastGroupsAndTheirMembers) {
  const auto count_up = [](int count,
                           const std::function<int(int, decltype(&ibv_attach_mcast))>& call) {
    for (int i = 0; i <= count; ++i) ASSERT_EQ(call(i, ibv_attach_mcast), i < count ? 0 : ENOMEM);
    for (int i = 0; i <= count; ++i) ASSERT_EQ(call(i, ibv_detach_mcast), i < count ? 0 : EINVAL);
  };
  std::vector<Qp> qps;
  while (std::ssize(qps) <= most.max_mcast_qp_attach)
    qps.emplace_back(a, Qp::defaults(a, IBV_QPT_UD));
  count_up(most.max_mcast_grp, [&](int i, auto verb) {
    const ibv_gid group = group_gid(i);
    return verb(qps[0].get(), &group, 0);
  });
  count_up(most.max_mcast_qp_attach,
           [&, group = group_gid(1)](int i, auto verb) { return verb(qps[i].get(), &group, 0); });
}

TEST_F(Limits, Sizes) {
  for (const int more : {0, 1}) {
    const int error = more * EINVAL;
    const auto qp_with = [&](std::uint32_t ibv_qp_cap::*field, int value) {
      ibv_qp_init_attr_ex attributes = Qp::defaults(a);
      attributes.cap.*field = value + more;
      return error_of([&] { Qp(a, attributes); });
    };
    EXPECT_EQ(qp_with(&ibv_qp_cap::max_send_wr, most.max_qp_wr), error);
    EXPECT_EQ(qp_with(&ibv_qp_cap::max_recv_wr, most.max_qp_wr), error);
    EXPECT_EQ(qp_with(&ibv_qp_cap::max_send_sge, most.max_sge), error);
    EXPECT_EQ(qp_with(&ibv_qp_cap::max_recv_sge, most.max_sge), error);
    EXPECT_EQ(error_of([&] { make_cq(a, most.max_cqe + more); }), error);
    EXPECT_EQ(ibv_resize_cq(a.cq.get(), most.max_cqe + more), error);
    EXPECT_EQ(error_of([&] { make_srq(a, most.max_srq_wr + more); }), error);
  }
}

// Linux says ENOENT for a handle of no object, and EINVAL for one of another kind.
TEST(Handles, AWrongOneGetsTheKernelsErrorAndDestroysNothing) {
  Node a(0);
  const auto check = [&](auto* object, const std::function<int()>& verb) {
    const std::uint32_t own = std::exchange(object->handle, 0xDEAD'BEEF);
    EXPECT_EQ(verb(), ENOENT);
    object->handle = static_cast<void*>(object) == a.pd.get() ? a.cq->handle : a.pd->handle;
    EXPECT_EQ(verb(), EINVAL);
    object->handle = own;
  };
  const auto destroy = [&](auto* object, auto verb) {
    check(object, [&] { return verb(object); });
  };
  const Qp qp(a);
  destroy(a.pd.get(), ibv_dealloc_pd);
  destroy(qp.get(), ibv_destroy_qp);
  destroy(make_cq(a, 1).get(), ibv_destroy_cq);
  destroy(make_srq(a, 1).get(), ibv_destroy_srq);
  destroy(make_mr(a, &a.words, 8, 0).get(), ibv_dereg_mr);
  destroy(make_window(a, IBV_MW_TYPE_1).get(), ibv_dealloc_mw);
  destroy(make_ah(a, address_of(a.gid)).get(), ibv_destroy_ah);
  check(qp.get(), [&] { return move_to(qp, IBV_QPS_RESET); });
  check(a.cq.get(), [&] { return ibv_resize_cq(a.cq.get(), 1); });
  check(a.cq.get(), [&] { return error_of([&] { Qp{a}; }); });
  check(a.pd.get(), [&] { return error_of([&] { make_window(a, IBV_MW_TYPE_1); }); });
}

}  // namespace
}  // namespace hblsim::test
