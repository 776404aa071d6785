// With many cards, nearly every event misses the CPU's caches. Huge pages spare it the TLB misses.
#pragma once

#include <malloc.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>

namespace hblsim::cli {

// Grows the heap now, on huge pages if Linux grants them. What is never used takes no memory.
inline void grow_heap_for(std::size_t cards) {
  constexpr std::size_t kFewestCards = 32;
  constexpr std::size_t kBytesPerCard = 2 << 20;
  constexpr std::uintptr_t kPageBytes = 4096;
  constexpr int kUsualMostMappings = 65536;
  if (cards < kFewestCards) return;
  mallopt(M_TRIM_THRESHOLD, -1);
  mallopt(M_MMAP_MAX, 0);
  auto* const room = static_cast<char*>(std::malloc(cards * kBytesPerCard));
  mallopt(M_MMAP_MAX, kUsualMostMappings);
  if (room == nullptr) return;
  madvise(room - reinterpret_cast<std::uintptr_t>(room) % kPageBytes, cards * kBytesPerCard,
          MADV_HUGEPAGE);
  std::free(room);
}

}  // namespace hblsim::cli
