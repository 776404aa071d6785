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
  using Array = std::array<std::uint8_t, kMaxPayloadBytes>;
  using value_type = std::uint8_t;

  // A new one has no particular bytes yet.
  bool blank() const { return block_ == nullptr; }
  static Payload zeros() { return Payload(&zeros_); }
  bool is_zeros() const { return blank() || block_.get() == &zeros_; }

  // For a run that moves no payload: memories neither give bytes to these nor take any from them.
  static Payload hollow() { return Payload(hollow_.data()); }
  static std::span<std::uint8_t> hollow(std::size_t bytes) { return {hollow_[0].data(), bytes}; }
  static bool is_hollow(std::span<const std::uint8_t> bytes) {
    return reinterpret_cast<std::uintptr_t>(bytes.data()) -
               reinterpret_cast<std::uintptr_t>(&hollow_) <
           sizeof hollow_;
  }

  Payload() = default;

  const Array& array() const { return blank() ? zeros_ : *block_; }
  Array& array() {
    if (block_.use_count() != 1) unshare();
    return *block_;
  }

  // Programs for 0.1 use a packet's buffer as the std::array that it was.
  // NOLINTBEGIN(*-explicit-constructor)
  Payload(const Array& bytes) : block_(std::make_shared<Array>(bytes)) {}
  operator const Array&() const { return array(); }
  operator Array&() { return array(); }
  operator std::span<const std::uint8_t, kMaxPayloadBytes>() const { return array(); }
  operator std::span<std::uint8_t, kMaxPayloadBytes>() { return array(); }
  // NOLINTEND(*-explicit-constructor)
  const Array* operator&() const { return &array(); }
  Array* operator&() { return &array(); }
  bool operator==(const Payload& other) const { return array() == other.array(); }
  static constexpr std::size_t size() { return kMaxPayloadBytes; }
  const std::uint8_t* data() const { return array().data(); }
  std::uint8_t* data() { return array().data(); }
  const std::uint8_t* cbegin() const { return begin(); }
  const std::uint8_t* cend() const { return end(); }
  const std::uint8_t* begin() const { return data(); }
  const std::uint8_t* end() const { return data() + size(); }
  std::uint8_t* begin() { return data(); }
  std::uint8_t* end() { return data() + size(); }
  const std::uint8_t& operator[](std::size_t i) const { return data()[i]; }
  std::uint8_t& operator[](std::size_t i) { return data()[i]; }
  const std::uint8_t& at(std::size_t i) const { return array().at(i); }
  std::uint8_t& at(std::size_t i) { return array().at(i); }
  const std::uint8_t& front() const { return array().front(); }
  std::uint8_t& front() { return array().front(); }
  const std::uint8_t& back() const { return array().back(); }
  std::uint8_t& back() { return array().back(); }
  void fill(std::uint8_t value) { array().fill(value); }

 private:
  // Without owning it.
  explicit Payload(Array* block) : block_(std::shared_ptr<void>(), block) {}
  void unshare();

  static Array zeros_;
  static std::array<Array, 2> hollow_;  // what is to be down-converted has twice the size

  std::shared_ptr<Array> block_;
};

// Some of the bytes of a payload.
struct PayloadPart {
  PayloadPart() = default;
  PayloadPart(Payload& whole, std::uint32_t from, std::uint32_t count)
      : payload(std::addressof(whole)), offset(from), bytes(count) {}

  PayloadPart subpart(std::uint32_t from, std::uint32_t count) const {
    return {*payload, offset + from, count};
  }
  std::span<std::uint8_t> to_write() const { return {payload->data() + offset, bytes}; }
  std::span<const std::uint8_t> to_read() const {
    return {static_cast<const Payload*>(payload)->data() + offset, bytes};
  }

  Payload* payload = nullptr;
  std::uint32_t offset = 0;
  std::uint32_t bytes = 0;
};

}  // namespace hblsim
