// What the kernel needs of a process to keep the pages that it has pinned.
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "driver_shim/host/memory_map.h"
#include "driver_shim/host/process.h"

namespace hblsim::host {
namespace {

using RemoteCall = channel::RemoteCall::Kind;

// Unlike process_vm_writev, this file ignores the protection of private pages.
Fd open_memory(pid_t pid) {
  return Fd(open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDWR | O_CLOEXEC));
}

}  // namespace

void Process::count_pins(AddressRange pages, int change) {
  if (ended_) return;
  for (std::uint64_t page = pages.base; page < pages.end(); page += kernel::kRealPageBytes) {
    services_.channel.pin_count(page) += change;
  }
}

bool Process::force_read(std::uint64_t address, std::span<std::uint8_t> into) {
  return reachable() && pread(open_memory(pid_).get(), into.data(), into.size(),
                              static_cast<off_t>(address)) == std::ssize(into);
}

bool Process::force_write(std::uint64_t address, std::span<const std::uint8_t> from) {
  return reachable() && pwrite(open_memory(pid_).get(), from.data(), from.size(),
                               static_cast<off_t>(address)) == std::ssize(from);
}

std::vector<AddressRange> Process::shared_mappings(AddressRange range) {
  std::vector<AddressRange> parts;
  const MemoryMap map(pid_);
  for (const MemoryMap::Region& region : map.regions()) {
    const std::uint64_t start = std::max(region.start, range.base);
    const std::uint64_t end = std::min(region.end, range.end());
    if (region.shared && start < end) parts.push_back({start, end - start});
  }
  return parts;
}

std::uint64_t Process::segment_bytes(std::uint64_t address) const {
  const MemoryMap map(pid_);
  std::uint64_t end = address;
  // An mprotect may have split it.
  for (const MemoryMap::Region& region : map.regions()) {
    if (region.start == end && region.offset == end - address && region.path.starts_with("/SYSV"))
      end = region.end;
  }
  return end - address;
}

std::optional<std::uint64_t> Process::map_alias(AddressRange pages) {
  const std::int64_t address = remote_call(RemoteCall::kMapAlias, pages.base, pages.bytes);
  return address < 0 ? std::nullopt : std::optional<std::uint64_t>(address);
}

// Outside its own system calls, a process unpins only when it ends or its QPs have drained.
void Process::unmap_alias(AddressRange alias) {
  if (caller != nullptr) remote_call(RemoteCall::kUnmap, alias.base, alias.bytes);
}

std::optional<std::uint64_t> Process::memlock_limit_below(std::uint64_t bytes) {
  const std::int64_t limit = remote_call(RemoteCall::kMemlockLimit, bytes);
  return limit < 0 ? std::nullopt : std::optional<std::uint64_t>(limit);
}

}  // namespace hblsim::host
