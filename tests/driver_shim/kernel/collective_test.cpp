// What the shipping driver adds: collective QPs, the patcher's FIFOs and fetch-add addresses.
#include <gmock/gmock.h>

#include <functional>

#include "sim/card.h"
#include "sim/core/timed_event.h"
#include "tests/driver_shim/kernel/rig.h"

namespace hblsim::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr u64 kFirstScaleUp = 16384;
constexpr u64 kFirstScaleOut = 16512;
constexpr u64 kOddOffset = 8192;
constexpr unsigned kExternalPort = 18;
constexpr u64 kSyncObject = 0x1E78'0010;

// Entry `array` of wq_arr_attr, in host memory.
Fields wq_array(unsigned array, u64 wqs, u64 entries = 32) {
  return {{32 * array, 4, wqs}, {32 * array + 4, 4, entries}, {32 * array + 8, 1, 1}};
}

// Ports 1 and 2 have two scale-up WQs each.
struct Session : Client {
  explicit Session(Rig& rig) : Client(*rig.process, 0) {
    EXPECT_EQ(open_nodes(), 0);
    caps = get_context().driver.at(8, 8);
    pd = alloc_pd().handle;
    for (const unsigned port : {1, 2}) {
      set_port(port, wq_array(1, 2));
      cqs[port] = create_cq(port, 16).handle;
    }
  }
  ~Session() { close(); }

  // The id is the reply's handle.
  Reply reserve(bool scale_out = false, u64 ports = 0) {
    const Blob request(16, {{0, 1, scale_out}, {8, 8, ports}});
    Blob out(8);
    const int error =
        method(0x1003, 0x1000, {Attr::in(0x1000, request), Attr::out(0x1001, out)}).error;
    return {error, out.at(0, 4)};
  }
  // The QP is the reply's handle.
  Reply take(unsigned port, u64 hint, u64 entries = 32) {
    if (!cqs.contains(port)) cqs[port] = create_cq(port, 16).handle;
    const u64 qp = create_qp(pd, cqs[port], cqs[port], entries).handle;
    Reply reply = modify_qp(qp, kInit, port, {}, {{12, 4, hint}, {30, 1, 1}});
    reply.handle = qp;
    return reply;
  }
  Reply connect(u64 qp, const Fields& driver = {}) {
    EXPECT_EQ(modify_qp(qp, kRtr, 1).error, 0);
    return modify_qp(qp, kRts, 1, {}, driver);
  }
  Reply connect_new(const Fields& driver, u64 entries = 32) {
    return connect(take(1, reserve().handle, entries).handle, driver);
  }

  u64 caps;
  u64 pd;
  std::map<unsigned, u64> cqs;
};

TEST(CollectiveQps, OneIdNamesAQpOnEachPort) {
  Rig rig(kGaudi3);
  Session card(rig);
  EXPECT_EQ(card.caps, 7);
  EXPECT_EQ(card.reserve().handle, kFirstScaleUp);
  EXPECT_EQ(card.reserve().handle, kFirstScaleUp + 1);
  EXPECT_EQ(card.reserve(true).handle, kFirstScaleOut);
  for (const unsigned port : {1, 2}) {
    const u64 offset = port == 2 ? kOddOffset : 0;
    EXPECT_EQ(card.take(port, kFirstScaleUp + 1 + offset).driver.at(24, 4),
              kFirstScaleUp + 1 + offset);
    const Blob limits = card.query_port_ex(port).driver;
    EXPECT_EQ(limits.at(4, 4), 1) << "only ordinary QPs are counted";
    EXPECT_EQ(limits.at(16, 4), 8064);
    EXPECT_EQ(limits.at(20, 4), 128);
    EXPECT_EQ(limits.at(24, 4), kFirstScaleOut);
    EXPECT_EQ(limits.at(28, 4), kFirstScaleUp);
    EXPECT_EQ(limits.at(32, 4), offset);
  }
  EXPECT_EQ(card.set_port(kExternalPort, wq_array(2, 8193)).error, 0);
  EXPECT_EQ(card.take(kExternalPort, kFirstScaleOut + kOddOffset).error, 0);
  EXPECT_EQ(rig.take_log(), "");
}

