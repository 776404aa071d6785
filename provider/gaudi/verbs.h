// The verbs that libibverbs dispatches to this provider. The rest keep its EOPNOTSUPP.
#pragma once

#include <span>

#include "provider/common/library.h"

namespace hblsim::provider {

std::span<const Verb> verbs();

}  // namespace hblsim::provider
