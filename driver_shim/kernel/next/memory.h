// Protection domains, memory regions and windows, and address handles.
#pragma once

#include "driver_shim/kernel/accel/page_tables.h"
#include "driver_shim/kernel/next/driver.h"

namespace hblsim::kernel::next {

// An ASID, with page tables of its own.
class Pd : public Object {
 public:
  static constexpr std::string_view kKind = "PD";

  explicit Pd(NextDriver& device);
  ~Pd() override;

  std::string name() const override { return fmt::format("PD {}", asid()); }
  unsigned asid() const { return asid_.value; }

  struct Window {
    std::uint64_t address = 0;
    Cleanup unmap;
  };
  // Gives whole pages an address in the ASID.
  Window map(std::uint64_t bus_address, std::uint64_t bytes, PageTables::Size size);

 private:
  NextDriver& device_;
  Number asid_;
  RangeAllocator addresses_;
  PageTables tables_;
};

class Mr : public Object {
 public:
  static constexpr std::string_view kKind = "MR";

  struct Span {
    AddressRange range;
    std::uint64_t iova;  // what work requests will call the range's first byte
  };
  Mr(Call& call, NextDriver& device, Pd& pd, const Span& span, std::uint32_t access);
  ~Mr() override;

  std::string name() const override { return fmt::format("MR {:#x}", key_); }
  std::uint32_t key() const { return key_; }
  std::uint64_t bytes() const { return span_.range.bytes; }

  // What is not given stays, and so does the key. A refusal changes nothing.
  void change(Call& call, Pd* pd, std::optional<Span> span, std::optional<std::uint32_t> access);
  void before_destroy(Call& /*call*/) override { require_no_windows(); }

 private:
  struct Pinned {
    Cleanup charge;
    Pin pin;
    AddressRange pages{};
    PageTables::Size page_size = PageTables::Size::kSmall;
  };

  void require_no_windows() const;
  Pinned pin(Call& call, const AddressRange& range, bool writes);

  NextDriver& device_;
  Pd* pd_ = nullptr;
  Span span_{};
  std::uint64_t access_ = 0;
  Cleanup pd_use_;
  Pinned pinned_;
  Pd::Window window_;
  Number entry_;
  std::uint32_t key_ = 0;
};

// Work requests bind and invalidate it, without the driver.
class Mw : public Object {
 public:
  static constexpr std::string_view kKind = "MW";

  // `type` is an ibv_mw_type.
  Mw(NextDriver& device, Pd& pd, unsigned type);
  ~Mw() override;

  std::string name() const override { return fmt::format("MW {:#x}", key_); }
  std::uint32_t first_key() const { return key_; }

 private:
  NextDriver& device_;
  Cleanup pd_use_;
  Number entry_;
  std::uint32_t key_;
};

// The card keeps nothing for it: the provider copies the address into each WQE.
class Ah : public Object {
 public:
  static constexpr std::string_view kKind = "AH";

  Ah(NextDriver& device, Pd& pd) : quota_(device.address_handles.take()), pd_use_(pd.use()) {}
  std::string name() const override { return "an AH"; }

 private:
  Cleanup quota_;
  Cleanup pd_use_;
};

}  // namespace hblsim::kernel::next
