// The blocks of registers that MAP_BLOCK offers.
#pragma once

#include <cstdint>
#include <vector>

#include "driver_shim/kernel/base/machine.h"

namespace hblsim::kernel {

struct RegisterBlock {
  std::uint64_t chip_address;  // as a program names it
  std::uint64_t mmap_offset;
  std::uint32_t bytes;
  std::uint64_t card_address;  // in formats/registers.h
};

std::vector<RegisterBlock> register_blocks(const Machine& machine);

}  // namespace hblsim::kernel
