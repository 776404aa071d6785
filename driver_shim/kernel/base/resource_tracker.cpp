#include "driver_shim/kernel/base/resource_tracker.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "driver_shim/kernel/base/range_allocator.h"

namespace hblsim::kernel {

struct ProcessRecord {
  struct Region {
    std::shared_ptr<const Mappable> mappable;
    std::uint64_t bytes = 0;
    CallStack stack{};  // of the mmap; once it is unmapped, of the munmap
  };

  std::string at(const CallStack& stack) const {
    const std::string site = process->describe(stack);
    return site.empty() ? "" : " at " + site;
  }

  std::shared_ptr<Process> process;
  bool ended = false;
  bool killed = false;
  Region pending;
  std::map<std::uint64_t, Region> regions;
  std::map<std::uint64_t, Region> unmapped;
  std::vector<std::shared_ptr<const Mappable>> recent_unmaps;
};

namespace {

constexpr std::size_t kMaxRecorded = 1 << 14;

}  // namespace

std::string Origin::describe() const { return record->process->name() + place(); }

std::string Origin::place() const { return record->at(stack); }

bool Origin::is_running() const { return !record->ended; }

int Origin::pid() const { return record->process->pid(); }

const std::shared_ptr<ProcessRecord>& ResourceTracker::record_of(Process& process) {
  std::shared_ptr<ProcessRecord>& record = records_[&process];
  if (!record) record = std::make_shared<ProcessRecord>(ProcessRecord{process.shared_from_this()});
  return record;
}

Origin ResourceTracker::origin(Process& process, const CallStack& stack) {
  return {record_of(process), stack};
}

void ResourceTracker::begin_mmap(Process& process, std::shared_ptr<const Mappable> mappable,
                                 std::uint64_t bytes) {
  record_of(process)->pending = {std::move(mappable), round_up(bytes, kRealPageBytes),
                                 process.call_stack()};
}

void ResourceTracker::mapped(Process& process, std::uint64_t address) {
  ProcessRecord& record = *record_of(process);
  if (!record.pending.mappable) return;
  record.unmapped.erase(address);
  record.regions[address] = std::exchange(record.pending, {});
}

void ResourceTracker::unmapped(Process& process, std::uint64_t address, std::uint64_t bytes,
                               bool was_mapped) {
  ProcessRecord& record = *record_of(process);

  const auto warn = [&](std::string_view kind, const std::string& mistake) {
    log_.warn(kind, fmt::format("{}: bad munmap{}: {}", process.name(),
                                record.at(process.call_stack()), mistake));
  };
  if (address == reinterpret_cast<std::uintptr_t>(MAP_FAILED)) {
    return warn("munmap of MAP_FAILED", "the address is MAP_FAILED, from an mmap that failed");
  }
  if (const auto again = record.unmapped.find(address);
      again != record.unmapped.end() && !was_mapped) {
    return warn("munmap twice",
                fmt::format("{} was already unmapped{}", again->second.mappable->what,
                            record.at(again->second.stack)));
  }

  const std::uint64_t end = address + round_up(bytes, kRealPageBytes);
  auto region = record.regions.upper_bound(address);
  if (region != record.regions.begin()) --region;
  while (region != record.regions.end() && region->first < end) {
    const std::uint64_t start = region->first;
    if (start + region->second.bytes <= address) {
      ++region;
      continue;
    }
    ProcessRecord::Region removed = std::move(region->second);
    region = record.regions.erase(region);
    if (start != address || start + removed.bytes != end) {
      warn("munmap of the wrong range",
           fmt::format("it takes {} bytes from {:#x}, but {} is {} bytes from {:#x}", bytes,
                       address, removed.mappable->what, removed.bytes, start));
    }
    log_.print(Topic::kIoctl, "{}: munmap({}) = 0", process.name(), removed.mappable->what);
    if (record.unmapped.size() == kMaxRecorded) record.unmapped.clear();
    if (record.recent_unmaps.size() < kMaxRecorded)
      record.recent_unmaps.push_back(removed.mappable);
    removed.stack = process.call_stack();
    record.unmapped[start] = std::move(removed);
  }
}

std::vector<std::string> ResourceTracker::take_recent_unmaps(Process& process) {
  std::vector<std::string> names;
  for (const auto& mappable : std::exchange(record_of(process)->recent_unmaps, {})) {
    if (!mappable->destroyed) names.push_back(mappable->what);
  }
  return names;
}

void ResourceTracker::ended(Process& process, bool by_signal) {
  const auto entry = records_.extract(&process);
  if (!entry) return;
  ProcessRecord& record = *entry.mapped();
  record.ended = true;
  record.killed = by_signal;

  // A mapping whose object still lives is reported with that object.
  std::vector<Leak> leaks;
  for (const auto& [address, region] : record.regions) {
    if (region.mappable->destroyed) {
      leaks.push_back({region.mappable->what, {entry.mapped(), region.stack}});
    }
  }
  std::reverse(leaks.begin(), leaks.end());  // Linux maps downwards, so this is oldest first
  report_leaks("mappings", "never unmapped", std::move(leaks));
  record.regions.clear();
  record.unmapped.clear();
}

void ResourceTracker::report_leaks(std::string_view kind, std::string_view mistake,
                                   std::vector<Leak> leaks) {
  std::erase_if(leaks, [](const Leak& leak) { return leak.origin.record->killed; });
  if (leaks.empty()) return;

  constexpr std::size_t kListed = 3;
  std::string message = fmt::format("{}: leaked {}: {} {}", leaks[0].origin.record->process->name(),
                                    kind, leaks.size(), mistake);
  for (std::size_t i = 0; i < std::min(leaks.size(), kListed); ++i) {
    const std::string site = i == 0 ? leaks[i].origin.place() : "";
    message += fmt::format("; {}{}{}", leaks[i].what, site.empty() ? "" : ", made", site);
  }
  if (leaks.size() > kListed) message += fmt::format("; and {} more", leaks.size() - kListed);
  log_.warn(fmt::format("leaked {}", kind), message);
}

}  // namespace hblsim::kernel
