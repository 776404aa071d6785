// RDMA netlink, by which libibverbs finds the devices and `rdma` shows them. It only reads.
#pragma once

#include <functional>
#include <vector>

#include "driver_shim/kernel/base/rdma_driver.h"

namespace hblsim::kernel {

using ResourcesOf = std::function<std::vector<NetlinkResource>(const RdmaDriver&)>;

// The request's nlmsg_pid must be its socket's. `tree` has the device nodes.
std::vector<std::uint8_t> answer_rdma_netlink(const Machine& machine, const FileTree& tree,
                                              const ResourcesOf& resources,
                                              std::span<const std::uint8_t> request);

}  // namespace hblsim::kernel
