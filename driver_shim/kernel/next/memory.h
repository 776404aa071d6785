// Protection domains, memory regions and address handles.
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

  // `iova` is what work requests will call the range's first byte.
  Mr(Call& call, NextDriver& device, Pd& pd, AddressRange range, std::uint64_t iova,
     std::uint32_t access);
  ~Mr() override;

  std::string name() const override { return fmt::format("MR {:#x}", key_); }
  std::uint32_t key() const { return key_; }

 private:
  NextDriver& device_;
  Cleanup pd_use_;
  Cleanup charge_;
  Pin pin_;
  Pd::Window window_;
  Number entry_;
  std::uint32_t key_ = 0;
};

// The card keeps nothing for it: the provider copies the address into each WQE.
class Ah : public Object {
 public:
  static constexpr std::string_view kKind = "AH";

  explicit Ah(Pd& pd) : pd_use_(pd.use()) {}
  std::string name() const override { return "an AH"; }

 private:
  Cleanup pd_use_;
};

}  // namespace hblsim::kernel::next