TEST(CollectiveQps, AnIdIsFreeOnceItsLastQpHasDrained) {
  Rig rig(kGaudi3);
  Session card(rig);
  card.reserve();
  card.reserve();
  const u64 even = card.take(1, kFirstScaleUp).handle;
  const u64 odd = card.take(2, kFirstScaleUp + kOddOffset).handle;
  ASSERT_EQ(card.connect(even).error, 0);
  card.destroy_qp(odd);
  EXPECT_EQ(card.take(2, kFirstScaleUp + kOddOffset).error, EINVAL);
  card.destroy_qp(even);
  EXPECT_EQ(card.reserve().error, EBUSY);
  simulate(rig.params.qp_drain + 1ms);
  EXPECT_EQ(card.reserve().handle, kFirstScaleUp);
  EXPECT_EQ(card.take(2, kFirstScaleUp + kOddOffset).error, 0);
  // No collective number has got among the ordinary ones.
  const u64 ordinary = card.create_qp(card.pd, card.cqs[1], card.cqs[1], 16).handle;
  EXPECT_EQ(card.modify_qp(ordinary, kInit, 1).driver.at(24, 4), 1);
}

TEST(CollectiveQps, PatcherFifosHaveTheirOwnSizes) {
  Rig rig(kGaudi3);
  Session card(rig);
  const Blob in_memory = card.create_fifo(1, {{16, 1, 6}, {17, 1, 3}}).driver;
  EXPECT_EQ(in_memory.at(24, 4), 256);
  EXPECT_NE(in_memory.at(0, 8), 0);
  const Blob in_objects = card.create_fifo(2, {{4, 4, kSyncObject}, {8, 4, 2}, {16, 1, 7}}).driver;
  EXPECT_EQ(in_objects.at(24, 4), 512);
  EXPECT_EQ(in_objects.at(0, 8), 0) << "it has no index page";
  // Of 4096 bytes, Ethernet has 128 and these two have 768.
  for (int i = 0; i < 6; ++i) EXPECT_EQ(card.create_fifo(1, {{16, 1, 7}}).error, 0);
  EXPECT_EQ(card.create_fifo(2, {{16, 1, 6}}).error, ENOMEM);
}

struct BadRequest {
  int error;
  const char* reason;
  std::function<Reply(Session&)> send;
};

void expect_refusals(Rig& rig, const std::vector<BadRequest>& requests) {
  for (const BadRequest& request : requests) {
    Session card(rig);
    rig.take_log();
    EXPECT_EQ(request.send(card).error, request.error) << request.reason;
    EXPECT_THAT(rig.take_log(), HasSubstr(request.reason));
  }
}

