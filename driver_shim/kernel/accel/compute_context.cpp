#include "driver_shim/kernel/accel/compute_context.h"

#include <bit>

namespace hblsim::kernel {
namespace {

namespace accel = formats::abi::accel;
namespace flag = accel::memory_flag;

constexpr std::uint64_t kCommandBufferBytes = std::uint64_t{4} << 30;
constexpr std::uint64_t kTimestampMmapBase = 0x8000'0000'0000'0000;

void require_hint_honoured(const Reservation& given, std::uint64_t hint, std::uint32_t flags) {
  if ((flags & flag::kForceHint) != 0 && given.range.base != hint) {
    refuse(ENOMEM, "FORCE_HINT needs a hint that is aligned and has {} free bytes; {:#x} is not",
           given.range.bytes, hint);
  }
}

}  // namespace

ComputeContext::ComputeContext(Board& board)
    : board_(board),
      space_(board, kUserAsid),
      command_buffers_(space_.reserve_host({kCommandBufferBytes})),
      user_hbm_{board.machine.chip.hbm.base + board.machine.facts.driver_hbm_bytes,
                board.machine.chip.hbm.bytes - board.machine.facts.driver_hbm_bytes},
      hbm_(user_hbm_) {
  const std::uint64_t bytes = board.machine.facts.scratch_bytes;
  if (bytes == 0) return;
  scratch_ = board.machine.memory.allocate(bytes);
  scratch_addresses_ = space_.reserve_host({bytes});
  scratch_entries_ = space_.map(scratch_addresses_.range, scratch_.bus_address);
  board.link.watched = {scratch_.bus_address, bytes};
  board.link.on_watched_dma = [this](bool write, std::uint64_t offset) {
    board_.link.watched = {};
    board_.machine.log.note(
        "scratch", fmt::format("accel{}: the NIC {} {:#x}, which is in the driver's own command "
                               "buffer pool and not in memory that the program mapped",
                               board_.site.card, write ? "wrote" : "read",
                               scratch_addresses_.range.base + offset));
  };
}

ComputeContext::~ComputeContext() {
  board_.link.watched = {};
  board_.link.card().write(formats::regs::kClearSyncManagers, std::uint64_t{1});
  for (const auto& entry : allocations_) give_back(entry.second);
}

std::uint32_t ComputeContext::allocate(Call& call, std::uint64_t bytes, std::uint64_t page_bytes,
                                       std::uint32_t flags) {
  const DriverFacts& facts = board_.machine.facts;
  if (page_bytes == 0 || facts.hbm_page_sizes == 0) {
    page_bytes = facts.hbm_page_bytes;
  } else if (!std::has_single_bit(page_bytes) || (page_bytes & facts.hbm_page_sizes) == 0) {
    refuse(EINVAL, "page_size {:#x} must be 0 or one bit of {:#x}", page_bytes,
           facts.hbm_page_sizes);
  }
  if (bytes == 0) refuse(EINVAL, "size must not be 0");

  Allocation made{round_up(std::min(bytes, user_hbm_.bytes + 1), page_bytes), page_bytes};
  const std::uint64_t step = (flags & flag::kContiguous) != 0 ? made.bytes : page_bytes;
  for (std::uint64_t done = 0; done < made.bytes; done += step) {
    const auto address = hbm_.take({step, page_bytes});
    if (!address) {
      give_back(made);
      refuse(ENOMEM, "size is {}, but {} bytes of HBM are free, and they go in pages of {} MiB",
             bytes, hbm_.free_bytes(), page_bytes >> 20);
    }
    if (made.runs.empty() || made.runs.back().end() != *address) made.runs.push_back({*address, 0});
    made.runs.back().bytes += step;
  }
  made.origin = call.origin();
  const std::uint32_t handle = handles_.take();
  allocations_.emplace(handle, std::move(made));
  return handle;
}

ComputeContext::Allocation& ComputeContext::allocation(std::uint32_t handle) {
  const auto found = allocations_.find(handle);
  if (found == allocations_.end()) {
    refuse(EINVAL, "handle {} is not allocated; give one that ALLOC returned", handle);
  }
  return found->second;
}

void ComputeContext::give_back(const Allocation& allocation) {
  for (const AddressRange& run : allocation.runs) {
    board_.link.card().write(formats::regs::kScrub, {run.base, run.bytes});
    hbm_.give_back(run);
  }
}

void ComputeContext::free(std::uint32_t handle) {
  const Allocation& freed = allocation(handle);
  if (freed.mappings != 0) refuse(EINVAL, "handle {} is still mapped; UNMAP it first", handle);
  give_back(freed);
  allocations_.erase(handle);
  handles_.give_back(handle);
}

std::uint64_t ComputeContext::map_host(Call& call, AddressRange memory, std::uint64_t hint,
                                       std::uint32_t flags) {
  Machine& machine = board_.machine;
  const std::uint64_t page = machine.params.host_page_bytes;
  if ((flags & flag::kOnDemandPaging) != 0) {
    refuse(EOPNOTSUPP, "flag ODP: {}; map pinned memory",
           machine.facts.on_demand_paging ? "hblsim does not model on-demand paging"
                                          : "this chip has no on-demand paging");
  }
  if (memory.bytes == 0) refuse(EINVAL, "size must not be 0");
  if (memory.end() < memory.base || memory.end() + page < memory.end()) {
    refuse(EINVAL, "pointer {:#x} + size {:#x} wraps around", memory.base, memory.bytes);
  }
  if (!call.caller().writable(memory.base, memory.bytes)) {
    refuse(EFAULT, "pointer {:#x}, size {}: pages are pinned for writing, so all must be writable",
           memory.base, memory.bytes);
  }
  const std::uint64_t offset = memory.base % page;
  const AddressRange pages{memory.base - offset, round_up(offset + memory.bytes, page)};
  if (pinned_bytes_ + pages.bytes > machine.params.pin_limit_bytes) {
    refuse(ENOMEM, "{} bytes are pinned, and {} more would pass driver.pin_limit_bytes",
           pinned_bytes_, pages.bytes);
  }
  if ((flags & flag::kForceHint) != 0 && hint != 0 && offset != 0) {
    refuse(EINVAL, "FORCE_HINT needs a pointer aligned to {} bytes, and {:#x} is not", page,
           memory.base);
  }

  const std::uint64_t huge_page = machine.huge_page_bytes();
  UserMapping made{.origin = call.origin()};
  made.addresses =
      space_.reserve_host({pages.bytes, memory.base % huge_page == 0 ? huge_page : page, hint});
  require_hint_honoured(made.addresses, hint, flags);
  const std::uint64_t address = made.addresses.range.base + offset;
  made.pin = machine.memory.pinned().pin(
      call, made.origin, pages,
      fmt::format("accel{}'s mapping at {:#x}", board_.site.card, address));
  const bool huge = (pages.base | pages.bytes | made.addresses.range.base) % huge_page == 0 &&
                    call.caller().on_huge_pages(pages.base, pages.bytes);
  made.entries.push_back(space_.map(made.addresses.range, made.pin.bus_address,
                                    huge ? PageTables::Size::kHuge : PageTables::Size::kSmall));

  pinned_bytes_ += pages.bytes;
  mappings_.emplace(address, std::move(made));
  return address;
}

std::uint64_t ComputeContext::map_device(Call& call, std::uint32_t handle, std::uint64_t hint,
                                         std::uint32_t flags) {
  Allocation& memory = allocation(handle);
  UserMapping made{.addresses = space_.reserve_device({memory.bytes, memory.page_bytes, hint}),
                   .handle = handle,
                   .origin = call.origin()};
  require_hint_honoured(made.addresses, hint, flags);
  const std::uint64_t address = made.addresses.range.base;
  std::uint64_t done = 0;
  for (const AddressRange& run : memory.runs) {
    made.entries.push_back(space_.map({address + done, run.bytes}, run.base));
    done += run.bytes;
  }
  ++memory.mappings;
  mappings_.emplace(address, std::move(made));
  return address;
}

void ComputeContext::unmap(std::uint64_t address, const std::function<void(AddressRange)>& before) {
  const auto found = mappings_.find(address);
  if (found == mappings_.end()) {
    refuse(EINVAL, "address {:#x} starts no mapping; give exactly what MAP returned", address);
  }
  const UserMapping& mapping = found->second;
  if (mapping.exports != 0) {
    refuse(EINVAL, "address {:#x} is exported; close its dma-buf first", address);
  }
  before(mapping.addresses.range);
  if (mapping.handle != 0) {
    --allocation(mapping.handle).mappings;
  } else {
    pinned_bytes_ -= mapping.addresses.range.bytes;
  }
  mappings_.erase(found);
}

void ComputeContext::begin_export(std::uint64_t address, std::uint64_t offset,
                                  std::uint64_t bytes) {
  const auto found = mappings_.find(address);
  if (found == mappings_.end() || found->second.handle == 0) {
    refuse(EINVAL, "address {:#x} must be the start of a mapping of device memory", address);
  }
  const std::uint64_t page = board_.machine.params.host_page_bytes;
  if (bytes == 0 || bytes % page != 0 || offset % page != 0) {
    refuse(EINVAL, "size {} and offset {} must be multiples of {}, and size not 0", bytes, offset,
           page);
  }
  const std::uint64_t room = found->second.addresses.range.bytes;
  if (offset > room || bytes > room - offset) {
    refuse(EINVAL, "offset {} + size {} must lie within the allocation's {} bytes", offset, bytes,
           room);
  }
  ++found->second.exports;
}

std::uint64_t ComputeContext::allocate_timestamps(std::uint32_t count) {
  constexpr std::uint32_t kMaxCount = 1 << 20;
  if (count > kMaxCount) refuse(EINVAL, "num_of_elements {} is above {}", count, kMaxCount);
  Machine& machine = board_.machine;
  const std::uint64_t offset =
      kTimestampMmapBase + (timestamps_.size() + 1) * machine.params.host_page_bytes;
  timestamps_.emplace(offset, machine.memory.allocate(count * sizeof(std::uint64_t)));
  return offset;
}

const Pages* ComputeContext::timestamps_at(std::uint64_t mmap_offset) const {
  const auto found = timestamps_.find(mmap_offset);
  return found == timestamps_.end() ? nullptr : &found->second;
}

std::vector<Leak> ComputeContext::list() const {
  std::vector<Leak> all;
  all.reserve(mappings_.size() + allocations_.size());
  for (const auto& [address, mapping] : mappings_) {
    all.push_back({fmt::format("the mapping at {:#x}", address), mapping.origin});
  }
  for (const auto& [handle, memory] : allocations_) {
    all.push_back({fmt::format("HBM allocation {}", handle), memory.origin});
  }
  return all;
}

std::vector<accel::UserMapping> ComputeContext::user_mappings() const {
  std::vector<accel::UserMapping> list;
  list.reserve(mappings_.size());
  for (const auto& [address, mapping] : mappings_) {
    list.push_back({address, mapping.addresses.range.bytes});
  }
  return list;
}

}  // namespace hblsim::kernel
