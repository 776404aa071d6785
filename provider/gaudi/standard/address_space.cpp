#include "provider/gaudi/standard/address_space.h"

#include <sys/ioctl.h>

#include <algorithm>

#include "formats/abi/accel.h"
#include "provider/common/error.h"
#include "provider/common/kernel.h"

namespace hblsim::provider {
namespace {

namespace accel = formats::abi::accel;

constexpr std::uint64_t kGaudi2Window = 0xFFF0'7800'0000'0000;
constexpr std::uint64_t kGaudi3Window = 0xFF70'7800'0000'0000;
constexpr std::uint64_t kUserMemoryEnd = std::uint64_t{1} << 47;
constexpr std::uint64_t kHugePageBytes = 2 << 20;

// A separate mapping lies where the driver puts it, low in the host range. Its key is a tag, and
// below that the distance in pages from the pointer, modulo kKeyPages.
constexpr std::uint32_t kKeyPages = 1 << 26;
constexpr std::uint32_t kKeyTag = 0x2A * kKeyPages;

void memory_request(int fd, accel::MemoryArgs& args) {
  if (ioctl(fd, accel::drm_request(accel::Ioctl::kMemory), &args) != 0) throw Error{errno};
}

}  // namespace

AddressSpace::AddressSpace(formats::abi::Generation generation, int accel_fd)
    : accel_fd_(accel_fd),
      window_(generation == formats::abi::Generation::kGaudi2 ? kGaudi2Window : kGaudi3Window) {}

bool AddressSpace::is_key(std::uint32_t key) {
  return key == kWindowKey || key - kKeyTag < kKeyPages;
}

std::uint64_t AddressSpace::device_address(std::uint64_t pointer, std::uint32_t key) const {
  if (key == kWindowKey) return window_ + pointer % kWindowBytes;
  const std::uint64_t host_range = window_ - window_ % kUserMemoryEnd;
  return host_range +
         (pointer + std::uint64_t{key} * kPageBytes) % (std::uint64_t{kKeyPages} * kPageBytes);
}

std::uint32_t AddressSpace::map_separately(std::uint64_t pointer, std::uint64_t bytes) const {
  const Pages pages = pages_of(pointer, bytes);
  const std::uint64_t address = map(pages, 0, false);
  const auto key =
      static_cast<std::uint32_t>(kKeyTag + (address - pages.begin) / kPageBytes % kKeyPages);
  if (device_address(pages.end - 1, key) == address + (pages.end - 1 - pages.begin)) return key;
  // No key reaches that far, so the region has only the window's mapping.
  unmap(address);
  return kWindowKey;
}

void AddressSpace::unmap_separate(std::uint64_t pointer, std::uint32_t key) const {
  if (key == kWindowKey) return;
  guard("unmap", [&] { unmap(device_address(pointer - pointer % kPageBytes, key)); });
}

bool AddressSpace::is_mappable(std::uint64_t pointer, std::uint64_t bytes) {
  return pointer < kUserMemoryEnd && bytes <= kWindowBytes - pointer % kWindowBytes;
}

AddressSpace::Pages AddressSpace::pages_of(std::uint64_t pointer, std::uint64_t bytes) {
  return {pointer / kPageBytes * kPageBytes,
          (pointer + bytes + kPageBytes - 1) / kPageBytes * kPageBytes};
}

AddressSpace::Pages AddressSpace::Extent::clip(Pages other) const {
  return {std::max(pages.begin, other.begin), std::min(pages.end, other.end)};
}

bool AddressSpace::Extent::holds(Pages wanted) const {
  for (const Pages& holder : holders) {
    if (holder.begin <= wanted.begin) wanted.begin = std::max(wanted.begin, holder.end);
  }
  return wanted.begin >= wanted.end;
}

void AddressSpace::acquire(std::uint64_t pointer, std::uint64_t bytes) {
  const Pages pages = pages_of(pointer, bytes);
  drop_stale(pages);
  hold(pages);
}

void AddressSpace::release(std::uint64_t pointer, std::uint64_t bytes) {
  const Pages pages = pages_of(pointer, bytes);
  for (auto at = extents_.upper_bound(pages.begin);
       at != extents_.end() && at->second.pages.begin < pages.end; ++at) {
    std::vector<Pages>& holders = at->second.holders;
    const auto holder = std::find(holders.begin(), holders.end(), at->second.clip(pages));
    if (holder != holders.end()) holders.erase(holder);
  }
  drop_unheld(pages);
}

void AddressSpace::hold(Pages pages) {
  try {
    for (std::uint64_t at = pages.begin; at < pages.end;) {
      const auto next = extents_.upper_bound(at);
      if (next != extents_.end() && next->second.pages.begin <= at) {
        at = next->first;
        continue;
      }
      const std::uint64_t end =
          next == extents_.end() ? pages.end : std::min(pages.end, next->second.pages.begin);
      map_gap({at, end});
      at = end;
    }
  } catch (const Error&) {
    drop_unheld(pages);
    throw;
  }
  for (auto at = extents_.upper_bound(pages.begin);
       at != extents_.end() && at->second.pages.begin < pages.end; ++at) {
    std::vector<Pages>& holders = at->second.holders;
    const Pages part = at->second.clip(pages);
    holders.insert(std::upper_bound(holders.begin(), holders.end(), part), part);
  }
}

void AddressSpace::drop_unheld(Pages pages) {
  for (auto at = extents_.upper_bound(pages.begin);
       at != extents_.end() && at->second.pages.begin < pages.end;) {
    if (!at->second.holders.empty()) {
      ++at;
      continue;
    }
    // If the driver refuses, the extent stays listed, and goes as stale when next it is wanted.
    const int error = guard("unmap", [&] { unmap(device_address(at->second.pages.begin)); });
    at = error == 0 ? extents_.erase(at) : std::next(at);
  }
}

// Pages that only an extent's other holders keep mapped may since have been freed, and their
// addresses given to new memory. Such an extent is cut down to what is held. That interrupts
// traffic to the rest, which is why it waits until one of these pages is wanted again.
void AddressSpace::drop_stale(Pages pages) {
  for (auto at = extents_.upper_bound(pages.begin);
       at != extents_.end() && at->second.pages.begin < pages.end;) {
    if (at->second.holds(at->second.clip(pages))) {
      ++at;
      continue;
    }
    unmap(device_address(at->second.pages.begin));
    const Extent stale = std::move(extents_.extract(at).mapped());
    for (const Pages& holder : stale.holders) hold(holder);
    at = extents_.upper_bound(stale.pages.end);
  }
}

// The edge pages get extents of their own, because neighbours on a heap share them.
void AddressSpace::map_gap(Pages gap) {
  const std::uint64_t last = gap.end - kPageBytes;
  if (gap.begin < last) map_extent({gap.begin, gap.begin + kPageBytes});
  if (gap.begin + kPageBytes < last) map_extent({gap.begin + kPageBytes, last});
  if (is_mapped(gap.end)) {
    map_before_neighbour(last);
  } else {
    map_extent({last, gap.end});
  }
}

void AddressSpace::map_extent(Pages pages) {
  // The driver would move whole huge pages to another range, whatever the hint.
  if (pages.begin % kHugePageBytes == 0 && pages.end % kHugePageBytes == 0) {
    map_extent({pages.begin, pages.begin + kPageBytes});
    pages.begin += kPageBytes;
  }
  map(pages, device_address(pages.begin), true);
  extents_.emplace(pages.end, Extent{pages});
}

// The driver honours no hint that reaches the very end of a free block. Left to choose, it takes
// the first of the smallest blocks. So make the place a one-page hole, and plug the holes that it
// prefers until it comes to this one.
void AddressSpace::map_before_neighbour(std::uint64_t page) {
  constexpr std::size_t kDriverHoles = 1024;  // a bound on those between its own buffers
  const Pages pages{page, page + kPageBytes};
  const std::uint64_t wanted = device_address(page);
  std::vector<std::uint64_t> plugs;
  const int error = guard("map", [&] {
    if (!is_mapped(page - kPageBytes)) {
      // For a pointer on a huge page boundary, the driver wants a hint on one too.
      const std::uint64_t plug = page % kHugePageBytes == 0 ? pages.end : page;
      plugs.push_back(map({plug, plug + kPageBytes}, wanted - kPageBytes, true));
    }
    while (plugs.size() < extents_.size() + kDriverHoles) {
      const std::uint64_t given = map(pages, wanted, false);
      if (given == wanted) return;
      plugs.push_back(given);
    }
    throw Error{ENOMEM, "the driver will not map a page at its place"};
  });
  for (const std::uint64_t plug : plugs) guard("unmap", [&] { unmap(plug); });
  if (error != 0) throw Error{error};
  extents_.emplace(pages.end, Extent{pages});
}

std::uint64_t AddressSpace::map(Pages pages, std::uint64_t hint, bool forced) const {
  accel::MemoryArgs args{};
  args.map_host = {pages.begin, hint, pages.end - pages.begin};
  args.op = accel::MemoryOp::kMap;
  args.flags = accel::memory_flag::kUserPointer | (forced ? accel::memory_flag::kForceHint : 0);
  memory_request(accel_fd_, args);
  return args.address;
}

void AddressSpace::unmap(std::uint64_t address) const {
  accel::MemoryArgs args{};
  args.address = address;
  args.op = accel::MemoryOp::kUnmap;
  memory_request(accel_fd_, args);
}

bool AddressSpace::is_mapped(std::uint64_t page) const {
  const auto at = extents_.upper_bound(page);
  return at != extents_.end() && at->second.pages.begin <= page;
}

}  // namespace hblsim::provider
