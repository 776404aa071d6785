// The tables of what RDMA_VERBS_IOCTL serves.
#pragma once

#include <algorithm>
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
template <class DriverRequest>
struct WriteCommandOf {
  std::uint32_t number;
  std::string_view verb;
  void (*serve)(const DriverRequest&);
  std::size_t request_bytes;  // at least
  std::size_t reply_bytes;
};
using WriteCommand = WriteCommandOf<Request>;

// The method that carries a WriteCommand, and takes its name.
inline constexpr std::string_view kInvokeWrite = "invoke_write";

const std::vector<Method>& methods();
std::span<const WriteCommand> write_commands();

// Decodes an RDMA_VERBS_IOCTL, and checks its attributes against its method's.
void serve_method(Call& call, std::uint64_t argument,
                  const std::function<void(const Method&, const Attributes&)>& serve);

// `scope` tells a program that sends some other command what there is.
template <class DriverRequest>
void invoke_write_command(const DriverRequest& request,
                          std::span<const WriteCommandOf<DriverRequest>> commands,
                          std::string_view scope) {
  const auto number = request.attributes.template read<std::uint64_t>(UVERBS_ATTR_WRITE_CMD);
  const auto command = std::ranges::find(commands, number, &WriteCommandOf<DriverRequest>::number);
  if (command == commands.end()) {
    const bool well_formed = (number & ~std::uint64_t{IB_USER_VERBS_CMD_FLAG_EXTENDED}) <=
                             IB_USER_VERBS_CMD_COMMAND_MASK;
    refuse(well_formed ? EOPNOTSUPP : EINVAL, "command {:#x} is not served; {}", number, scope);
  }

  const std::size_t request_bytes = request.attributes.length(UVERBS_ATTR_CORE_IN);
  const std::size_t reply_bytes = request.attributes.length(UVERBS_ATTR_CORE_OUT);
  if (number == IB_USER_VERBS_CMD_QUERY_DEVICE && request_bytes == 0 && reply_bytes == 0) {
    // This is how libibverbs asks whether INVOKE_WRITE exists.
    request.call.in("probe");
    answer_with(ENOSPC);
  }
  request.call.begin(command->verb);
  if (request_bytes < command->request_bytes || reply_bytes < command->reply_bytes) {
    refuse(ENOSPC, "CORE_IN and CORE_OUT have {} and {} bytes, but need {} and {}", request_bytes,
           reply_bytes, command->request_bytes, command->reply_bytes);
  }
  command->serve(request);
}

}  // namespace hblsim::kernel
