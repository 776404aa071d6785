#pragma once

#include <algorithm>
#include <cstdint>

#include "sim/core/packet.h"

namespace hblsim {

// Calls visit(address, done, bytes) for each contiguous piece of bytes [offset, offset + total) of
// a walk from `base`; `done` counts from `offset`. A null shape is a linear walk.
template <class Visit>
void walk(std::uint64_t base, const StrideShape* shape, std::uint32_t offset, std::uint32_t total,
          Visit visit) {
  if (shape == nullptr || shape->run_bytes == 0) {
    if (total != 0) visit(base + offset, 0U, total);
    return;
  }
  for (std::uint32_t done = 0; done < total;) {
    std::uint32_t run = (offset + done) / shape->run_bytes;
    const std::uint32_t within = (offset + done) % shape->run_bytes;
    std::uint64_t address = base + within;
    for (std::size_t k = 0; k < shape->counts.size(); ++k) {
      const std::uint32_t count = std::max<std::uint32_t>(shape->counts[k], 1);
      address += std::uint64_t{run % count} * shape->strides[k];
      run /= count;
    }
    const std::uint32_t bytes = std::min(shape->run_bytes - within, total - done);
    visit(address, done, bytes);
    done += bytes;
  }
}

}  // namespace hblsim
