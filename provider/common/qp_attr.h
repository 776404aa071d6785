// A QP's attributes, as the kernel takes them.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>

namespace hblsim::provider {

// What the mask leaves out may be uninitialised, and stays out of the request.
void convert(const ibv_qp_attr& from, int mask, ib_uverbs_modify_qp& to);

}  // namespace hblsim::provider
