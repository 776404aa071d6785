// Fills and reads buffers that may be in device memory. Only RDMA reaches that, and a QP leads to
// another card, so the ranks each serve the next one through host memory.
// Every rank must make the same calls, with buffers of one size.
#pragma once

#include <functional>

#include "hbl_perf/lib/ranks.h"
#include "hbl_perf/lib/transport.h"

namespace hbl::perf {

class Staging {
 public:
  // Writes the bytes that `rank`'s buffer has, or should have, from `offset` on. Offsets are
  // multiples of 8. A check passes over the bytes that it leaves alone.
  using Content = std::function<void(unsigned rank, std::uint64_t offset, std::span<std::uint8_t>)>;

  // Which ranks' buffers a call is about.
  using Choice = std::function<bool(unsigned rank)>;

  // `to_next` leads to rank + 1, or from the last rank to rank 0.
  Staging(Ranks& ranks, transport::QueuePair& to_next);

  void fill(const transport::Buffer& buffer, const Choice& chosen, const Content& content);
  // Throws, naming the first wrong byte.
  void verify(const transport::Buffer& buffer, const Choice& chosen, const Content& content);

 private:
  unsigned next() const { return (ranks_.self() + 1) % ranks_.count(); }
  unsigned previous() const { return (ranks_.self() + ranks_.count() - 1) % ranks_.count(); }

  Ranks& ranks_;
  transport::QueuePair& to_next_;
  std::unique_ptr<transport::Buffer> window_;  // null if the card has no device memory
};

// Eight well-mixed bytes for each `index` (splitmix64).
constexpr std::uint64_t mix(std::uint64_t seed, std::uint64_t index) {
  std::uint64_t word = seed + (index + 1) * 0x9e37'79b9'7f4a'7c15;
  word = (word ^ word >> 30) * 0xbf58'476d'1ce4'e5b9;
  word = (word ^ word >> 27) * 0x94d0'49bb'1331'11eb;
  return word ^ word >> 31;
}

}  // namespace hbl::perf
