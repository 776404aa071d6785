#include "driver_shim/kernel/base/pinned_memory.h"

#include <algorithm>
#include <array>
#include <set>

#include "driver_shim/kernel/base/call.h"
#include "sim/memory/sparse_memory.h"

namespace hblsim::kernel {
namespace {

using Kind = Remap::Kind;

// It lies below every chip's HBM and SRAM.
constexpr AddressRange kBusAddresses{std::uint64_t{1} << 44, std::uint64_t{1} << 56};

// By Remap::Kind.
constexpr std::array<std::string_view, 6> kPastTense{"unmapped",  "mapped over", "discarded",
                                                     "discarded", "moved",       "protected"};

// Pages of zeros take no room in the copy, and neither do holes in the program's memory.
void copy_pages(Process& process, AddressRange range, SparseMemory& into) {
  static constexpr std::array<std::uint8_t, kRealPageBytes> kZeros{};
  std::vector<std::uint8_t> buffer(std::min<std::uint64_t>(range.bytes, 256 << 10));
  for (std::uint64_t start = range.base; start < range.end(); start += buffer.size()) {
    const auto bytes = std::span(buffer).first(std::min(buffer.size(), range.end() - start));
    const bool all_read = process.read(start, bytes);
    for (std::uint64_t offset = 0; offset < bytes.size(); offset += kRealPageBytes) {
      const auto page = bytes.subspan(offset, kRealPageBytes);
      if ((all_read || process.force_read(start + offset, page)) &&
          !std::ranges::equal(page, kZeros)) {
        into.write(start + offset, page);
      }
    }
  }
}

}  // namespace

struct PinnedMemory::Registration {
  Log& log;
  std::string name;
  Origin origin;
  AddressRange pages;
  std::uint64_t bus_address;
};

// Consecutive pages of one pin, which have all been through the same calls.
struct PinnedMemory::Extent final : PinnedPages {
  struct Change {
    Kind kind;
    Origin origin;
  };

  std::shared_ptr<const Registration> registration;
  std::uint64_t bus_address = 0;

  bool mapped = true;                // the program has the pages, at `pages`
  std::optional<Change> stale;       // what took them from the address that was registered
  std::optional<Change> protection;  // the last mprotect that took a right away

  // Pages that the program no longer has are in `copy`, by the address that they had. Shared ones
  // may change in other mappings, so they are reached through a second mapping instead.
  std::shared_ptr<SparseMemory> copy;
  std::shared_ptr<const Cleanup> alias;
  std::uint64_t alias_address = 0;

  std::uint64_t registered_address() const {
    return registration->pages.base + (bus_address - registration->bus_address);
  }

  void make_alias() {
    if (alias) return;
    const std::optional<std::uint64_t> address = owner->map_alias(pages);
    if (!address) return;
    alias_address = *address;
    alias =
        std::make_shared<Cleanup>([process = owner, range = AddressRange{*address, pages.bytes}] {
          process->unmap_alias(range);
        });
  }

  // `change` is empty if the shim did not see the call.
  void warn(bool write, std::uint64_t offset, const std::optional<Change>& change) const {
    if (!registration->origin.is_running()) return;
    const std::string_view done =
        kPastTense.at(static_cast<unsigned>(change ? change->kind : Kind::kUnmap));
    registration->log.warn(done, [&] {
      const std::string_view result = !change  ? "hblsim could not keep the pinned pages"
                                      : mapped ? "the NIC still uses the pinned pages"
                                      : write  ? "the write goes to the old, pinned pages"
                                               : "the read gets the old, pinned pages";
      return fmt::format(
          "stale registration: the NIC {} {:#x} through {}, but the program has {} that memory{}; "
          "{}. Its {} bytes from {:#x} were registered by {}; deregister memory before changing "
          "its mapping",
          write ? "writes" : "reads", registered_address() + offset, registration->name, done,
          change ? change->origin.place() : "", result, registration->pages.bytes,
          registration->pages.base, registration->origin.describe());
    });
  }

  void retry_read(std::uint64_t address, std::span<std::uint8_t> into) override {
    const std::uint64_t offset = address - pages.base;
    const bool done = protection && (alias ? owner->read(alias_address + offset, into)
                                           : owner->force_read(address, into));
    if (!done) std::ranges::fill(into, 0);
    warn(false, offset, done ? protection : std::nullopt);
  }

