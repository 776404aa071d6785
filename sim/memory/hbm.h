#pragma once

#include <cstdint>

#include "sim/config/card_params.h"
#include "sim/core/resource.h"
#include "sim/memory/sparse_memory.h"

namespace hblsim {

// The card's own memory, by bus address: HBM, and the SRAM, which is timed alike. Its bytes change
// when an access is issued; only the NIC can see them, and it waits for the time given here.
class Hbm {
 public:
  explicit Hbm(const CardParams& params) : params_(params) {}

  bool contains(std::uint64_t bus_address) const {
    return params_.chip->hbm.contains(bus_address) || params_.chip->sram.contains(bus_address);
  }

  // When an access of `bytes` that starts at `at` is complete.
  Time access(std::uint64_t bytes, Time at) {
    return channels_.use(at, transfer_time(bytes, params_.hbm.gbps)) + params_.hbm.latency;
  }

  SparseMemory& bytes() { return bytes_; }
  const Resource& channels() const { return channels_; }

 private:
  const CardParams& params_;
  SparseMemory bytes_;
  Resource channels_;
};

}  // namespace hblsim
