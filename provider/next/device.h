// The provider's part for `next`, an imagined chip. It only writes WQEs and reads CQEs.
#pragma once

#include <infiniband/hbldv.h>

#include "provider/common/library.h"

namespace hblsim::provider::next {

const DeviceOps& device_ops();
bool is_next(const ibv_device* device);

// What hbldv_query_device says.
hbldv_device_attr describe(ibv_context* context);

}  // namespace hblsim::provider::next
