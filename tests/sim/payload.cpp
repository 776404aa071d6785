// Payloads and memories share bytes, and nobody may be able to tell.
#include <gmock/gmock.h>

#include <random>

#include "sim/core/packet.h"
#include "sim/memory/sparse_memory.h"

namespace hblsim {
namespace {

// Two memories pass payloads to each other and are written in between, beside two plain arrays.
TEST(SharedPayload, MemoriesHoldWhatPlainCopiesWould) {
  constexpr std::uint32_t kBytes = 12 * kMaxPayloadBytes;
  std::array<SparseMemory, 2> memories;
  std::array plain{std::vector<std::uint8_t>(kBytes), std::vector<std::uint8_t>(kBytes)};
  std::mt19937 random(1);
  const auto below = [&](std::uint32_t limit) {
    return static_cast<std::uint32_t>(random() % limit);
  };
  const auto place = [&] {
    return below(10) * kMaxPayloadBytes + (below(3) == 0 ? below(9000) : 0);
  };
  const auto size = [&] {
    return below(3) == 0 ? kMaxPayloadBytes : 1 + below(below(2) == 0 ? 100 : kMaxPayloadBytes);
  };
  const auto disturb = [&] {
    const std::uint32_t which = below(2);
    const std::uint32_t address = place();
    const std::vector bytes(size(), static_cast<std::uint8_t>(below(3)));
    if (bytes[0] == 0 && below(2) == 0) {
      memories[which].zero(address, bytes.size());
    } else {
      memories[which].write(address, bytes);
    }
    std::ranges::copy(bytes, &plain[which][address]);
  };

  for (int step = 0; step < 1500; ++step) {
    const std::uint32_t source = below(2);
    const std::uint32_t from = place();
    Payload payload;
    const PayloadPart part(payload, 0, size());
    memories[source].read(from, part);
    std::vector expected(&plain[source][from], &plain[source][from + part.bytes]);
    disturb();
    if (below(4) == 0) payload[0] = expected[0] = 9;

    const std::uint32_t to = place();
    memories[1 - source].write(to, part);
    std::ranges::copy(expected, &plain[1 - source][to]);
    payload.fill(7);
    for (const std::size_t which : {0, 1}) {
      std::vector<std::uint8_t> held(kBytes);
      memories[which].read(0, held);
      ASSERT_TRUE(held == plain[which]) << "step " << step;
    }
  }
}

TEST(SharedPayload, ACloneKeepsItsBytesWhenTheOriginalChanges) {
  const PacketPtr packet = make_packet();
  packet->payload_bytes = 2;
  const std::span bytes = packet->payload();
  std::ranges::fill(bytes, 1);
  const PacketPtr copy = clone(*packet);
  bytes[0] = 2;
  EXPECT_THAT(std::vector(copy->payload().begin(), copy->payload().end()),
              testing::ElementsAre(1, 1));
}

}  // namespace
}  // namespace hblsim
