#include "sim/memory/sparse_memory.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace hblsim {
namespace {

bool all_zero(std::span<const std::uint8_t> bytes) {
  return bytes[0] == 0 && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

}  // namespace

void SparseMemory::Block::read(std::uint32_t offset, std::span<std::uint8_t> into) const {
  std::memcpy(into.data(), &whole_[offset], into.size());
  for (const Line& line : lines_) {
    const std::size_t from = std::max(offset, line.offset);
    const std::size_t to = std::min<std::size_t>(offset + into.size(), line.offset + kLineBytes);
    if (from < to) std::memcpy(&into[from - offset], &line.bytes[from - line.offset], to - from);
  }
}

// Zeros take no room, or the contexts of destroyed QPs would keep taking more.
void SparseMemory::Block::write(std::uint32_t offset, std::span<const std::uint8_t> from) {
  const std::uint32_t start = offset / kLineBytes * kLineBytes;
  if (whole_.is_zeros() && offset + from.size() <= start + kLineBytes) {
    auto line = std::ranges::find(lines_, start, &Line::offset);
    if (line == lines_.end() && lines_.size() < kMostLines) line = lines_.insert(line, {start, {}});
    if (line != lines_.end()) {
      std::ranges::copy(from, &line->bytes[offset - start]);
      if (all_zero(line->bytes)) lines_.erase(line);
      return;
    }
  }
  std::ranges::copy(from, &make_whole()[offset]);
  if (all_zero(from) && all_zero(std::as_const(whole_))) whole_ = {};
}

Payload& SparseMemory::Block::make_whole() {
  if (whole_.blank()) whole_ = Payload::zeros();
  for (const Line& line : std::exchange(lines_, {}))
    std::ranges::copy(line.bytes, &whole_[line.offset]);
  return whole_;
}

const SparseMemory::Block& SparseMemory::block_at(std::uint64_t address) const {
  static constinit const Block blank;
  const auto found = chunks_.find(address / kChunkBytes);
  return found != chunks_.end() ? found->second[address / kBlockBytes % kChunkBlocks] : blank;
}

SparseMemory::Block& SparseMemory::storage(std::uint64_t address) {
  return chunks_[address / kChunkBytes][address / kBlockBytes % kChunkBlocks];
}

void SparseMemory::read(std::uint64_t address, std::span<std::uint8_t> into) const {
  if (Payload::is_hollow(into)) return;
  while (!into.empty()) {
    const std::size_t bytes = std::min(into.size(), kBlockBytes - address % kBlockBytes);
    block_at(address).read(address % kBlockBytes, into.first(bytes));
    address += bytes;
    into = into.subspan(bytes);
  }
}

void SparseMemory::write(std::uint64_t address, std::span<const std::uint8_t> from) {
  if (Payload::is_hollow(from)) return;
  while (!from.empty()) {
    const auto part = from.first(std::min(from.size(), kBlockBytes - address % kBlockBytes));
    if (!all_zero(part)) {
      storage(address).write(address % kBlockBytes, part);
    } else if (!block_at(address).is_zeros()) {
      storage(address).write(address % kBlockBytes, part);
      const auto chunk = chunks_.find(address / kChunkBytes);
      if (std::ranges::all_of(chunk->second, &Block::is_zeros)) chunks_.erase(chunk);
    }
    address += part.size();
    from = from.subspan(part.size());
  }
}

void SparseMemory::read(std::uint64_t address, PayloadPart into) const {
  if (into.payload->blank() && into.offset == 0 &&
      address % kBlockBytes + into.bytes <= kBlockBytes) {
    const Block& block = block_at(address);
    if (block.is_zeros()) return void(*into.payload = Payload::zeros());
    if (address % kBlockBytes == 0 && block.shareable() != nullptr)
      return void(*into.payload = *block.shareable());
  }
  read(address, into.to_write());
}

void SparseMemory::write(std::uint64_t address, PayloadPart from) {
  const std::span<const std::uint8_t> bytes = from.to_read();
  if (Payload::is_hollow(bytes)) return;
  if (from.payload->is_zeros()) {
    if (block_at(address).is_zeros() && block_at(address + from.bytes - 1).is_zeros()) return;
  } else if (address % kBlockBytes == 0 && from.bytes == kBlockBytes) {
    return storage(address).share(*from.payload);
  }
  write(address, bytes);
}

void SparseMemory::zero(std::uint64_t address, std::uint64_t bytes) {
  const Payload zeros = Payload::zeros();
  // Ranges are huge and chunks few, so go through the chunks.
  for (auto chunk = chunks_.begin(); chunk != chunks_.end();) {
    std::uint64_t base = chunk->first * kChunkBytes;
    for (Block& block : chunk->second) {
      const std::uint64_t from = std::max(base, address);
      const std::uint64_t to = std::min(base + kBlockBytes, address + bytes);
      if (from == base && to == base + kBlockBytes) block = {};
      if (from < to && !block.is_zeros())
        block.write(from % kBlockBytes, {zeros.data(), to - from});
      base += kBlockBytes;
    }
    const bool empty = std::ranges::all_of(chunk->second, &Block::is_zeros);
    chunk = empty ? chunks_.erase(chunk) : std::next(chunk);
  }
}

std::span<std::uint8_t> SparseMemory::direct(std::uint64_t address, std::size_t bytes) {
  if (address % kBlockBytes + bytes > kBlockBytes) return {};
  return {&storage(address).make_whole()[address % kBlockBytes], bytes};
}

}  // namespace hblsim
