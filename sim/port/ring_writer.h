#pragma once

#include <cstdint>
#include <span>

#include "formats/registers.h"
#include "sim/memory/dma.h"

namespace hblsim::nic {

// Fills a ring in memory: each entry, then the producer index that announces it.
struct RingWriter {
  bool enabled() const { return ring.enabled != 0 && ring.entries != 0; }
  std::uint64_t next_address(std::size_t entry_bytes) const {
    return ring.address + (pi & (ring.entries - 1)) * entry_bytes;
  }

  // Returns when the index has left the card.
  Time append(Dma& dma, std::span<const std::uint8_t> entry, Time at) {
    const auto asid = static_cast<std::uint32_t>(ring.asid);
    dma.post({asid, next_address(entry.size())}, entry, at);
    ++pi;
    return dma.post({asid, ring.pi_address}, formats::bytes_of(pi), at);
  }

  formats::regs::Ring ring{};
  std::uint32_t pi = 0;
};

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
