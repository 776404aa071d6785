#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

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

  // A page table or a table of contexts uses little of its block, so a block begins as a few lines.
  class Block {
   public:
    bool is_zeros() const { return lines_.empty() && whole_.is_zeros(); }
    void read(std::uint32_t offset, std::span<std::uint8_t> into) const;
    void write(std::uint32_t offset, std::span<const std::uint8_t> from);
    // Null while it is in lines.
    const Payload* shareable() const { return lines_.empty() ? std::addressof(whole_) : nullptr; }
    void share(const Payload& payload) {
      lines_.clear();
      whole_ = payload;
    }
    Payload& make_whole();

   private:
    static constexpr std::uint32_t kLineBytes = 128;
    static constexpr std::size_t kMostLines = 8;
    struct Line {
      std::uint32_t offset;
      std::array<std::uint8_t, kLineBytes> bytes;
    };

    Payload whole_;  // zeros while there are lines
    std::vector<Line> lines_;
  };

  const Block& block_at(std::uint64_t address) const;
  Block& storage(std::uint64_t address);

  std::unordered_map<std::uint64_t, std::array<Block, kChunkBlocks>> chunks_;
};

}  // namespace hblsim
