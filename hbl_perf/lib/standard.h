// The transport on standard verbs: host memory, memory regions and ibv_post_send. A remote CQE is a
// write with an immediate, which a Gaudi lacks.
#pragma once

#include "hbl_perf/lib/transport.h"

namespace hbl::transport {

std::unique_ptr<Device> open_standard(unsigned index);

}  // namespace hbl::transport
