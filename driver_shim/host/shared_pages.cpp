#include "driver_shim/host/shared_pages.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>

#include "driver_shim/host/memory_map.h"
#include "driver_shim/host/process.h"

namespace hblsim::host {

using RemoteCall = channel::RemoteCall::Kind;

SharedPages::SharedPages(std::size_t bytes) : file_(memfd_create("hblsim-dma", MFD_CLOEXEC)) {
  if (!file_ || fallocate(file_.get(), 0, 0, static_cast<off_t>(bytes)) != 0) return;
  void* const mapped =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file_.get(), 0);
  if (mapped != MAP_FAILED) bytes_ = {static_cast<std::uint8_t*>(mapped), bytes};
}

SharedPages::~SharedPages() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

// Nothing may write to the pages while they are moved, and nothing else may hold on to the old
// ones.
bool Process::may_share(AddressRange pages) const {
  const auto is_parked = [](const Thread* thread) {
    return thread->awaits_reply() && !thread->stopped;
  };
  // Small regions, which gain least, leave half the places free.
  const std::size_t places = channel::kMostSharedRanges / (pages.bytes < 64 << 10 ? 2 : 1);
  if (shared_.size() >= places || !services_.channel.settings.fast_paths || !reachable() ||
      direct_copies_refused_ || !std::ranges::all_of(threads, is_parked) ||
      read_text(fmt::format("/proc/{}/status", pid_)).find("VmPin:\t       0 kB") ==
          std::string::npos) {
    return false;
  }
  const MemoryMap map(pid_, MemoryMap::Detail::kFull);
  return std::ranges::any_of(map.regions(), [&](const MemoryMap::Region& region) {
    const AddressRange whole{region.start, region.end - region.start};
    const auto has_stack = [&](const Thread* thread) {
      return whole.contains(thread->slot->stack);
    };
    return region.is_private && region.plain && whole.contains(pages.base) &&
           pages.end() <= whole.end() && std::ranges::none_of(threads, has_stack);
  });
}

void Process::share(AddressRange pages) {
  if (!may_share(pages)) return;
  SharedPages& shared = shared_.try_emplace(pages.base, pages.bytes).first->second;
  const Fd file = shared.take_file();
  if (shared.bytes().empty() || !copy_by_system_call(false, pages.base, shared.bytes()) ||
      remote_call(RemoteCall::kShare, pages.base, pages.bytes, file.get()) != 0) {
    shared_.erase(pages.base);
  }
}

// Outside a call of its own, the program is ending or has closed the card; it keeps the pages then.
void Process::unshare(std::uint64_t address) {
  if (caller != nullptr && shared_.erase(address) != 0) remote_call(RemoteCall::kUnshare, address);
}

std::uint8_t* Process::direct(AddressRange range) {
  auto found = shared_.upper_bound(range.base);
  if (found == shared_.begin() || !reachable()) return nullptr;
  --found;
  const std::span bytes = found->second.bytes();
  const std::uint64_t offset = range.base - found->first;
  return offset < bytes.size() && range.bytes <= bytes.size() - offset ? &bytes[offset] : nullptr;
}

}  // namespace hblsim::host
