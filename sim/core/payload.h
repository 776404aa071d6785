// Up to a packet's worth of bytes, which packets and memories pass on without copying them.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

namespace hblsim {

inline constexpr std::uint32_t kMaxPayloadBytes = 8192;

// An array whose copies share its bytes until one is changed. So take a pointer for writing only
// after the last copy is made, and use a const one for reading.
class Payload {
 public:
  using value_type = std::uint8_t;

  // A new one has no particular bytes yet.
  bool blank() const { return block_ == nullptr; }
  static Payload zeros() { return Payload(zeros_); }
  bool is_zeros() const { return blank() || block_.get() == &zeros_; }

  // For a run that moves no payload: memories neither give bytes to these nor take any from them.
  static Payload hollow() { return Payload(hollow_[0]); }
  static std::span<std::uint8_t> hollow(std::size_t bytes) { return {hollow_[0].bytes.data(), bytes}; }
  static bool is_hollow(std::span<const std::uint8_t> bytes) {
    return reinterpret_cast<std::uintptr_t>(bytes.data()) -
               reinterpret_cast<std::uintptr_t>(&hollow_) <
           sizeof hollow_;
  }

  Payload() = default;

  const std::uint8_t* data() const { return (blank() ? zeros_ : *block_).bytes.data(); }
  std::uint8_t* data() {
    if (block_.use_count() != 1) unshare();
    return block_->bytes.data();
  }
  static constexpr std::size_t size() { return kMaxPayloadBytes; }

  const std::uint8_t* begin() const { return data(); }
  const std::uint8_t* end() const { return data() + size(); }
  std::uint8_t* begin() { return data(); }
  std::uint8_t* end() { return data() + size(); }
  const std::uint8_t& operator[](std::size_t i) const { return data()[i]; }
  std::uint8_t& operator[](std::size_t i) { return data()[i]; }
  void fill(std::uint8_t value);

  bool shares_with(const Payload& other) const { return block_ == other.block_; }

 private:
  struct Block {
    std::array<std::uint8_t, kMaxPayloadBytes> bytes;
  };

  // Without owning it.
  explicit Payload(Block& block) : block_(std::shared_ptr<void>(), &block) {}
  void unshare();

  static Block zeros_;
  static std::array<Block, 2> hollow_;  // what is to be down-converted has twice the size

  std::shared_ptr<Block> block_;
};

// Some of the bytes of a payload.
struct PayloadPart {
  PayloadPart subpart(std::uint32_t from, std::uint32_t count) const {
    return {payload, offset + from, count};
  }
  std::span<std::uint8_t> to_write() const { return {payload->data() + offset, bytes}; }
  std::span<const std::uint8_t> to_read() const {
    return {static_cast<const Payload*>(payload)->data() + offset, bytes};
  }

  Payload* payload;
  std::uint32_t offset;
  std::uint32_t bytes;
};

}  // namespace hblsim
