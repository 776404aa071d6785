#include "sim/memory/sparse_memory.h"

#include <algorithm>
#include <cstring>

namespace hblsim {
namespace {

constinit const Payload kBlank;

bool all_zero(std::span<const std::uint8_t> bytes) {
  return bytes[0] == 0 && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

}  // namespace

const Payload& SparseMemory::block_at(std::uint64_t address) const {
  const auto found = chunks_.find(address / kChunkBytes);
  return found != chunks_.end() ? found->second[address / kBlockBytes % kChunkBlocks] : kBlank;
}

Payload& SparseMemory::storage(std::uint64_t address) {
  Payload& block = chunks_[address / kChunkBytes][address / kBlockBytes % kChunkBlocks];
  if (block.blank()) block = Payload::zeros();
  return block;
}

void SparseMemory::release(std::uint64_t address) {
  const auto found = chunks_.find(address / kChunkBytes);
  found->second[address / kBlockBytes % kChunkBlocks] = {};
  if (std::ranges::all_of(found->second, &Payload::is_zeros)) chunks_.erase(found);
}

void SparseMemory::read(std::uint64_t address, std::span<std::uint8_t> into) const {
  if (Payload::is_hollow(into)) return;
  while (!into.empty()) {
    const std::size_t bytes = std::min(into.size(), kBlockBytes - address % kBlockBytes);
    std::memcpy(into.data(), &block_at(address)[address % kBlockBytes], bytes);
    address += bytes;
    into = into.subspan(bytes);
  }
}

// Zeros take no room, or the contexts of destroyed QPs would keep taking more.
void SparseMemory::write(std::uint64_t address, std::span<const std::uint8_t> from) {
  if (Payload::is_hollow(from)) return;
  while (!from.empty()) {
    const auto part = from.first(std::min(from.size(), kBlockBytes - address % kBlockBytes));
    if (!all_zero(part)) {
      std::ranges::copy(part, &storage(address)[address % kBlockBytes]);
    } else if (!block_at(address).is_zeros()) {
      Payload& block = storage(address);
      std::fill_n(&block[address % kBlockBytes], part.size(), 0);
      if (all_zero(block)) release(address);
    }
    address += part.size();
    from = from.subspan(part.size());
  }
}

void SparseMemory::read(std::uint64_t address, PayloadPart into) const {
  if (into.payload->blank() && into.offset == 0 &&
      address % kBlockBytes + into.bytes <= kBlockBytes) {
    const Payload& block = block_at(address);
    if (block.is_zeros()) return void(*into.payload = Payload::zeros());
    if (address % kBlockBytes == 0) return void(*into.payload = block);
  }
  read(address, into.to_write());
}

void SparseMemory::write(std::uint64_t address, PayloadPart from) {
  const std::span<const std::uint8_t> bytes = from.to_read();
  if (Payload::is_hollow(bytes)) return;
  if (from.payload->is_zeros()) {
    if (block_at(address).is_zeros() && block_at(address + from.bytes - 1).is_zeros()) return;
  } else if (address % kBlockBytes == 0 && from.bytes == kBlockBytes) {
    return void(storage(address) = *from.payload);
  }
  write(address, bytes);
}

void SparseMemory::zero(std::uint64_t address, std::uint64_t bytes) {
  // Ranges are huge and chunks few, so go through the chunks.
  for (auto chunk = chunks_.begin(); chunk != chunks_.end();) {
    std::uint64_t base = chunk->first * kChunkBytes;
    for (Payload& block : chunk->second) {
      const std::uint64_t from = std::max(base, address);
      const std::uint64_t to = std::min(base + kBlockBytes, address + bytes);
      if (from == base && to == base + kBlockBytes) block = {};
      if (from < to && !block.is_zeros()) std::fill_n(&block[from - base], to - from, 0);
      base += kBlockBytes;
    }
    const bool empty = std::ranges::all_of(chunk->second, &Payload::is_zeros);
    chunk = empty ? chunks_.erase(chunk) : std::next(chunk);
  }
}

std::span<std::uint8_t> SparseMemory::direct(std::uint64_t address, std::size_t bytes) {
  if (address % kBlockBytes + bytes > kBlockBytes) return {};
  return {&storage(address)[address % kBlockBytes], bytes};
}

}  // namespace hblsim