  bool retry_write(std::uint64_t address, std::span<const std::uint8_t> from) override {
    const std::uint64_t offset = address - pages.base;
    const bool done = protection && (alias ? owner->write(alias_address + offset, from)
                                           : owner->force_write(address, from));
    warn(true, offset, done ? protection : std::nullopt);
    return done;
  }
};

PinnedMemory::PinnedMemory(const Params& params, Log& log, System& system)
    : params_(params), log_(log), system_(system), next_bus_address_(kBusAddresses.base) {}

PinnedMemory::~PinnedMemory() = default;

// As ib_umem_get does: a page counts once for each registration, on whichever card.
Cleanup PinnedMemory::charge_memlock(Call& call, std::uint64_t bytes) {
  Process* const process = &call.caller();
  const auto found = pinned_bytes_.find(process);
  const std::uint64_t total = bytes + (found != pinned_bytes_.end() ? found->second : 0);
  if (const std::optional<std::uint64_t> limit = process->memlock_limit_below(total)) {
    const std::string excess = fmt::format(
        "the process would have {} bytes registered, and RLIMIT_MEMLOCK is {}", total, *limit);
    if (params_.enforce_memlock)
      refuse(*limit == 0 ? EPERM : ENOMEM, "{}; raise `ulimit -l`", excess);
    call.note("memlock",
              "{}. Linux's RDMA core would refuse this, as --set driver.enforce_memlock=true does; "
              "raise `ulimit -l`",
              excess);
  }
  pinned_bytes_[process] = total;
  return Cleanup([this, process, bytes] {
    if ((pinned_bytes_[process] -= bytes) == 0) pinned_bytes_.erase(process);
  });
}

Pin PinnedMemory::pin(Call& call, const Origin& origin, AddressRange pages, std::string name) {
  // Aligned, and with a gap, so that no DMA runs from one pin into the next.
  constexpr std::uint64_t kSpacing = 2 << 20;
  const std::uint64_t span = round_up(pages.bytes, kSpacing) + kSpacing;
  if (!kBusAddresses.contains(next_bus_address_ + span)) {
    refuse(ENOMEM, "the run has used up its bus addresses");
  }
  Cleanup charge = charge_memlock(call, pages.bytes);
  const AddressRange on_bus{std::exchange(next_bus_address_, next_bus_address_ + span),
                            pages.bytes};

  auto extent = std::make_unique<Extent>();
  extent->owner = call.caller().shared_from_this();
  extent->pages = pages;
  extent->bus_address = on_bus.base;
  extent->registration = std::make_shared<Registration>(
      Registration{log_, std::move(name), origin, pages, on_bus.base});
  extent->owner->count_pins(pages, 1);
  extents_.emplace(on_bus.base, std::move(extent));
  return {on_bus.base, std::move(charge), Cleanup([this, on_bus] { unpin(on_bus); })};
}

void PinnedMemory::unpin(AddressRange on_bus) {
  dma_.forget_pins();
  auto found = extents_.find(on_bus.base);
  while (found != extents_.end() && found->first < on_bus.end()) {
    const Extent& extent = *found->second;
    if (extent.mapped) extent.owner->count_pins(extent.pages, -1);
    if (extent.attempts_to_share != 0) extent.owner->unshare(extent.pages.base);
    found = extents_.erase(found);
  }
}

bool PinnedMemory::transfer(bool write, std::uint64_t bus_address, std::span<std::uint8_t> data) {
  auto found = extents_.upper_bound(bus_address);
  if (found == extents_.begin()) return false;
  --found;
  const Registration& registration = *found->second->registration;
  if (bus_address - registration.bus_address + data.size() > registration.pages.bytes) return false;

  Process& owner = *found->second->owner;
  bool written = false;
  for (std::uint64_t offset = bus_address - found->first;; offset = 0, ++found) {
    Extent& extent = *found->second;
    const std::size_t bytes = std::min(data.size(), extent.pages.bytes - offset);
    written |= transfer(extent, write, offset, data.first(bytes));
    data = data.subspan(bytes);
    if (data.empty()) break;
  }
  if (written && system_.on_pinned_memory_written) system_.on_pinned_memory_written(owner);
  return true;
}

// Returns whether it wrote to memory that a program may be watching.
bool PinnedMemory::transfer(Extent& extent, bool write, std::uint64_t offset,
                            std::span<std::uint8_t> data) {
  const std::uint64_t address = extent.pages.base + offset;
  if (extent.stale) extent.warn(write, offset, extent.stale);
  if (extent.mapped) {
    if (write) return dma_.write(extent, address, data);
    dma_.read(extent, address, data);
  } else if (extent.copy) {
    write ? extent.copy->write(address, data) : extent.copy->read(address, data);
  } else if (write) {
    return extent.owner->write(extent.alias_address + offset, data);
  } else if (!extent.owner->read(extent.alias_address + offset, data)) {
    std::ranges::fill(data, 0);
  }
  return false;
}

void PinnedMemory::split(Extent& extent, std::uint64_t address) {
  if (address == extent.pages.base || !extent.pages.contains(address)) return;
  dma_.forget_pins();
  const std::uint64_t offset = address - extent.pages.base;
  auto rest = std::make_unique<Extent>(extent);
  rest->pages = {address, extent.pages.bytes - offset};
  rest->bus_address += offset;
  rest->alias_address += offset;
  extent.pages.bytes = offset;
  extents_.emplace(extent.bus_address + offset, std::move(rest));
}

std::vector<PinnedMemory::Extent*> PinnedMemory::isolate(const Process& process,
                                                         AddressRange range) {
  std::vector<Extent*> found;
  // The part that a split adds comes next in the map.
  for (const auto& [bus_address, extent] : extents_) {
    if (extent->owner.get() != &process || !extent->mapped) continue;
    split(*extent, range.base);
    if (!range.contains(extent->pages.base)) continue;
    split(*extent, range.end());
    found.push_back(extent.get());
  }
  return found;
}

void PinnedMemory::before_remap(Process& process, const Remap& remap) {
  std::vector<Extent*> extents = isolate(process, remap.range);
  for (Extent* extent : extents) extent->copy = nullptr;  // of a call that then failed

  const auto may_be_shared = [](const Extent* extent) { return extent->is_private != true; };
  if (remap.kind != Kind::kRemove && std::ranges::any_of(extents, may_be_shared)) {
    std::set<const Extent*> kept;
    for (const AddressRange& mapping : process.shared_mappings(remap.range)) {
      for (Extent* extent : isolate(process, mapping)) {
        if (remap.kind != Kind::kDiscard) extent->make_alias();
        if (remap.kind == Kind::kDiscard || extent->alias) kept.insert(extent);
      }
    }
    extents = isolate(process, remap.range);
    std::erase_if(extents, [&](const Extent* extent) { return kept.contains(extent); });
  }
  if (remap.kind == Kind::kProtect) return;

  // Pins that overlap share one copy, as they shared the pages.
  const auto copy = std::make_shared<SparseMemory>();
  std::ranges::sort(extents, {}, [](const Extent* extent) { return extent->pages.base; });
  std::uint64_t copied_to = 0;
  for (Extent* extent : extents) {
    extent->copy = copy;
    const std::uint64_t from = std::max(copied_to, extent->pages.base);
    copied_to = std::max(copied_to, extent->pages.end());
    copy_pages(process, {from, copied_to - from}, *copy);
  }
}

void PinnedMemory::after_remap(Process& process, const Remap& remap, const Origin& origin) {
  const Extent::Change change{remap.kind, origin};
  for (Extent* extent : isolate(process, remap.range)) {
    if (remap.kind == Kind::kProtect) {
      extent->protection = change;
    } else if (remap.kind == Kind::kMove) {
      process.count_pins(extent->pages, -1);
      extent->pages.base += remap.destination - remap.range.base;
      process.count_pins(extent->pages, 1);
      extent->stale = change;
      if (extent->pages.base == extent->registered_address()) extent->stale.reset();
    } else if (extent->copy || (extent->alias && remap.kind != Kind::kDiscard)) {
      process.count_pins(extent->pages, -1);
      extent->mapped = false;
      extent->stale = change;
    }
  }
}

}  // namespace hblsim::kernel
