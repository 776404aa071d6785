// The card's objects, for RDMA netlink.
#include "driver_shim/kernel/hbl/driver.h"
#include "driver_shim/kernel/hbl/qp.h"

namespace hblsim::kernel {
namespace {

// The hardware numbers CQs on each port, so their handles stand for them.
std::optional<NetlinkResource> describe(const Object& object, std::uint32_t handle) {
  if (dynamic_cast<const Pd*>(&object) != nullptr)
    return NetlinkResource{RDMA_NLDEV_ATTR_RES_PD, {{RDMA_NLDEV_ATTR_RES_PDN, Pd::kNumber}}};
  if (const auto* cq = dynamic_cast<const Cq*>(&object)) return cq_resource(handle, cq->entries());
  if (const auto* qp = dynamic_cast<const Qp*>(&object))
    return qp_resource(qp->verbs_number(), IB_UVERBS_QPT_RC, qp->query());
  return std::nullopt;
}

}  // namespace

std::vector<NetlinkResource> GaudiDriver::resources() const {
  std::vector<NetlinkResource> all;
  if (context_) context_->objects().list_resources(0, describe, all);
  return all;
}

}  // namespace hblsim::kernel
