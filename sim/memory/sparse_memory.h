#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <unordered_map>

#include "sim/core/payload.h"

namespace hblsim {

// 2^64 bytes that read as zero, and take room only where they have been written.
class SparseMemory {
 public:
  void read(std::uint64_t address, std::span<std::uint8_t> into) const;
  void write(std::uint64_t address, std::span<const std::uint8_t> from);
  void zero(std::uint64_t address, std::uint64_t bytes);

  // The same, but a payload that lines up with a block of this memory shares its bytes.
  void read(std::uint64_t address, PayloadPart into) const;
  void write(std::uint64_t address, PayloadPart from);

  // The bytes themselves, until the next call, if they lie in one block; else an empty span.
  std::span<std::uint8_t> direct(std::uint64_t address, std::size_t bytes);

 private:
  static constexpr std::uint64_t kBlockBytes = Payload::size();
  static constexpr std::uint64_t kChunkBlocks = 8;
  static constexpr std::uint64_t kChunkBytes = kChunkBlocks * kBlockBytes;

  const Payload& block_at(std::uint64_t address) const;
  Payload& storage(std::uint64_t address);
  void release(std::uint64_t address);

  std::unordered_map<std::uint64_t, std::array<Payload, kChunkBlocks>> chunks_;
};

}  // namespace hblsim
