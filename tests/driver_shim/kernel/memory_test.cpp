// The compute node: INFO, MEMORY and device addresses.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include "sim/core/timed_event.h"
#include "tests/driver_shim/kernel/rig.h"

namespace hblsim::test {
namespace {

using testing::HasSubstr;

constexpr u64 kMiB = 1 << 20;
constexpr u64 kFirstHost = 0xFFF0'0001'0020'0000;
constexpr u64 kFirstDevice = 0x1001'0018'0000'0000;

// One page past a 2 MiB boundary, with 8 MiB behind it.
std::uint8_t* host_pages() {
  void* pages =
      mmap(nullptr, 12 * kMiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return reinterpret_cast<std::uint8_t*>((reinterpret_cast<u64>(pages) | (2 * kMiB - 1)) + 4097);
}

struct Compute : Client {
  explicit Compute(Rig& rig) : Client(*rig.process, 0) { EXPECT_EQ(open_nodes(), 0); }

  Reply allocate(u64 bytes, u64 page_bytes = 0) {
    return memory(0, {{0, 8, bytes}, {8, 8, page_bytes}});
  }
  Reply map_device(u64 handle, u64 hint = 0) { return memory(2, {{0, 8, hint}, {8, 8, handle}}); }
  int free(u64 handle) { return memory(1, {{0, 8, handle}}).error; }
  int unmap(u64 address) { return memory(3, {{0, 8, address}}).error; }
};

TEST(Accel, PlacesHostMappings) {
  Rig rig;
  Compute card(rig);
  std::uint8_t* const pages = host_pages();
  EXPECT_EQ(card.map_host(pages + 0x123, 4096).handle, kFirstHost + 0x123);
  EXPECT_EQ(card.map_host(pages, 1).handle, kFirstHost + 0x2000);
  EXPECT_EQ(card.map_host(pages - 4096, 1).handle, kFirstHost + 2 * kMiB);
  EXPECT_EQ(card.unmap(kFirstHost), EINVAL);
  EXPECT_EQ(card.unmap(kFirstHost + 0x123), 0);
  // The smallest hole that fits; then the holes merge.
  EXPECT_EQ(card.map_host(pages, 0x3000).handle, kFirstHost + 0x3000);
  EXPECT_EQ(card.map_host(pages, 1).handle, kFirstHost);
  EXPECT_EQ(card.unmap(kFirstHost + 0x2000), 0);
  EXPECT_EQ(card.map_host(pages, 0x2000).handle, kFirstHost + 0x1000);

  constexpr u64 kHint = 0xFFF0'7800'0000'0000;  // in the reserved range
  constexpr u64 kForce = 8;
  EXPECT_EQ(card.map_host(pages + 5, 1, kHint).handle, kHint + 5);
  EXPECT_EQ(card.map_host(pages, 1, kHint).handle, kFirstHost + 0x6000);
  EXPECT_EQ(card.map_host(pages, 1, kHint + 0x1001).handle, kFirstHost + 0x7000);
  EXPECT_EQ(card.map_host(pages, 1, kHint + 0x1000, kForce).handle, kHint + 0x1000);
  // Taken, zero, misaligned, and an exact fit to a block's end.
  for (const u64 hint : {kHint, u64{0}, kHint + 0x2001, kHint - 0x1000}) {
    EXPECT_EQ(card.map_host(pages, 1, hint, kForce).error, ENOMEM) << hint;
  }
  EXPECT_EQ(card.map_host(pages + 1, 1, kHint + 0x2000, kForce).error, EINVAL);

  EXPECT_EQ(card.map_host(pages, 0).error, EINVAL);
  EXPECT_EQ(card.map_host(pages, ~u64{0}).error, EINVAL);
  EXPECT_EQ(card.map_host(nullptr, 1).error, EFAULT);
  EXPECT_EQ(card.map_host("read-only", 1).error, EFAULT);
  EXPECT_EQ(card.map_host(pages, 1, 0, 0x20).error, EOPNOTSUPP);
  EXPECT_EQ(card.memory(7, {}).error, EINVAL);
}

TEST(Accel, WorkQueuesShiftLaterAddresses) {
  Rig rig;
  Compute card(rig);
  card.get_context();
  card.set_port(1, {{0, 4, 2}, {4, 4, 128}});
  EXPECT_EQ(card.map_host(host_pages(), 1).handle, kFirstHost + 0x6000);
}

TEST(Accel, AllocatesGaudi2HbmInWholePages) {
  Rig rig;
  Compute card(rig);
  EXPECT_EQ(card.allocate(0).error, EINVAL);
  EXPECT_EQ(card.allocate(~u64{0}).error, ENOMEM);
  for (u64 handle = 1; handle <= 127; ++handle) EXPECT_EQ(card.allocate(1, 3).handle, handle);
  EXPECT_EQ(card.allocate(1).error, ENOMEM);
  EXPECT_EQ(card.info(2, 16).core.bytes, Blob(16, {{8, 8, 0x17'D000'0000}}).bytes);

  EXPECT_EQ(card.map_device(5).handle, kFirstDevice);
  EXPECT_EQ(card.map_device(0xAB'0000'0005).handle, kFirstDevice + 768 * kMiB);
  EXPECT_EQ(card.map_device(6, kFirstDevice + 7680 * kMiB).handle, kFirstDevice + 7680 * kMiB);
  EXPECT_EQ(card.map_device(6, kFirstDevice + 4096 * kMiB).handle, kFirstDevice + 1536 * kMiB);
  EXPECT_EQ(card.map_device(128).error, EINVAL);
  EXPECT_EQ(card.free(5), EINVAL);
  EXPECT_EQ(card.free(128), EINVAL);
  EXPECT_EQ(card.free(3), 0);
  EXPECT_EQ(card.free(9), 0);
  EXPECT_EQ(card.memory(0, {{0, 8, 1024 * kMiB}, {28, 4, 1}}).error, ENOMEM);
  EXPECT_EQ(card.allocate(1024 * kMiB).handle, 3);

  // A dma-buf holds its mapping, and the whole context.
  const Reply refused = card.memory(5, {{0, 8, kFirstDevice}, {8, 8, 100}});
  EXPECT_EQ(refused.error, EINVAL);
  EXPECT_EQ(static_cast<int>(refused.handle), -9);
  const auto fd = static_cast<int>(card.memory(5, {{0, 8, kFirstDevice}, {8, 8, 4096}}).handle);
  EXPECT_EQ(card.unmap(kFirstDevice), EINVAL);
  card.close();
  EXPECT_EQ(card.open_nodes(), EBUSY);
  rig.process->close(fd);
  EXPECT_EQ(card.open_nodes(), 0);
  EXPECT_EQ(card.info(2, 16).core.bytes, Blob(16, {{0, 8, 0x17'D000'0000}}).bytes);
}

TEST(Accel, HasGaudi3RangesAndPages) {
  Rig rig(kGaudi3);
  Compute card(rig);
  EXPECT_EQ(card.map_host(host_pages(), 1).handle, 0xFF70'0001'0000'0000);
  EXPECT_EQ(card.map_device(card.allocate(1).handle).handle, 0x0201'0020'0000'0000);
  EXPECT_EQ(card.map_device(card.allocate(1).handle).handle, 0x0201'0020'0200'0000);
  EXPECT_EQ(card.map_device(card.allocate(1, 1024 * kMiB).handle).handle, 0x0201'0020'4000'0000);
  EXPECT_EQ(card.allocate(1, 128 * kMiB).error, EINVAL);
  EXPECT_EQ(card.allocate(1, 96 * kMiB).error, EINVAL);
  EXPECT_EQ(card.info(26, 8).core.at(0, 8), 0xF600'0000);
  EXPECT_EQ(card.info(0, 304).core.at(32, 4), 0x1060);

  // Page tables run out before addresses do, and what was half mapped is undone.
  const u64 large = card.allocate(u64{100} << 30).handle;
  u64 last = 0;
  Reply mapped;
  while ((mapped = card.map_device(large)).error == 0) last = mapped.handle;
  EXPECT_EQ(mapped.error, ENOMEM);
  EXPECT_EQ(card.unmap(last), 0);
  EXPECT_EQ(card.map_device(large).handle, last);
}

TEST(Accel, KeepsWithinItsMemoryLimits) {
  kernel::Params params;
  params.memory_limit_bytes = 16 * kMiB;
  params.pin_limit_bytes = 4 * kMiB;
  Rig rig(kGaudi2, params);
  Compute card(rig);
  std::uint8_t* const pages = host_pages();
  EXPECT_EQ(card.map_host(pages, 5 * kMiB).error, ENOMEM);
  EXPECT_EQ(card.get_context({{12, 1, 0}}).error, ENOMEM);
  // Each needs tables of its own, which must go when it does.
  for (u64 i = 1; i <= 4000; ++i) {
    ASSERT_EQ(card.unmap(card.map_host(pages, 8192, kFirstHost + (i << 32)).handle), 0);
  }
  EXPECT_EQ(card.get_context({{0, 8, 0b110}, {12, 1, 0}}).error, 0);
}

TEST(Accel, AnswersInfoInBothNumberingsAndAnySize) {
  Rig rig;
  Compute card(rig);
  for (const std::uint32_t request : {0xC018'6440, 0xC018'4801}) {
    const Blob ip = card.info(0, 304, 0, request).core;
    for (const Field& field : Fields{{0, 8, 0x1000'FFFF'FD00'0000},
                                     {8, 8, kFirstDevice},
                                     {16, 8, 0x17'D000'0000},
                                     {24, 4, 0x300'0000},
                                     {28, 4, 1322},
                                     {32, 4, 0x1020},
                                     {40, 4, 0x3FF},
                                     {44, 2, 257},
                                     {46, 2, 5},
                                     {68, 1, 0xFF},
                                     {69, 1, 1},
                                     {200, 6, 0x35'3232'4C48},
                                     {216, 8, 0x1FF'FFFF},
                                     {224, 8, 0x3000'0000},
                                     {248, 8, 0x3000'0000},
                                     {256, 8, 0xFF'FFFF},
                                     {264, 8, 0xC0'0100},
                                     {272, 4, 0xF},
                                     {277, 1, 1},
                                     {296, 8, 0x3000'0000}}) {
      EXPECT_EQ(ip.at(field.offset, field.bytes), field.value) << "offset " << field.offset;
    }
  }
  EXPECT_EQ(card.memory(0, {{0, 8, 1}}, 0xC028'4805).handle, 1);
  EXPECT_EQ(card.info(0, 40, 0, 0xC010'6440).core.at(32, 4), 0x1020);
  EXPECT_EQ(card.info(3, 40).core.at(0, 4), 1);
  EXPECT_EQ(card.info(19, 8, 8).core.at(0, 8), 0x02'01'01);
  EXPECT_EQ(card.info(19, 8, 24).error, EINVAL);
  EXPECT_EQ(card.info(14, 16, 4).error, EINVAL);
  EXPECT_EQ(card.info(5, 8).error, EINVAL);
  EXPECT_EQ(card.info(0, 0).error, EINVAL);
  EXPECT_EQ(card.info(30, 4).error, EINVAL);
  EXPECT_EQ(card.info(29, 0).error, EINVAL);
  EXPECT_EQ(card.info(28, 0, 1).error, 0);
  EXPECT_EQ(card.info(28, 0, 1).error, EINVAL);
  EXPECT_EQ(card.info(0, 8, 0, 0xC018'6447).error, EINVAL);
  EXPECT_EQ(card.info(0, 8, 0, 0xC018'5540).error, ENOTTY);
  EXPECT_EQ(card.info(0, 8, 0, 5).error, ENOTTY);
  EXPECT_EQ(card.info(0, 8, 0, 0xC018'6442).error, EOPNOTSUPP);
  EXPECT_THAT(rig.take_log(), HasSubstr("does not serve CS"));

  const Blob names(256 * 32);
  const Blob values(256 * 8);
  const Blob list(24, {{0, 8, names.address()}, {8, 8, values.address()}});
  const Blob request(24, {{0, 8, list.address()}, {8, 4, 24}, {12, 4, 20}});
  EXPECT_EQ(rig.process->ioctl(card.accel_fd, 0xC018'6440, request.address()), 0);
  EXPECT_EQ(list.at(16, 4), 88);
  EXPECT_STREQ(reinterpret_cast<const char*>(&names.bytes[9 * 32]), "rx_Octets");
  EXPECT_STREQ(reinterpret_cast<const char*>(&names.bytes[56 * 32]), "tx_Octets");

  Client control(*rig.process, 0);
  EXPECT_EQ(control.open_nodes(), EBUSY);
  EXPECT_EQ(rig.process->open("/dev/accel/accel_controlD0", control.accel_fd), 0);
  EXPECT_EQ(control.info(4, 8).error, 0);
  EXPECT_EQ(control.info(30, 8).error, EOPNOTSUPP);
  EXPECT_EQ(control.memory(0, {{0, 8, 1}}).error, ENOTTY);
}

TEST(Accel, OffersRegisterBlocksByTheirIds) {
  Rig rig;
  Compute card(rig);
  const auto block = [&](u64 address) { return card.memory(4, {{0, 8, address}}); };
  const auto expect_block = [&](u64 address, u64 id, u64 bytes) {
    EXPECT_EQ(block(address).handle, 0x2000'0000'0000'0000 + (id << 12));
    EXPECT_EQ(block(address).core.at(8, 4), bytes);
  };
  expect_block(0x1000'007F'FD40'0000, 77, 0x1000);
  expect_block(0x1000'007F'FD4A'2000, 77 + 15 * 3 + 2, 0x1000);
  expect_block(0x1000'007F'FC30'0000, 447, 0x1'4000);
  expect_block(0x1000'007F'FC71'E000, 452, 0x1000);
  EXPECT_EQ(block(0x1000'007F'FC10'0000).error, EINVAL);
  EXPECT_EQ(block(0x1000'007F'FC30'0004).error, EINVAL);
  std::uint8_t* address = nullptr;
  EXPECT_EQ(rig.process->mmap(card.accel_fd, 0x2000'0000'001B'F000, 4096, address), EINVAL);

  EXPECT_EQ(card.memory(6, {{36, 4, (1 << 20) + 1}}).error, EINVAL);
  EXPECT_EQ(rig.process->mmap(card.accel_fd, card.memory(6, {{36, 4, 1024}}).handle, 8192, address),
            0);
}

}  // namespace
}  // namespace hblsim::test
