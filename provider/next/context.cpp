#include "provider/next/context.h"

#include <infiniband/hbldv_next.h>

#include <atomic>

#include "formats/abi/accel.h"
#include "formats/registers.h"
#include "provider/next/device.h"
#include "provider/next/qp.h"

namespace hblsim::provider::next {
namespace {

std::atomic<unsigned> rings_in_process;
constexpr unsigned kMappedAtOnce =
    24'000;  // a page whose loads are watched may cost three mappings

void* open_context(ibv_device* device, int command_fd, void* direct) {
  return guard("open_device", [&] {
    auto* context =
        new Context(*reinterpret_cast<VerbsDevice*>(device), command_fd, direct != nullptr);
    return library::verbs_context_of(context->verbs());
  });
}

constexpr std::array<MatchEntry, 2> kMatchTable{{{.vendor = formats::abi::accel::kPciVendor,
                                                  .device = hw::kPciDevice,
                                                  .kind = MatchEntry::Kind::kPci},
                                                 {}}};

constexpr DeviceOps kOps{.name = "hbl_next",
                         .min_kernel_abi = abi::kAbiVersion,
                         .max_kernel_abi = abi::kAbiVersion,
                         .match_table = kMatchTable.data(),
                         .alloc_context = open_context,
                         .alloc_device = [](void*) { return new (std::nothrow) VerbsDevice{}; },
                         .uninit_device = [](VerbsDevice* device) { delete device; }};

}  // namespace

const DeviceOps& device_ops() { return kOps; }

bool is_next(const ibv_device* device) {
  return device != nullptr && reinterpret_cast<const VerbsDevice*>(device)->ops == &kOps;
}

std::uint64_t device_caps(ibv_context* context) {
  constexpr unsigned kShift = 17;
  static_assert(abi::capability::kRdmaRead << kShift == HBLDV_NEXT_CAP_RDMA_READ &&
                abi::capability::kTrafficClass << kShift == HBLDV_NEXT_CAP_TRAFFIC_CLASS);
  return HBLDV_NEXT_CAP_PRESENT | Context::of(context).capabilities() << kShift;
}

RingMemory::RingMemory(const Kernel& kernel, std::uint64_t handle, std::size_t bytes)
    : kernel_(kernel), handle_(handle), bytes_(bytes) {
  if (rings_in_process < kMappedAtOnce) data();
  ++rings_in_process;
}

RingMemory::~RingMemory() { --rings_in_process; }

Context::Context(VerbsDevice& device, int command_fd, bool direct)
    : BasicContext(device, command_fd, next::verbs()) {
  get_context(device, abi::GetContextRequest{direct}, grant_);
  doorbell_ = Mapping(kernel(), grant_.doorbell_handle);
}

Context::~Context() {
  begin_closing();
  qps.clear();
  srqs.clear();
  cqs.clear();
  xrcds.clear();
  ahs.clear();
  mws.clear();
  mrs.clear();
  pds.clear();
}

void Context::ring(hw::doorbell::Kind kind, std::uint32_t number, std::uint32_t index) const {
  namespace doorbell = hw::doorbell;
  std::atomic_thread_fence(std::memory_order_release);
  *reinterpret_cast<volatile std::uint64_t*>(doorbell_.data()) =
      place(doorbell::kIndex, index) | place(doorbell::kKind, static_cast<unsigned>(kind)) |
      place(doorbell::kNumber, number);
}

}  // namespace hblsim::provider::next
