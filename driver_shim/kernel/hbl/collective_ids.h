// The ids of Gaudi3's collective QPs. An id is reserved on many ports at once, so that one
// descriptor can name a QP on each. Ports are IB ports here, counted from 1.
#pragma once

#include <array>
#include <map>

#include "driver_shim/kernel/base/cleanup.h"
#include "driver_shim/kernel/base/driver_facts.h"

namespace hblsim::kernel {

// For messages: "generic", "scale-up" or "scale-out". `array` is one of hbl::wq_array.
std::string_view wq_array_name(unsigned array);

class CollectiveIds {
 public:
  explicit CollectiveIds(const DriverFacts& facts) : facts_(facts) {}

  // All ports' arrays of one kind have one size. Refuses a `shape` that does not fit in.
  void check_array(unsigned array, const formats::abi::hbl::WqArray& shape) const;
  void add_array(unsigned array, const formats::abi::hbl::WqArray& shape) {
    shapes_[array] = shape;
  }

  // Takes the lowest free id, or refuses.
  std::uint32_t reserve(unsigned array, std::uint64_t ports_mask);
  // Gives one port's QP the number `qpn`, or refuses. The id is free once all who took it let go.
  Cleanup take(std::uint32_t port, std::uint32_t qpn);

 private:
  struct Reservation {
    std::uint64_t ports_mask;
    std::uint64_t taken_mask = 0;
    unsigned holders = 0;
  };

  const DriverFacts& facts_;
  std::map<unsigned, formats::abi::hbl::WqArray> shapes_;
  std::map<std::uint32_t, Reservation> reservations_;
};

}  // namespace hblsim::kernel
