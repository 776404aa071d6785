// The methods of RDMA_VERBS_IOCTL, and the attributes that each takes.
#pragma once

#include <vector>

#include "driver_shim/kernel/uverbs/request.h"

namespace hblsim::kernel {

struct Method {
  std::uint16_t object;
  std::uint16_t method;
  std::string_view verb;
  std::vector<AttributeSpec> attributes;
};

// The method that carries a WriteCommand, and takes its name.
inline constexpr std::string_view kInvokeWrite = "invoke_write";

const std::vector<Method>& methods();

}  // namespace hblsim::kernel
