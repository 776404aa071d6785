// From an RDMA_VERBS_IOCTL to a driver's function. Each driver has a table of routes and one of
// write commands, in its file.cpp.
#pragma once

#include <algorithm>
#include <type_traits>
#include <utility>

#include "driver_shim/kernel/uverbs/methods.h"

namespace hblsim::kernel {

// One of methods(), by its name.
template <class DriverRequest>
struct RouteOf {
  std::string_view verb;
  void (*serve)(const DriverRequest&);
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

inline constexpr std::uint32_t kExtended = IB_USER_VERBS_CMD_FLAG_EXTENDED;

template <class In, class Out = void, class DriverRequest>
constexpr WriteCommandOf<DriverRequest> command(std::uint32_t number, std::string_view verb,
                                                void (*serve)(const DriverRequest&)) {
  if constexpr (std::is_void_v<Out>) {
    return {number, verb, serve, sizeof(In), 0};
  } else {
    return {number, verb, serve, sizeof(In), sizeof(Out)};
  }
}

std::vector<std::string_view> names_of(const auto& commands) {
  std::vector<std::string_view> names(commands.size());
  std::ranges::transform(commands, names.begin(), [](const auto& one) { return one.verb; });
  return names;
}

// Decodes the ioctl, and checks its attributes against its method's.
void serve_method(Call& call, std::uint64_t argument,
                  const std::function<void(const Method&, const Attributes&)>& serve);

// An open of /dev/infiniband/uverbsN: the command descriptor of at most one context.
template <class DriverRequest, class Device, class ContextPointer>
class CommandFile : public BasicFile {
 public:
  CommandFile(Device& device, const std::string& path,
              std::span<const RouteOf<DriverRequest>> routes)
      : BasicFile(device.machine(), path, device.name()), device_(device), routes_(routes) {}

 protected:
  Device& device() const { return device_; }
  ContextPointer take_context() { return std::exchange(context_, nullptr); }

 private:
  void serve_ioctl(Call& call, std::uint32_t request, std::uint64_t argument) override {
    if (request != RDMA_VERBS_IOCTL) return BasicFile::serve_ioctl(call, request, argument);
    serve_method(call, argument, [&](const Method& method, const Attributes& attributes) {
      const auto route = std::ranges::find(routes_, method.verb, &RouteOf<DriverRequest>::verb);
      if (route == routes_.end()) {
        refuse(EOPNOTSUPP, "the driver of {} has no such verb", machine().chip.name);
      }
      const bool had_context = context_ != nullptr;
      route->serve({RequestTo<Device, ContextPointer>{{call, attributes}, device_, context_}});
      if (!had_context && context_) context_->objects().set_creator(call.origin());
    });
  }

  MmapResult serve_mmap(Call& /*call*/, std::uint64_t offset, std::uint64_t bytes) override {
    return require_context(context_).mmaps().map(offset, bytes);
  }

  Device& device_;
  std::span<const RouteOf<DriverRequest>> routes_;
  ContextPointer context_{};
};

// `scope` tells a program that sends some other command what there is.
template <class DriverRequest>
void invoke_write_command(const DriverRequest& request,
                          std::span<const WriteCommandOf<DriverRequest>> commands,
                          std::string_view scope) {
  const auto number = request.attributes.template read<std::uint64_t>(UVERBS_ATTR_WRITE_CMD);
  const auto found = std::ranges::find(commands, number, &WriteCommandOf<DriverRequest>::number);
  if (found == commands.end()) {
    const bool well_formed = (number & ~std::uint64_t{kExtended}) <= IB_USER_VERBS_CMD_COMMAND_MASK;
    refuse(well_formed ? EOPNOTSUPP : EINVAL, "command {:#x} is not served; {}", number, scope);
  }

  const std::size_t request_bytes = request.attributes.length(UVERBS_ATTR_CORE_IN);
  const std::size_t reply_bytes = request.attributes.length(UVERBS_ATTR_CORE_OUT);
  if (number == IB_USER_VERBS_CMD_QUERY_DEVICE && request_bytes == 0 && reply_bytes == 0) {
    // This is how libibverbs asks whether INVOKE_WRITE exists.
    request.call.in("probe");
    answer_with(ENOSPC);
  }
  request.call.begin(found->verb);
  if (request_bytes < found->request_bytes || reply_bytes < found->reply_bytes) {
    refuse(ENOSPC, "CORE_IN and CORE_OUT have {} and {} bytes, but need {} and {}", request_bytes,
           reply_bytes, found->request_bytes, found->reply_bytes);
  }
  found->serve(request);
}

}  // namespace hblsim::kernel
