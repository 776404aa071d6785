// The provider's part for `next`, an imagined chip. It only writes WQEs and reads CQEs.
#pragma once

#include "provider/common/library.h"

namespace hblsim::provider::next {

const DeviceOps& device_ops();
bool is_next(const ibv_device* device);

// The capabilities that hbldv_query_device gives.
std::uint64_t device_caps(ibv_context* context);

}  // namespace hblsim::provider::next
