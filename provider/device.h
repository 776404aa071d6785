// Plugs the provider into libibverbs, and opens and closes contexts.
#pragma once

#include <infiniband/verbs.h>

namespace hblsim::provider {

bool is_ours(const ibv_device* device);
void close_context(ibv_context* context);

}  // namespace hblsim::provider
