// The tables of what RDMA_VERBS_IOCTL serves.
#pragma once

#include <vector>

#include "driver_shim/kernel/uverbs/verbs.h"

namespace hblsim::kernel {

struct Method {
  std::uint16_t object;
  std::uint16_t method;
  std::string_view verb;
  void (*serve)(const Request&);
  std::vector<AttributeSpec> attributes;
};

// A command of the write() interface, which comes wrapped in the INVOKE_WRITE method.
struct WriteCommand {
  std::uint32_t number;
  std::string_view verb;
  void (*serve)(const Request&);
  std::size_t request_bytes;  // at least
  std::size_t reply_bytes;
};

// The method that carries a WriteCommand, and takes its name.
inline constexpr std::string_view kInvokeWrite = "invoke_write";

const std::vector<Method>& methods();
std::span<const WriteCommand> write_commands();

}  // namespace hblsim::kernel
