#pragma once

#include <cstdint>

#include "sim/port/ring_writer.h"

namespace hblsim::nic {

// A ring that is never overwritten.
struct CqRing : RingWriter {
  bool full() const {
    // Signed, so that a consumer index past the producer's does not block the ring for ever.
    const auto unread = static_cast<std::int32_t>(pi - ci);
    return enabled() && unread >= static_cast<std::int64_t>(ring.entries);
  }

  std::uint32_t ci = 0;
};

}  // namespace hblsim::nic
