#include "provider/gaudi/standard/regions.h"

#include <algorithm>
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

  // The window may hold an earlier region's pages, which the program has since unmapped. There is
  // no way to tell, so a region that overlaps another is also pinned by itself.
  const std::uint32_t key = overlaps_a_region(pointer, bytes)
                                ? space_.map_separately(pointer, bytes)
                                : AddressSpace::kWindowKey;
  try {
    space_.acquire(pointer, bytes);
  } catch (const Error&) {
    space_.unmap_separate(pointer, key);
    throw;
  }
  ranges_.emplace(pointer, bytes);
  longest_bytes_ = std::max<std::uint64_t>(longest_bytes_, bytes);
  while (++last_key_ == 0 || by_local_key_.contains(last_key_)) {
  }
  VerbsMr& region = by_local_key_[last_key_];
  region = {.mr = {.addr = address, .length = bytes, .lkey = last_key_, .rkey = key},
            .access = access};
  return &region.mr;
}

void Regions::remove(const ibv_mr& region) {
  const auto pointer = reinterpret_cast<std::uintptr_t>(region.addr);
  space_.unmap_separate(pointer, region.rkey);
  space_.release(pointer, region.length);
  ranges_.extract({pointer, region.length});
  by_local_key_.erase(std::uint32_t{region.lkey});
}

bool Regions::overlaps_a_region(std::uint64_t pointer, std::uint64_t bytes) const {
  return std::any_of(ranges_.lower_bound({pointer - std::min(pointer, longest_bytes_), 0}),
                     ranges_.lower_bound({pointer + bytes, 0}),
                     [&](const auto& range) { return range.first + range.second > pointer; });
}

std::uint64_t Regions::device_address(const ibv_sge& entry) const {
  return space_.device_address(entry.addr, by_local_key_.at(entry.lkey).mr.rkey);
}

bool Regions::permits(const ibv_sge& entry) const {
  const auto found = by_local_key_.find(entry.lkey);
  if (found == by_local_key_.end()) return false;
  const ibv_mr& region = found->second.mr;
  const std::uint64_t offset = entry.addr - reinterpret_cast<std::uintptr_t>(region.addr);
  return offset <= region.length && entry.length <= region.length - offset;
}

}  // namespace hblsim::provider
