#include "driver_shim/kernel/next/memory.h"

#include <rdma/ib_user_ioctl_verbs.h>

namespace hblsim::kernel::next {
namespace {

namespace access = regs::access;

std::uint64_t checked_rights(const NextDriver& device, std::uint32_t flags) {
  constexpr std::uint32_t kDefined = 2 * IB_UVERBS_ACCESS_HUGETLB - 1;
  flags &= ~std::uint32_t{IB_UVERBS_ACCESS_OPTIONAL_RANGE};
  if ((flags & ~kDefined) != 0) refuse(EINVAL, "access flags {:#x} are unknown", flags & ~kDefined);
  if ((flags & (access::kRemoteWrite | access::kRemoteAtomic)) != 0 &&
      (flags & access::kLocalWrite) == 0) {
    refuse(EINVAL, "access {:#x}: REMOTE_WRITE and REMOTE_ATOMIC need LOCAL_WRITE too", flags);
  }
  if ((flags & IB_UVERBS_ACCESS_ON_DEMAND) != 0) {
    refuse(EOPNOTSUPP, "access {:#x} has ON_DEMAND, but the card has no on-demand paging", flags);
  }
  const auto needs = [&](std::uint64_t flag, std::uint64_t capability, std::string_view name) {
    if ((flags & flag) != 0) device.require(capability, name);
  };
  needs(access::kRemoteWrite, abi::capability::kRdmaWrite, "IBV_ACCESS_REMOTE_WRITE");
  needs(access::kRemoteRead, abi::capability::kRdmaRead, "IBV_ACCESS_REMOTE_READ");
  needs(access::kRemoteAtomic, abi::capability::kAtomics, "IBV_ACCESS_REMOTE_ATOMIC");
  needs(access::kZeroBased, abi::capability::kZeroBasedRegions, "IBV_ACCESS_ZERO_BASED");
  return flags;
}

bool is_readable(Process& process, AddressRange range) {
  std::array<std::uint8_t, 1> probe{};
  for (std::uint64_t at = range.base; at < range.end(); at = round_up(at + 1, kRealPageBytes)) {
    if (!process.read(at, probe)) return false;
  }
  return true;
}

void require_mapped(Call& call, const AddressRange& range, bool writes) {
  if (range.bytes != 0 && !call.caller().writable(range.base, range.bytes) &&
      (writes || !is_readable(call.caller(), range))) {
    refuse(EFAULT, "the {} bytes from {:#x} must all be mapped for {}", range.bytes, range.base,
           writes ? "writing" : "reading");
  }
}

void check_span(const NextDriver& device, const Mr::Span& span) {
  const auto& [range, iova] = span;
  if (range.bytes == 0) device.require(abi::capability::kZeroLengthRegions, "a length of 0");
  check_range("length", range.bytes, 0, device.machine().facts.host_range.bytes);
  if (range.end() < range.base || iova + range.bytes < iova) {
    refuse(EINVAL, "{} bytes from address {:#x} or iova {:#x} pass the end of the address space",
           range.bytes, range.base, iova);
  }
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

Mr::Mr(Call& call, NextDriver& device, Pd& pd, const Span& span, std::uint32_t access)
    : device_(device) {
  change(call, &pd, span, access);
}

void Mr::require_no_windows() const {
  if ((access_ & access::kBindWindows) == 0) return;
  device_.registers().write(regs::kQpSelect, {key_});
  if (const std::uint64_t count = device_.registers().read(regs::kKeyStatus).bound_windows) {
    refuse(EBUSY, "{} has {} MWs bound to it; invalidate or deallocate them first", name(), count);
  }
}

Mr::Pinned Mr::pin(Call& call, const AddressRange& range, bool writes) {
  Machine& machine = device_.machine();
  const std::uint64_t offset = range.base % machine.params.host_page_bytes;
  Pinned pinned{.pages = {range.base - offset,
                          range.bytes != 0 ? machine.whole_pages(offset + range.bytes) : 0}};
  const AddressRange& pages = pinned.pages;
  pinned.charge = device_.charge_pinned(pages.bytes);
  require_mapped(call, range, writes);
  // Only now, so that a bad address uses up no key.
  if (key_ == 0) {
    entry_ = device_.keys.take(*this);
    key_ = entry_.value << 8 | (device_.keys.cycles() & 0xFF);
  }
  if (pages.bytes == 0) return pinned;
  pinned.pin =
      machine.memory.pinned().pin(call, call.origin(), pages, device_.name() + ' ' + Mr::name());
  if ((pages.base | pages.bytes) % machine.huge_page_bytes() == 0 &&
      call.caller().on_huge_pages(pages.base, pages.bytes)) {
    pinned.page_size = PageTables::Size::kHuge;
  }
  return pinned;
}

void Mr::change(Call& call, Pd* pd, std::optional<Span> span, std::optional<std::uint32_t> access) {
  const std::uint64_t page_bytes = device_.machine().params.host_page_bytes;
  if (span && span->iova % page_bytes != span->range.base % page_bytes) {
    refuse(EINVAL, "iova {:#x} and address {:#x} must lie at the same offset in their pages",
           span->iova, span->range.base);
  }
  const std::uint64_t rights = access ? checked_rights(device_, *access) : access_;
  const bool writes = (rights & access::kLocalWrite) != 0;
  require_no_windows();
  Pinned fresh;
  if (span) {
    check_span(device_, *span);
    fresh = pin(call, span->range, writes);
  } else if (writes && (access_ & access::kLocalWrite) == 0) {
    require_mapped(call, span_.range, true);
  }
  if (span || pd != nullptr) {
    Pd& domain = pd != nullptr ? *pd : *pd_;
    const Pinned& pinned = span ? fresh : pinned_;
    window_ = pinned.pages.bytes == 0
                  ? Pd::Window{}
                  : domain.map(pinned.pin.bus_address, pinned.pages.bytes, pinned.page_size);
    pd_ = &domain;
    pd_use_ = domain.use();
  }
  if (span) {
    std::swap(pinned_, fresh);
    span_ = *span;
  }
  access_ = rights;
  device_.registers().write(regs::kKeySetup,
                            {key_, regs::key_kind::kRegion, pd_->asid(), rights,
                             (rights & access::kZeroBased) != 0 ? 0 : span_.iova, span_.range.bytes,
                             window_.address + span_.range.base % page_bytes});
}

Mr::~Mr() { device_.registers().write(regs::kKeySetup, {key_}); }

Mw::Mw(NextDriver& device, Pd& pd, unsigned type)
    : device_(device),
      pd_use_(pd.use()),
      entry_(device.windows.take(*this)),
      key_(entry_.value << 8 | (device.windows.cycles() & 0xFF)) {
  device.registers().write(
      regs::kKeySetup,
      {key_, type == 1 ? regs::key_kind::kWindow1 : regs::key_kind::kWindow2, pd.asid()});
}

Mw::~Mw() { device_.registers().write(regs::kKeySetup, {key_}); }

}  // namespace hblsim::kernel::next
