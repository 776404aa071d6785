// Raw WQEs through the whole stack, between two cards of one process. These run inside hblsim.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "hbl_perf/lib/raw/memory.h"
#include "hbl_perf/lib/raw/queues.h"

namespace hbl {
namespace {

using Bytes = std::vector<std::uint8_t>;

constexpr std::uint32_t kPage = 4096;
constexpr std::uint32_t kBufferBytes = 16 * kPage;

struct End {
  End(unsigned index, const PortSize& size) : card(index), port(card, 1, size), qp(port) {}

  Card card;
  Buffer host{card, Memory::kHost, kBufferBytes};
  Port port;
  QueuePair qp;
};

struct Pair {
  explicit Pair(const PortSize& size = {}, const Path& a_path = {}, const Path& b_path = {})
      : a(0, size), b(1, size) {
    a.qp.connect(b.qp.endpoint(), a_path);
    b.qp.connect(a.qp.endpoint(), b_path);
    std::mt19937 random(1);
    for (std::uint8_t& byte : a.host.host()) byte = static_cast<std::uint8_t>(random() % 255 + 1);
  }

  End a;
  End b;
};

Bytes copy_of(const Buffer& buffer) { return {buffer.host().begin(), buffer.host().end()}; }

// The driver hears of a fault by an interrupt, which can come after the completion.
bool faults(const Card& card) {
  return card.wait_for(std::chrono::microseconds(100), [&] { return card.page_faulted(); });
}

std::string error_of(const Card& card) {
  try {
    card.wait_for(std::chrono::seconds(1), [] { return false; });
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "none";
}

TEST(RawWrites, EveryRingWrapsManyTimes) {
  // 1200 doorbells take even Gaudi3's FIFO index, which counts to 2048 in twos, round.
  constexpr std::uint32_t kWrites = 1200;
  Pair pair({.wq_entries = 16, .cq_entries = 32});
  for (std::uint32_t i = 0; i < kWrites; ++i) {
    pair.a.qp.post({.local = pair.a.host.address() + i * 32,
                    .remote = pair.b.host.address() + i * 32,
                    .size = 32,
                    .local_cqe = i % 5 == 4,
                    .remote_cqe = true,
                    .tag = i});
    pair.a.qp.ring();
    pair.b.port.poll();
  }
  pair.a.qp.await_completed(kWrites);
  pair.b.qp.await_received(kWrites);
  EXPECT_EQ(pair.a.qp.completed(), kWrites);
  EXPECT_EQ(pair.b.qp.received(), kWrites);
  EXPECT_EQ(pair.b.qp.last_tag(), kWrites - 1);

  Bytes expected = copy_of(pair.a.host);
  std::fill(expected.begin() + kWrites * 32, expected.end(), 0);
  EXPECT_TRUE(copy_of(pair.b.host) == expected);
}

TEST(RawWrites, ABurstOfDoorbellsLosesNone) {
  constexpr std::uint32_t kWrites = 1000;
  Pair pair({.wq_entries = 1024});
  for (std::uint32_t i = 0; i < kWrites; ++i) {
    pair.a.qp.post({pair.a.host.address(), pair.b.host.address(), 1, true});
    pair.a.qp.ring();
  }
  pair.a.qp.await_completed(kWrites);
  EXPECT_NO_THROW(pair.a.card.check_events());
}

void write_sizes_around_the_mtu(std::uint32_t mtu, Memory from_kind, Memory to_kind) {
  Pair pair({}, {mtu}, {mtu});
  QueuePair& out = pair.a.qp;
  QueuePair& back = pair.b.qp;
  const Buffer from(pair.a.card, from_kind, kBufferBytes);
  const Buffer to(pair.b.card, to_kind, kBufferBytes);
  const Buffer result(pair.a.card, Memory::kHost, kBufferBytes);
  const Bytes data = copy_of(pair.a.host);
  out.write_and_wait({pair.a.host.address(), pair.b.host.address(), kBufferBytes});
  back.write_and_wait({pair.b.host.address(), from.address(), kBufferBytes});

  Bytes expected(kBufferBytes);
  for (const std::uint32_t size :
       {1U, 2U, mtu - 1, mtu, mtu + 1, 2 * mtu - 1, 2 * mtu, 2 * mtu + 1}) {
    for (const auto& [source, target] : {std::pair{0U, 0U},
                                         {kPage - 1, 2 * kPage - 1},
                                         {kPage + 1, kPage - 3},
                                         {77U, 3 * kPage}}) {
      out.write_and_wait({from.address() + source, to.address() + target, size});
      back.write_and_wait({to.address(), result.address(), kBufferBytes});
      std::copy_n(data.begin() + source, size, expected.begin() + target);
      ASSERT_TRUE(copy_of(result) == expected)
          << size << " bytes from offset " << source << " to " << target << ", MTU " << mtu;
    }
  }
  EXPECT_FALSE(faults(pair.a.card) || faults(pair.b.card));
}

TEST(RawWrites, SizesAroundTheMtuCrossPageEdges) {
  for (const std::uint32_t mtu : {1024, 8192}) {
    for (const Memory from : {Memory::kHost, Memory::kDevice}) {
      for (const Memory to : {Memory::kHost, Memory::kDevice}) {
        write_sizes_around_the_mtu(mtu, from, to);
      }
    }
  }
}

TEST(RawWrites, AWrongKeyChangesNothingAndFailsBothEnds) {
  Pair pair({}, {.timeout = 1, .remote_key = 7}, {.local_key = 8});
  const bool gaudi2 = pair.a.card.generation() == abi::Generation::kGaudi2;
  pair.a.qp.post({pair.a.host.address(), pair.b.host.address(), kPage, true});
  pair.a.qp.ring();
  const std::string responder = error_of(pair.b.card);
  const std::string requester = error_of(pair.a.card);
  EXPECT_TRUE(responder.ends_with(gaudi2 ? "syndrome 0x10" : "syndrome 0x217")) << responder;
  EXPECT_TRUE(requester.ends_with(gaudi2 ? "syndrome 0x40" : "syndrome 0x342")) << requester;
  EXPECT_TRUE(copy_of(pair.b.host) == Bytes(kBufferBytes));
}

TEST(RawWrites, AnAddressThatWasNeverMappedChangesNothingAndFaults) {
  Pair pair;
  ASSERT_FALSE(pair.b.card.page_faulted());
  pair.a.qp.write_and_wait({pair.a.host.address(), pair.b.host.address() + (1 << 30), kPage});
  EXPECT_TRUE(faults(pair.b.card));
  EXPECT_FALSE(faults(pair.a.card));
  EXPECT_TRUE(copy_of(pair.b.host) == Bytes(kBufferBytes));
}

TEST(RawWrites, AnAddressThatWasJustUnmappedChangesNothingAndFaults) {
  Pair pair;
  const std::uint64_t remote = pair.b.host.address();
  pair.a.qp.write_and_wait({pair.a.host.address(), remote, kPage});  // the TLB now has the page
  const Bytes before = copy_of(pair.b.host);
  ASSERT_NE(before[0], 0);

  pair.b.host.unmap();
  pair.a.qp.write_and_wait({pair.a.host.address() + kPage, remote, kPage});
  EXPECT_TRUE(faults(pair.b.card));
  EXPECT_TRUE(copy_of(pair.b.host) == before);
}

}  // namespace
}  // namespace hbl
