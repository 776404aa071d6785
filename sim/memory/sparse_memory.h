#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>

namespace hblsim {

// 2^64 bytes that read as zero, and take room only where they have been written.
class SparseMemory {
 public:
  void read(std::uint64_t address, std::span<std::uint8_t> into) const;
  void write(std::uint64_t address, std::span<const std::uint8_t> from);
  void zero(std::uint64_t address, std::uint64_t bytes);

  // The bytes themselves if they lie in one piece of storage, else an empty span.
  std::span<std::uint8_t> direct(std::uint64_t address, std::size_t bytes);

 private:
  static constexpr std::uint64_t kChunkBytes = 64 << 10;
  using Chunk = std::array<std::uint8_t, kChunkBytes>;

  std::uint8_t* storage(std::uint64_t address);

  std::unordered_map<std::uint64_t, std::unique_ptr<Chunk>> chunks_;
};

}  // namespace hblsim
