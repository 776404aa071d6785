// Two ways to pin memory, and to read and write through the pin.
#pragma once

#include <memory>
#include <string>

#include "hbl_perf/lib/check.h"

namespace hblsim::test {

struct PinnedRegion {
  virtual ~PinnedRegion() = default;
  virtual std::string read(std::size_t offset, std::size_t bytes) = 0;
  virtual void write(std::size_t offset, const std::string& data) = 0;
};

struct Pinner {
  virtual ~Pinner() = default;
  virtual std::unique_ptr<PinnedRegion> pin(char* address, std::size_t bytes) = 0;
};

// Regions of hbl_1, with hbl_0 as the peer. A transfer is 16 KiB at most.
std::unique_ptr<Pinner> verbs_pinner();
// Fixed buffers of the real kernel.
std::unique_ptr<Pinner> io_uring_pinner();

}  // namespace hblsim::test
