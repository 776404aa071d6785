#include "driver_shim/kernel/next/memory.h"

#include <rdma/ib_user_ioctl_verbs.h>

namespace hblsim::kernel::next {
namespace {

namespace access = regs::access;

std::uint64_t checked_rights(const NextDriver& device, std::uint32_t flags) {
  constexpr std::uint32_t kDefined = 2 * IB_UVERBS_ACCESS_HUGETLB - 1;
  constexpr std::uint32_t kServed = 2 * access::kRemoteAtomic - 1;
  flags &= ~std::uint32_t{IB_UVERBS_ACCESS_OPTIONAL_RANGE};
  if ((flags & ~kDefined) != 0) refuse(EINVAL, "access flags {:#x} are unknown", flags & ~kDefined);
  if ((flags & (access::kRemoteWrite | access::kRemoteAtomic)) != 0 &&
      (flags & access::kLocalWrite) == 0) {
    refuse(EINVAL, "access {:#x}: REMOTE_WRITE and REMOTE_ATOMIC need LOCAL_WRITE too", flags);
  }
  if ((flags & ~kServed) != 0) {
    refuse(EOPNOTSUPP,
           "access {:#x} has bits outside {:#x}; the card has no memory windows, zero-based "
           "regions or on-demand paging",
           flags, kServed);
  }
  const auto needs = [&](std::uint64_t flag, std::uint64_t capability, std::string_view name) {
    if ((flags & flag) != 0) device.require(capability, name);
  };
  needs(access::kRemoteWrite, abi::capability::kRdmaWrite, "IBV_ACCESS_REMOTE_WRITE");
  needs(access::kRemoteRead, abi::capability::kRdmaRead, "IBV_ACCESS_REMOTE_READ");
  needs(access::kRemoteAtomic, abi::capability::kAtomics, "IBV_ACCESS_REMOTE_ATOMIC");
  return flags;
}

bool is_readable(Process& process, AddressRange range) {
  std::array<std::uint8_t, 1> probe{};
  for (std::uint64_t at = range.base; at < range.end(); at = round_up(at + 1, kRealPageBytes)) {
    if (!process.read(at, probe)) return false;
  }
  return true;
}

// Each PD starts a page further on, or the first regions of all would contend for one TLB set.
AddressRange addresses_of(const Machine& machine, unsigned asid) {
  const std::uint64_t skipped = asid * machine.params.host_page_bytes;
  return {machine.facts.host_range.base + skipped, machine.facts.host_range.bytes - skipped};
}

}  // namespace

Pd::Pd(NextDriver& device)
    : device_(device),
      asid_(device.asids.take(*this)),
      addresses_(addresses_of(device.machine(), asid())),
      tables_(device.board(),
              device.machine().params.host_page_bytes == 4096 ? formats::kHostTables4K
                                                              : formats::kHostTables64K,
              PageTables::Place::kHost) {
  device_.registers().write(formats::regs::kPageTableRoots, {tables_.root(), 0}, asid());
}

Pd::~Pd() {
  device_.registers().write(formats::regs::kPageTableRoots, {}, asid());
  device_.registers().write(formats::regs::kInvalidate, {asid(), 0, ~std::uint64_t{0}});
}

Pd::Window Pd::map(std::uint64_t bus_address, std::uint64_t bytes, PageTables::Size size) {
  // Addresses are not given back: a DMA that is under way when its region goes must find nothing.
  const Machine& machine = device_.machine();
  const std::uint64_t small_page = machine.params.host_page_bytes;
  const std::uint64_t page =
      size == PageTables::Size::kHuge ? machine.huge_page_bytes() : small_page;
  const auto address = addresses_.take_lowest(bytes + page - small_page);
  if (!address) refuse(ENOMEM, "{} has used up its device addresses; allocate another", name());
  const AddressRange range{round_up(*address, page), bytes};
  tables_.map(range, bus_address, size);
  device_.registers().write(formats::regs::kInvalidate, {asid(), range.base, 0});
  return {
      range.base, Cleanup([this, range, size] {
        tables_.unmap(range, size);
        device_.registers().write(formats::regs::kInvalidate, {asid(), range.base, range.bytes});
      })};
}

Mr::Mr(Call& call, NextDriver& device, Pd& pd, AddressRange range, std::uint64_t iova,
       std::uint32_t access)
    : device_(device), pd_use_(pd.use()) {
  Machine& machine = device.machine();
  const std::uint64_t offset = range.base % machine.params.host_page_bytes;
  if (iova % machine.params.host_page_bytes != offset) {
    refuse(EINVAL, "iova {:#x} and address {:#x} must lie at the same offset in their pages", iova,
           range.base);
  }
  const std::uint64_t rights = checked_rights(device, access);
  check_range("length", range.bytes, 1, machine.facts.host_range.bytes);
  if (range.end() < range.base || iova + range.bytes < iova) {
    refuse(EINVAL, "{} bytes from address {:#x} or iova {:#x} pass the end of the address space",
           range.bytes, range.base, iova);
  }

  const AddressRange pages{range.base - offset, machine.whole_pages(offset + range.bytes)};
  charge_ = device.charge_pinned(pages.bytes);
  const bool writes = (rights & access::kLocalWrite) != 0;
  if (!call.caller().writable(range.base, range.bytes) &&
      (writes || !is_readable(call.caller(), range))) {
    refuse(EFAULT, "the {} bytes from {:#x} must all be mapped for {}", range.bytes, range.base,
           writes ? "writing" : "reading");
  }
  entry_ = device.keys.take(*this);
  key_ = entry_.value << 8 | (device.keys.cycles() & 0xFF);
  pin_ = machine.memory.pinned().pin(call, call.origin(), pages, device.name() + ' ' + Mr::name());
  const bool huge = (pages.base | pages.bytes) % machine.huge_page_bytes() == 0 &&
                    call.caller().on_huge_pages(pages.base, pages.bytes);
  window_ = pd.map(pin_.bus_address, pages.bytes,
                   huge ? PageTables::Size::kHuge : PageTables::Size::kSmall);
  device.registers().write(
      regs::kKeySetup, {key_, 1, pd.asid(), rights, iova, range.bytes, window_.address + offset});
}

Mr::~Mr() { device_.registers().write(regs::kKeySetup, {key_}); }

}  // namespace hblsim::kernel::next
