#include "provider/gaudi/standard/regions.h"

#include <climits>

#include "provider/common/error.h"

namespace hblsim::provider {

void Regions::advertise(ibv_device_attr& attr) {
  attr.max_mr = INT_MAX;
  attr.max_mr_size = AddressSpace::kWindowBytes;
}

ibv_mr* Regions::add(void* address, std::size_t bytes, std::uint64_t iova, int access) {
  // Rights to operations that the NIC lacks grant nothing, and many programs ask for them by habit.
  constexpr int kAccepted = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                            IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND |
                            IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE;
  const auto pointer = reinterpret_cast<std::uintptr_t>(address);
  if ((access & ~kAccepted) != 0 || iova != pointer) {
    throw Error{EOPNOTSUPP, "a region is pinned, and is addressed by its own pointers"};
  }
  if ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0 &&
      (access & IBV_ACCESS_LOCAL_WRITE) == 0) {
    throw Error{EINVAL, "remote write or atomic access needs local write access"};
  }
  if (bytes == 0 || !AddressSpace::is_mappable(pointer, bytes)) {
    throw Error{EINVAL, "a region must not be empty, or cross a multiple of 8 TiB"};
  }

  space_.acquire(pointer, bytes);
  while (++last_key_ == 0 || by_local_key_.contains(last_key_)) {
  }
  VerbsMr& region = by_local_key_[last_key_];
  region = {.mr = {.addr = address, .length = bytes, .lkey = last_key_, .rkey = kRemoteKey},
            .access = access};
  return &region.mr;
}

void Regions::remove(const ibv_mr& region) {
  space_.release(reinterpret_cast<std::uintptr_t>(region.addr), region.length);
  by_local_key_.erase(std::uint32_t{region.lkey});
}

bool Regions::permits(const ibv_sge& entry) const {
  const auto found = by_local_key_.find(entry.lkey);
  if (found == by_local_key_.end()) return false;
  const ibv_mr& region = found->second.mr;
  const std::uint64_t offset = entry.addr - reinterpret_cast<std::uintptr_t>(region.addr);
  return offset <= region.length && entry.length <= region.length - offset;
}

}  // namespace hblsim::provider
