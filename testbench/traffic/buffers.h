#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "testbench/driver/driver.h"
#include "testbench/traffic/traffic.h"

namespace hblsim {
class Cluster;
}

namespace hblsim::stress {

using Drivers = std::vector<std::unique_ptr<bench::Driver>>;

// By card. Call it during elaboration.
Drivers make_drivers(Cluster& cluster, const ChipFacts& chip);

// A traffic file's buffers, in the cards' and their hosts' memory. No two of a buffer's pages are
// neighbours there in the order in which they are mapped.
class Buffers {
 public:
  Buffers(const Traffic& traffic, Drivers& drivers);

  // Moves the pages to other frames, spoils the old ones, and tells the card.
  void remap(const Remap& change);
  void invalidate(std::size_t buffer);
  std::vector<std::uint8_t> read(std::size_t buffer);

 private:
  void place(std::size_t buffer, std::uint64_t page, Access access,
             const std::vector<std::uint8_t>& data);

  const Traffic& traffic_;
  Drivers& drivers_;
  std::vector<std::vector<std::uint64_t>> frames_;
};

}  // namespace hblsim::stress
