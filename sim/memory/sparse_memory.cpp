#include "sim/memory/sparse_memory.h"

#include <algorithm>
#include <cstring>

namespace hblsim {

void SparseMemory::read(std::uint64_t address, std::span<std::uint8_t> into) const {
  while (!into.empty()) {
    const std::size_t bytes = std::min(into.size(), kChunkBytes - address % kChunkBytes);
    if (const auto found = chunks_.find(address / kChunkBytes); found != chunks_.end()) {
      std::memcpy(into.data(), found->second->data() + address % kChunkBytes, bytes);
    } else {
      std::memset(into.data(), 0, bytes);
    }
    address += bytes;
    into = into.subspan(bytes);
  }
}

// Zeros take no room, or the contexts of destroyed QPs would keep taking more.
void SparseMemory::write(std::uint64_t address, std::span<const std::uint8_t> from) {
  while (!from.empty()) {
    const std::size_t bytes = std::min(from.size(), kChunkBytes - address % kChunkBytes);
    if (const auto found = chunks_.find(address / kChunkBytes); found != chunks_.end()) {
      std::memcpy(found->second->data() + address % kChunkBytes, from.data(), bytes);
    } else if (from[0] != 0 || std::memcmp(from.data(), from.data() + 1, bytes - 1) != 0) {
      std::memcpy(storage(address), from.data(), bytes);
    }
    address += bytes;
    from = from.subspan(bytes);
  }
}

void SparseMemory::zero(std::uint64_t address, std::uint64_t bytes) {
  // Ranges are huge and chunks few, so go through the chunks.
  for (auto chunk = chunks_.begin(); chunk != chunks_.end();) {
    const std::uint64_t base = chunk->first * kChunkBytes;
    const std::uint64_t from = std::max(base, address);
    const std::uint64_t to = std::min(base + kChunkBytes, address + bytes);
    if (from == base && to == base + kChunkBytes) {
      chunk = chunks_.erase(chunk);
      continue;
    }
    if (from < to) std::memset(chunk->second->data() + (from - base), 0, to - from);
    ++chunk;
  }
}

std::span<std::uint8_t> SparseMemory::direct(std::uint64_t address, std::size_t bytes) {
  if (address % kChunkBytes + bytes > kChunkBytes) return {};
  return {storage(address), bytes};
}

std::uint8_t* SparseMemory::storage(std::uint64_t address) {
  std::unique_ptr<Chunk>& chunk = chunks_[address / kChunkBytes];
  if (!chunk) chunk = std::make_unique<Chunk>();
  return chunk->data() + address % kChunkBytes;
}

}  // namespace hblsim
