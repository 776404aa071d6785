// The control verbs, above all on their error paths. These run inside hblsim.
#include <gtest/gtest.h>
#include <malloc.h>

#include <filesystem>

#include "hbl_perf/lib/raw/card.h"
#include "tests/provider/spy.h"
#include "tests/provider/verbs_support.h"

namespace hblsim::test {
namespace {

using hbl::own;

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

TEST(Open, GivesEachDeviceItsOwnSharedContext) {
  hbl::open_device(0, nullptr);  // whatever stays open for good is open after this
  const auto before = open_descriptors();
  {
    auto first = hbl::open_device(0, nullptr);
    const auto other = hbl::open_device(1, nullptr);
    const auto again = hbl::open_device(0, nullptr);
    EXPECT_EQ(first.get(), again.get());
    EXPECT_STREQ(ibv_get_device_name(other->device), "hbl_1");

    first.reset();
    ibv_device_attr attr{};
    ASSERT_EQ(ibv_query_device(again.get(), &attr), 0);
    EXPECT_EQ(attr.phys_port_cnt, 24);
  }
  EXPECT_EQ(open_descriptors(), before);
}

TEST(Open, IsUndisturbedByADirectContextOnAnotherDevice) {
  const auto first = hbl::open_device(0, nullptr);
  {
    const hbl::Card direct(1);
    EXPECT_EQ(hbl::open_device(0, nullptr).get(), first.get());
  }
  EXPECT_EQ(hbl::open_device(0, nullptr).get(), first.get());
}

TEST(Open, ClosingWithObjectsLeftFreesTheDevice) {
  for (int round = 0; round < 2; ++round) {
    const auto context = hbl::open_device(0, nullptr);
    spy().fd = context->cmd_fd;
    ASSERT_NE(ibv_alloc_pd(context.get()), nullptr);
    ASSERT_NE(ibv_create_cq(context.get(), 16, nullptr, nullptr, 0), nullptr);
  }
  EXPECT_TRUE(spy().mappings.empty());
}

TEST(DirectVerbs, RefuseAnotherProvidersObjects) {
  struct {
    ibv_device device;
    std::array<void*, 8> library_part;
  } foreign{};
  ibv_context context{.device = &foreign.device};
  hbldv_device_attr attr{};
  EXPECT_FALSE(hbldv_is_supported(&foreign.device));
  EXPECT_EQ(hbldv_open_device(&foreign.device, nullptr), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);
  EXPECT_EQ(hbldv_query_device(&context, &attr), EOPNOTSUPP);
}

class Control : public testing::Test {
 protected:
  Control() { spy().fd = context_->cmd_fd; }
  void TearDown() override {
    EXPECT_TRUE(spy().mappings.empty());
    EXPECT_EQ(spy().bad_unmaps, 0);
  }

  ibv_context* context() const { return context_.get(); }

  ibv_cq* create_direct_cq(ibv_comp_channel* channel = nullptr) const {
    hbldv_cq_attr attr{1, HBLDV_CQ_TYPE_QP};
    return hbldv_create_cq(context(), 100, channel, 0, &attr);
  }
  hbl::Handle<ibv_cq> direct_cq() const { return own(create_direct_cq(), ibv_destroy_cq, "CQ"); }
  ibv_cq* create_native_cq() const { return ibv_create_cq(context(), 100, nullptr, nullptr, 0); }

  hbl::Handle<ibv_qp> qp(ibv_cq* cq) const {
    ibv_qp_init_attr attr{
        .send_cq = cq, .recv_cq = cq, .cap = {32, 32, 1, 1}, .qp_type = IBV_QPT_RC};
    return own(ibv_create_qp(pd_.get(), &attr), ibv_destroy_qp, "QP");
  }

  static hbldv_query_qp_attr hardware(ibv_qp* qp) {
    hbldv_query_qp_attr attr{};
    EXPECT_EQ(hbldv_query_qp(qp, &attr), 0);
    return attr;
  }

