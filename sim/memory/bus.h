#pragma once

#include <utility>

#include "sim/memory/hbm.h"
#include "sim/memory/pcie.h"

namespace hblsim {

// The card's interconnect, shared by all its ports: steers each bus address to HBM or to the host.
class Bus {
 public:
  Bus(const CardParams& params, Pcie::Host host)
      : hbm_(params), pcie_(params, std::move(host)), shares_payload_(params.fast_paths) {}

  // `into` must stay valid until `done`, which may be empty.
  void read(std::uint64_t address, std::span<std::uint8_t> into, Time at, Done done);
  // Returns when a later access may count on the write.
  Time write(std::uint64_t address, std::span<const std::uint8_t> from, Time at);
  // The same for a packet's payload, which is copied only if it cannot be shared.
  void read_payload(std::uint64_t address, PayloadPart into, Time at, Done&& done);
  Time write_payload(std::uint64_t address, PayloadPart from, Time at);
  // Reads, changes and writes `bytes`, with nothing in between. In HBM, `change` may be empty.
  void update(std::uint64_t address, std::uint32_t bytes, Update change, Time at, Done done);

  Hbm& hbm() { return hbm_; }
  Pcie& pcie() { return pcie_; }

 private:
  Hbm hbm_;
  Pcie pcie_;
  bool shares_payload_;
};

}  // namespace hblsim