// clang-format off
TEST(CollectiveQps, EachRefusalGivesItsReason) {
  kernel::Params params;
  params.netdev_down_mask = 1 << 20;
  Rig rig(kGaudi3, params);
  expect_refusals(rig, {
    {EINVAL, "at most 128", [](Session& s) { return s.set_port(3, wq_array(1, 129)); }},
    {EINVAL, "must have 2 of 32", [](Session& s) { return s.set_port(3, wq_array(1, 3)); }},
    {EINVAL, "must have 2 of 32", [](Session& s) { return s.set_port(3, wq_array(1, 2, 64)); }},
    {EINVAL, "power of two", [](Session& s) { return s.set_port(kExternalPort, wq_array(2, 1, 24)); }},
    {EINVAL, "internal ports", [](Session& s) { return s.reserve(false, 1 << kExternalPort); }},
    {EINVAL, "external ports", [](Session& s) { return s.reserve(true, 2); }},
    {ENODEV, "port 21 is closed", [](Session& s) { return s.reserve(true); }},
    {EBUSY, "all 2 scale-up ids", [](Session& s) { s.reserve(); s.reserve(); return s.reserve(); }},
    {EINVAL, "not reserved", [](Session& s) { return s.take(1, kFirstScaleUp); }},
    {EINVAL, "not reserved", [](Session& s) { return s.take(1, 1); }},
    {EINVAL, "coll_qps_offset of 8192", [](Session& s) { return s.take(2, s.reserve().handle); }},
    {EINVAL, "not reserved on port 1", [](Session& s) { return s.take(1, s.reserve(false, 4).handle); }},
    {EINVAL, "has been taken", [](Session& s) { s.take(1, s.reserve().handle); return s.take(1, kFirstScaleUp); }},
    {EPERM, "wq_arr_attr[1]", [](Session& s) { s.set_port(3); return s.take(3, s.reserve().handle); }},
    {EINVAL, "above the 32 entries", [](Session& s) { return s.connect_new({}, 64); }},
    {EINVAL, "coll_lag_idx 3 must be below coll_lag_size, which is 3", [](Session& s) { return s.connect_new({{24, 1, 3}}); }},
    {EINVAL, "coll_lag_size 64", [](Session& s) { return s.connect_new({{32, 1, 64}}); }},
    {EOPNOTSUPP, "SACK", [](Session& s) { return s.connect_new({{27, 1, 1}}); }},
    {EOPNOTSUPP, "context mode", [](Session& s) { return s.create_fifo(1, {{16, 1, 2}}); }},
    {EOPNOTSUPP, "whole WQEs", [](Session& s) { return s.create_fifo(1, {{16, 1, 5}}); }},
    {EINVAL, "mode 8", [](Session& s) { return s.create_fifo(1, {{16, 1, 8}}); }},
    {EOPNOTSUPP, "num_sobs", [](Session& s) { return s.create_fifo(1, {{4, 4, kSyncObject}, {8, 4, 1}}); }},
    {EINVAL, "dir_dup_mask 0x4", [](Session& s) { return s.create_fifo(1, {{16, 1, 6}, {17, 1, 4}}); }},
    {EINVAL, "port 21, which is closed", [](Session& s) { s.set_port(22); return s.create_fifo(22, {{16, 1, 6}, {17, 1, 3}}); }},
    {EINVAL, "base_sob_addr 0x0", [](Session& s) { return s.create_fifo(1, {{8, 4, 1}, {16, 1, 6}}); }},
    {EINVAL, "base_sob_addr 0x1e787ffc", [](Session& s) { return s.create_fifo(1, {{4, 4, 0x1E78'7FFC}, {8, 4, 2}, {16, 1, 6}}); }},
    {EINVAL, "needs an advanced port", [](Session& s) { return s.set_port(3, {{188, 1, 32}, {189, 1, 0}}); }},
    {EINVAL, "atomic_fna_fifo_offs is null", [](Session& s) { return s.set_port(3, {{184, 4, 2}}); }},
  });
}

TEST(CollectiveQps, Gaudi2HasNone) {
  Rig rig;
  expect_refusals(rig, {
    {EINVAL, "only Gaudi3", [](Session& s) { return s.set_port(3, wq_array(1, 2)); }},
    {EOPNOTSUPP, "only Gaudi3", [](Session& s) { return s.reserve(); }},
    {EINVAL, "mode 6", [](Session& s) { s.set_port(3); return s.create_fifo(3, {{16, 1, 6}}); }},
  });
}
// clang-format on

TEST(FetchAddAddresses, TakeTheResultOfTheirSlot) {
  Rig rig(kGaudi3);
  const Blob offsets(8, {{0, 4, kSyncObject}, {4, 4, kSyncObject + 4}});
  const EndpointOptions options{
      .gaudi3 = true, .port_setup = {{176, 8, offsets.address()}, {184, 4, 2}, {188, 1, 32}}};
  Endpoint a(*rig.process, 0, options);
  Endpoint b(*rig.process, 1, options);
  a.connect();
  b.connect();
  b.buffer[0] = 41;
  // Opcode 7 adds 1 to a counter of 8 bits, and result slot 3 is the second address.
  a.post(b.buffer_address, 0, {{0, 1, 7}, {24, 4, 1 | 8 << 8}}, {{0, 1, 7}, {7, 1, 3 << 1}});
  a.ring();
  simulate(100us);
  Blob results(8);
  rig.cluster.card(0).peek_registers(formats::regs::kSyncWindow + kSyncObject, results.bytes);
  EXPECT_EQ(results.at(0, 4), 0);
  EXPECT_EQ(results.at(4, 4), 41);
  EXPECT_EQ(b.buffer[0], 42);
}

}  // namespace
}  // namespace hblsim::test
