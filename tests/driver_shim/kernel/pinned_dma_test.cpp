// Batched DMA against the plainest model of memory: an array that each access changes at once.
#include "driver_shim/kernel/base/pinned_dma.h"

#include <gmock/gmock.h>

#include <random>

namespace hblsim::test {
namespace {

using Bytes = std::vector<std::uint8_t>;

constexpr std::uint64_t kPacketBytes = 8192;
constexpr std::uint64_t kMemoryBytes = 64 * kPacketBytes;

// Addresses are offsets into `memory`.
class CountingProcess : public kernel::Process {
 public:
  explicit CountingProcess(Bytes& memory) : memory_(memory) {}

  std::string name() const override { return "counter"; }
  bool read(std::uint64_t address, std::span<std::uint8_t> into) override {
    ++calls;
    std::copy_n(&memory_[address], into.size(), into.begin());
    return reachable(address, into.size()) == into.size();
  }
  // As the system call does, it stops at a hole.
  bool write(std::uint64_t address, std::span<const std::uint8_t> from) override {
    ++calls;
    std::ranges::copy(from.first(reachable(address, from.size())), &memory_[address]);
    return reachable(address, from.size()) == from.size();
  }
  bool writable(std::uint64_t, std::uint64_t) override { return true; }
  bool is_private(std::uint64_t, std::uint64_t) override { return !shares; }
  std::shared_ptr<kernel::File> file(int) override { return nullptr; }
  int install(std::shared_ptr<kernel::File>) override { return -1; }

  unsigned calls = 0;
  bool shares = false;
  AddressRange hole{kMemoryBytes, 0};

 private:
  std::size_t reachable(std::uint64_t address, std::size_t bytes) const {
    if (address >= hole.end()) return bytes;
    return address >= hole.base ? 0 : std::min(bytes, hole.base - address);
  }

  Bytes& memory_;
};

// It records the accesses that failed.
struct Pin : kernel::PinnedPages {
  Pin(std::shared_ptr<kernel::Process> process, std::vector<std::uint64_t>& list) : failed(&list) {
    owner = std::move(process);
    pages = {0, kMemoryBytes};
  }
  void retry_read(std::uint64_t address, std::span<std::uint8_t> into) override {
    std::ranges::fill(into, 0);
    failed->push_back(address);
  }
  bool retry_write(std::uint64_t address, std::span<const std::uint8_t>) override {
    failed->push_back(address);
    return false;
  }

  std::vector<std::uint64_t>* failed;
};

struct PinnedDmaTest : testing::Test {
  Pin pin(const std::shared_ptr<CountingProcess>& owner) { return {owner, gone}; }

  // Streams that start anywhere, overlap and cross, through any of `pins`.
  void expect_plain_memory(std::vector<Pin> pins) {
    std::mt19937 random(1);
    Bytes expected = memory;
    std::array<std::uint64_t, 2> next{};
    for (int batch = 0; batch < 100; ++batch) {
      dma.begin_batch(kNever);
      Pin* through = pins.data();
      for (int access = 0; access < 60; ++access) {
        const bool write = random() % 2 == 0;
        Bytes data(random() % 8 == 0 ? 16 : 2048, static_cast<std::uint8_t>(random()));
        std::uint64_t& address = next[write ? 1 : 0];
        if (random() % 10 == 0 || address + data.size() > kMemoryBytes) address = random() % 40'000;
        if (random() % 10 == 0) through = &pins[random() % pins.size()];
        const auto place = std::span(expected).subspan(address, data.size());
        if (write) {
          dma.write(*through, address, data);
          std::ranges::copy(data, place.begin());
        } else {
          dma.read(*through, address, data);
          ASSERT_TRUE(std::ranges::equal(data, place)) << batch << ' ' << access;
        }
        address += data.size();
      }
      dma.end_batch();
      ASSERT_TRUE(memory == expected) << batch;
      // The program's turn.
      std::fill_n(&memory[next[0] / 2], next[0] / 2 + 4096, static_cast<std::uint8_t>(batch));
      expected = memory;
    }
  }

  Bytes memory = Bytes(2 * kMemoryBytes, 1);
  std::shared_ptr<CountingProcess> process = std::make_shared<CountingProcess>(memory);
  std::vector<std::uint64_t> gone;
  kernel::PinnedDma dma;
};

TEST_F(PinnedDmaTest, PagesPinnedTwiceActAsPlainMemory) {
  expect_plain_memory({pin(process), pin(process)});
}

TEST_F(PinnedDmaTest, PagesThatProcessesShareActAsPlainMemory) {
  const auto other = std::make_shared<CountingProcess>(memory);
  process->shares = other->shares = true;
  expect_plain_memory({pin(process), pin(other)});
}

TEST_F(PinnedDmaTest, AStreamTakesFarFewerCallsThanPackets) {
  Pin pages = pin(process);
  Bytes packet(kPacketBytes);
  for (const bool write : {false, true}) {
    process->calls = 0;
    dma.begin_batch(kNever);
    for (std::uint64_t at = 0; at < kMemoryBytes; at += kPacketBytes) {
      write ? void(dma.write(pages, at, packet)) : dma.read(pages, at, packet);
    }
    dma.end_batch();
    EXPECT_LE(process->calls, kMemoryBytes / kPacketBytes / 8);
  }
}

TEST_F(PinnedDmaTest, AHoleLosesOnlyItsOwnPacketAndIsNamed) {
  process->hole = {5 * kPacketBytes, kPacketBytes};
  Pin pages = pin(process);
  Bytes packet(kPacketBytes, 7);
  dma.begin_batch(kNever);
  for (std::uint64_t n = 0; n < 8; ++n) dma.write(pages, n * kPacketBytes, packet);
  for (std::uint64_t n = 0; n < 8; ++n) {
    dma.read(pages, n * kPacketBytes, packet);
    EXPECT_THAT(packet, testing::Each(n == 5 ? 0 : 7)) << n;
  }
  dma.end_batch();
  EXPECT_THAT(gone, testing::ElementsAre(process->hole.base, process->hole.base));
}

TEST_F(PinnedDmaTest, ABufferThatIsGoneIsNamedAtOnce) {
  process->hole = {0, kMemoryBytes};
  Pin pages = pin(process);
  dma.begin_batch(kNever);
  for (std::uint64_t n = 0; n < 3; ++n) {
    EXPECT_FALSE(dma.write(pages, n * kPacketBytes, Bytes(kPacketBytes)));
    EXPECT_EQ(gone.size(), n + 1);
  }
}

}  // namespace
}  // namespace hblsim::test
