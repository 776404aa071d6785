#include "provider/gaudi/device.h"

#include <unistd.h>

#include <mutex>

#include "provider/common/error.h"
#include "provider/gaudi/context.h"
#include "provider/gaudi/verbs.h"

namespace hblsim::provider {
namespace {

// The driver allows a device one context, so ibv_open_device shares the one that is open.
struct Device : VerbsDevice {
  static Device& of(ibv_device* device) {
    return *static_cast<Device*>(reinterpret_cast<VerbsDevice*>(device));
  }

  std::mutex mutex;
  Context* context = nullptr;
  unsigned users = 0;
  pid_t opener = 0;  // a forked child has none of the context's mappings
};

void* open_context(ibv_device* verbs_device, int command_fd, void* direct) {
  return guard("open_device", [&] {
    Device& device = Device::of(verbs_device);
    const std::lock_guard lock(device.mutex);
    if (direct == nullptr && device.context != nullptr && device.opener == getpid()) {
      close(command_fd);
      ++device.users;
    } else {
      device.context =
          new Context(device, command_fd, verbs(), static_cast<hbldv_ucontext_attr*>(direct));
      device.users = 1;
      device.opener = getpid();
    }
    return library::verbs_context_of(device.context->verbs());
  });
}

constexpr std::array<MatchEntry, 2> kMatchTable{
    {{.pattern = "rdma_device:*Nhbl*", .kind = MatchEntry::Kind::kPattern}, {}}};

constexpr DeviceOps kOps{
    .name = "hbl",
    .min_kernel_abi = hbl::kAbiVersion,
    .max_kernel_abi = hbl::kAbiVersion,
    .match_table = kMatchTable.data(),
    .alloc_context = open_context,
    .alloc_device = [](void*) -> VerbsDevice* { return new (std::nothrow) Device{}; },
    .uninit_device = [](VerbsDevice* device) { delete static_cast<Device*>(device); }};

}  // namespace

const DeviceOps& device_ops() { return kOps; }

bool is_ours(const ibv_device* device) {
  return device != nullptr && reinterpret_cast<const VerbsDevice*>(device)->ops == &kOps;
}

void close_context(ibv_context* context) {
  Device& device = Device::of(context->device);
  {
    const std::lock_guard lock(device.mutex);
    if (device.context == &Context::of(context)) {
      if (--device.users > 0) return;
      device.context = nullptr;
    }
  }
  // Outside the lock, because the last context may take its device with it.
  delete &Context::of(context);
}

}  // namespace hblsim::provider
