// A Gaudi as libibverbs sees it, and the opening and closing of its contexts.
#pragma once

#include "provider/common/library.h"

namespace hblsim::provider {

const DeviceOps& device_ops();
bool is_ours(const ibv_device* device);
void close_context(ibv_context* context);

}  // namespace hblsim::provider