  hbl::Handle<ibv_context> context_ = hbl::open_device(0, nullptr);
  hbl::Handle<ibv_pd> pd_ = own(ibv_alloc_pd(context()), ibv_dealloc_pd, "PD");
};

TEST_F(Control, QueriesGiveTheDriversAnswers) {
  hbldv_device_attr device{};
  ASSERT_EQ(hbldv_query_device(context(), &device), 0);
  EXPECT_EQ(device.ports_mask, 0x1ff'fffeU);
  EXPECT_EQ(device.caps, HBLDV_DEVICE_ATTR_CAP_CC);

  hbldv_query_port_attr port{.reserved0 = 7};
  ASSERT_EQ(hbldv_query_port(context(), 1, &port), 0);
  EXPECT_EQ(port.num_allocated_qps, 1U);
  EXPECT_EQ(port.reserved0, 7U);
  EXPECT_EQ(hbldv_query_port(context(), 25, &port), EINVAL);

  const auto cq = direct_cq();
  hbldv_query_cq_attr ring{};
  ASSERT_EQ(hbldv_query_cq(cq.get(), &ring), 0);
  EXPECT_EQ(cq->cqe, 128);
  EXPECT_EQ(ring.ibvcq, cq.get());
  EXPECT_EQ(ring.cq_size, 4096U);
  ibv_wc completion{};
  EXPECT_EQ(ibv_poll_cq(cq.get(), 1, &completion), -EOPNOTSUPP);
}

TEST_F(Control, NullAttributesAreInvalid) {
  EXPECT_EQ(hbldv_set_port_ex(context(), nullptr), EINVAL);
  EXPECT_EQ(hbldv_query_port(context(), 1, nullptr), EINVAL);
  EXPECT_EQ(hbldv_create_cq(context(), 4, nullptr, 0, nullptr), nullptr);
  EXPECT_EQ(errno, EINVAL);
  EXPECT_EQ(hbldv_create_usr_fifo(context(), nullptr), nullptr);
  EXPECT_EQ(errno, EINVAL);
  EXPECT_EQ(hbldv_create_encap(context(), nullptr), nullptr);
  EXPECT_EQ(errno, EINVAL);
}

TEST_F(Control, EveryFailedCqMappingIsUndone) {
  // Three mappings for each port. More failures than a port has CQs show that none is leaked.
  for (const bool native : {false, true}) {
    for (int failing = 0; failing < (native ? 3 * 24 : 3); ++failing) {
      spy().mmaps_until_failure = failing;
      ASSERT_EQ(native ? create_native_cq() : create_direct_cq(), nullptr) << failing;
      ASSERT_EQ(errno, ENOMEM);
      ASSERT_TRUE(spy().mappings.empty()) << failing;
    }
  }
  EXPECT_EQ(ibv_destroy_cq(create_native_cq()), 0);
}

TEST_F(Control, CqsLeakNoHeap) {
  const auto cycle = [&](int times) {
    for (int i = 0; i < times; ++i) ASSERT_EQ(ibv_destroy_cq(create_native_cq()), 0);
  };
  spy().fd = -1;
  cycle(10);  // fills the allocator's caches
  const std::size_t before = mallinfo2().uordblks;
  cycle(20);
  EXPECT_LT(mallinfo2().uordblks, before + 1040);  // one reply of the driver's
}

TEST_F(Control, ABusyCqKeepsItsMemory) {
  const auto cq = direct_cq();
  const auto user = qp(cq.get());
  EXPECT_EQ(ibv_destroy_cq(cq.get()), EBUSY);
  EXPECT_EQ(spy().mappings.size(), 3U);
}

TEST_F(Control, ADirectCqHoldsItsChannel) {
  ibv_comp_channel* channel = ibv_create_comp_channel(context());
  ibv_cq* cq = create_direct_cq(channel);
  ASSERT_NE(cq, nullptr);
  EXPECT_EQ(cq->channel, channel);
  EXPECT_EQ(ibv_destroy_comp_channel(channel), EBUSY);
  EXPECT_EQ(ibv_destroy_cq(cq), 0);
  EXPECT_EQ(ibv_destroy_comp_channel(channel), 0);
}

TEST_F(Control, ResetGivesBackTheWorkQueues) {
  const auto cq = direct_cq();
  const auto raw = qp(cq.get());
  ASSERT_EQ(connect(raw.get(), 1), 0);
  EXPECT_NE(hardware(raw.get()).swq_cpu_addr, nullptr);
  ASSERT_EQ(move_to(raw.get(), IBV_QPS_RESET), 0);
  EXPECT_EQ(hardware(raw.get()).swq_cpu_addr, nullptr);
  EXPECT_EQ(spy().mappings.size(), 3U);
}

TEST_F(Control, AFailedWorkQueueMappingLeavesTheQpInReset) {
  const auto cq = direct_cq();
  const auto raw = qp(cq.get());
  for (const int failing : {0, 1}) {
    spy().mmaps_until_failure = failing;
    EXPECT_EQ(connect(raw.get(), 1), ENOMEM);
    EXPECT_EQ(raw->state, IBV_QPS_RESET);
    EXPECT_EQ(query(raw.get()).qp_state, IBV_QPS_RESET);
    EXPECT_EQ(hardware(raw.get()).swq_cpu_addr, nullptr);
    EXPECT_EQ(spy().mappings.size(), 3U);
  }
}

TEST_F(Control, TheStateIsAlwaysTheDrivers) {
  const auto cq = direct_cq();
  const auto raw = qp(cq.get());
  hbldv_qp_attr extra{};
  ASSERT_EQ(connect(raw.get(), 1), 0);
  for (const ibv_qp_state ignored : {IBV_QPS_ERR, IBV_QPS_SQD}) {
    ibv_qp_attr attr{.qp_state = ignored};
    EXPECT_EQ(hbldv_modify_qp(raw.get(), &attr, IBV_QP_STATE, &extra), 0);
    EXPECT_EQ(raw->state, IBV_QPS_RTS);
  }
  // The driver refuses to stay in RTS, and resets the QP.
  EXPECT_EQ(move_to(raw.get(), IBV_QPS_RTS), EINVAL);
  EXPECT_EQ(raw->state, IBV_QPS_RESET);
}

TEST_F(Control, UnsupportedQpRequestsAreRefusedAndLeftAsTheyWere) {
  const auto cq = direct_cq();
  for (const std::uint32_t bit : {IBV_QP_INIT_ATTR_XRCD, IBV_QP_INIT_ATTR_CREATE_FLAGS,
                                  IBV_QP_INIT_ATTR_IND_TABLE, IBV_QP_INIT_ATTR_SEND_OPS_FLAGS}) {
    ibv_qp_init_attr_ex attr{.send_cq = cq.get(),
                             .recv_cq = cq.get(),
                             .qp_type = IBV_QPT_RC,
                             .comp_mask = IBV_QP_INIT_ATTR_PD | bit,
                             .pd = pd_.get(),
                             .create_flags = IBV_QP_CREATE_SCATTER_FCS,
                             .send_ops_flags = IBV_QP_EX_WITH_SEND};
    EXPECT_EQ(ibv_create_qp_ex(context(), &attr), nullptr);
    EXPECT_EQ(errno, EOPNOTSUPP);
    EXPECT_EQ(attr.comp_mask, IBV_QP_INIT_ATTR_PD | bit);
  }
}

TEST_F(Control, ARefusedDestroyLeavesTheObjectWhole) {
  hbldv_usr_fifo_attr fifo_attr{.port_num = 1};
  hbldv_usr_fifo* fifo = hbldv_create_usr_fifo(context(), &fifo_attr);
  const std::array<char, 32> header{};
  hbldv_encap_attr encap_attr{.tnl_hdr_ptr = reinterpret_cast<std::uintptr_t>(header.data()),
                              .tnl_hdr_size = header.size(),
                              .port_num = 1,
                              .encap_type = HBLDV_ENCAP_TYPE_ENC_OVER_UDP};
  hbldv_encap* encap = hbldv_create_encap(context(), &encap_attr);
  ASSERT_TRUE(fifo != nullptr && encap != nullptr);

  spy().refuse_ioctls = true;
  EXPECT_EQ(hbldv_destroy_usr_fifo(fifo), EIO);
  EXPECT_EQ(hbldv_destroy_encap(encap), EIO);
  spy().refuse_ioctls = false;
  EXPECT_EQ(spy().mappings.size(), 2U);
  EXPECT_EQ(hbldv_destroy_usr_fifo(fifo), 0);
  EXPECT_EQ(hbldv_destroy_encap(encap), 0);
}

TEST_F(Control, ADirectVerbHandsAStandardQpToTheProgram) {
  const auto cq = own(create_native_cq(), ibv_destroy_cq, "CQ");
  const auto claimed = qp(cq.get());
  ASSERT_EQ(to_init(claimed.get()), 0);
  EXPECT_EQ(hardware(claimed.get()).qp_num, 1U);
  ASSERT_EQ(to_rtr(claimed.get(), 1), 0);
  ASSERT_EQ(to_rts(claimed.get()), 0);

  // The ring has the size that the program asked for, and the provider has taken no FIFO.
  EXPECT_EQ(query(claimed.get()).cap.max_send_wr, 32U);
  EXPECT_EQ(spy().mappings.size(), 3U * 24 + 2);
  ibv_send_wr request{.opcode = IBV_WR_RDMA_WRITE};
  ibv_send_wr* refused = nullptr;
  EXPECT_EQ(ibv_post_send(claimed.get(), &request, &refused), EOPNOTSUPP);
}

}  // namespace
}  // namespace hblsim::test
