// Memory regions. The NIC knows none: they are mappings, and a table that the sender checks.
#pragma once

#include <map>
#include <set>

#include "provider/common/library.h"
#include "provider/gaudi/standard/address_space.h"

namespace hblsim::provider {

class Regions {
 public:
  // The key that the NIC compares. A QP is given it before any work request, so it cannot vary.
  static constexpr std::uint32_t kRemoteKey = 0;

  Regions(formats::abi::Generation generation, int accel_fd) : space_(generation, accel_fd) {}

  // Replaces the driver's limits, which are for regions that it never makes.
  static void advertise(ibv_device_attr& attr);

  ibv_mr* add(void* address, std::size_t bytes, std::uint64_t iova, int access);
  void remove(const ibv_mr& region);
  bool empty() const { return by_local_key_.empty(); }

  // Whether the entry lies inside the region that its key names.
  bool permits(const ibv_sge& entry) const;
  // Of an entry that is permitted.
  std::uint64_t device_address(const ibv_sge& entry) const;

  AddressSpace& space() { return space_; }

 private:
  bool overlaps_a_region(std::uint64_t pointer, std::uint64_t bytes) const;

  AddressSpace space_;
  std::map<std::uint32_t, VerbsMr> by_local_key_;
  std::multiset<std::pair<std::uint64_t, std::uint64_t>> ranges_;  // pointer and length
  std::uint64_t longest_bytes_ = 0;
  std::uint32_t last_key_ = 0;
};

}  // namespace hblsim::provider
