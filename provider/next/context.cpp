#include "provider/next/context.h"

#include <infiniband/hbldv_next.h>

#include <atomic>

#include "formats/abi/accel.h"
#include "formats/registers.h"
#include "provider/next/device.h"
#include "provider/next/qp.h"

namespace hblsim::provider::next {
namespace {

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
  constexpr std::array<std::pair<std::uint64_t, hbldv_next_caps>, 5> kBits{{
      {abi::capability::kRdmaRead, HBLDV_NEXT_CAP_RDMA_READ},
      {abi::capability::kRdmaWrite, HBLDV_NEXT_CAP_RDMA_WRITE},
      {abi::capability::kAtomics, HBLDV_NEXT_CAP_ATOMICS},
      {abi::capability::kXrc, HBLDV_NEXT_CAP_XRC},
      {abi::capability::kTagMatching, HBLDV_NEXT_CAP_TAG_MATCHING},
  }};
  std::uint64_t caps = HBLDV_NEXT_CAP_PRESENT;
  for (const auto& [from_kernel, to_program] : kBits) {
    if ((Context::of(context).capabilities() & from_kernel) != 0) caps |= to_program;
  }
  return caps;
}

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
