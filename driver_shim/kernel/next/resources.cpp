// The card's objects, for RDMA netlink.
#include "driver_shim/kernel/next/qp.h"

namespace hblsim::kernel::next {
namespace {

std::optional<NetlinkResource> describe(const Object& object, std::uint32_t /*handle*/) {
  if (const auto* pd = dynamic_cast<const Pd*>(&object))
    return NetlinkResource{RDMA_NLDEV_ATTR_RES_PD, {{RDMA_NLDEV_ATTR_RES_PDN, pd->asid()}}};
  if (const auto* cq = dynamic_cast<const Cq*>(&object))
    return cq_resource(cq->number(), cq->capacity());
  if (const auto* qp = dynamic_cast<const Qp*>(&object))
    return qp_resource(qp->pair().number(), static_cast<unsigned>(qp->pair().type()),
                       qp->pair().query());
  if (const auto* mr = dynamic_cast<const Mr*>(&object)) {
    return NetlinkResource{RDMA_NLDEV_ATTR_RES_MR,
                           {{RDMA_NLDEV_ATTR_RES_MRN, mr->key() >> 8},
                            {RDMA_NLDEV_ATTR_RES_LKEY, mr->key()},
                            {RDMA_NLDEV_ATTR_RES_RKEY, mr->key()},
                            {RDMA_NLDEV_ATTR_RES_MRLEN, mr->bytes()}}};
  }
  const auto* srq = dynamic_cast<const ReceiveQueue*>(&object);
  if (srq == nullptr) return std::nullopt;
  const regs::ReceiveQueueSetup& setup = srq->setup();
  return NetlinkResource{
      RDMA_NLDEV_ATTR_RES_SRQ,
      {{RDMA_NLDEV_ATTR_RES_SRQN, srq->number()},
       {RDMA_NLDEV_ATTR_RES_PDN, setup.asid},
       {RDMA_NLDEV_ATTR_RES_TYPE, setup.xrc_domain != 0 ? IB_UVERBS_SRQT_XRC
                                  : setup.max_tags != 0 ? IB_UVERBS_SRQT_TM
                                                        : IB_UVERBS_SRQT_BASIC}}};
}

}  // namespace

std::vector<NetlinkResource> NextDriver::resources() const {
  std::vector<NetlinkResource> all;
  for (const auto& [user, context] : contexts.all())
    context->objects().list_resources(user, describe, all);
  return all;
}

}  // namespace hblsim::kernel::next
