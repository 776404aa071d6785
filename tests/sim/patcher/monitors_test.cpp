// Offsets and bits are spelt out here as the vendor's register headers give them.
#include <gmock/gmock.h>

#include "formats/sync_manager.h"
#include "tests/sim/patcher/support.h"

namespace hblsim::test {
namespace {

namespace regs = formats::regs;
using testing::HasSubstr;

enum Kind : std::uint8_t { kAddressLow, kAddressHigh, kData, kArm, kConfig, kStatus };
constexpr std::uint32_t kAdd = 1U << 31;

// The first group of card 0's manager 1.
struct Manager : Rig {
  using Rig::Rig;

  bool gaudi2() const { return params.chip->chip == Chip::kGaudi2; }
  std::uint32_t object(unsigned id) const {
    return bench::sync_object_address(params.chip->chip, id);
  }
  std::uint32_t place(Kind kind, unsigned monitor) const {
    return object(0) + 0x8000 + kind * (gaudi2() ? 0x2000 : 0x1000) + 4 * monitor;
  }
  void write(std::uint32_t offset, std::uint32_t word) {
    a.host().write_registers(regs::kSyncWindow + offset, formats::bytes_of(word));
    simulate();
  }
  std::uint32_t status(unsigned monitor) {
    return a.host().read<std::uint32_t>(regs::kSyncWindow + place(kStatus, monitor));
  }
  void set_payload(unsigned monitor, std::uint64_t offset, std::uint32_t word) {
    const std::uint64_t address = params.chip->register_base + offset;
    write(place(kAddressLow, monitor), static_cast<std::uint32_t>(address));
    write(place(kAddressHigh, monitor), static_cast<std::uint32_t>(address >> 32));
    write(place(kData, monitor), word);
  }
  void configure(unsigned monitor, unsigned id, unsigned writes = 1) {
    write(place(kConfig, monitor), id >> 11 << 16 | (writes - 1) << (gaudi2() ? 5 : 24));
  }
  static std::uint32_t arm_word(unsigned id, std::uint32_t value, bool equal = false) {
    return (id / 8 & 0xFF) | (~(1U << id % 8) & 0xFF) << 8 | (equal ? 1U << 16 : 0) | value << 17;
  }
};

HBLSIM_SUITE(SyncMonitors, chips_under_test());

TEST_P(SyncMonitors, one_fires_once_when_its_object_reaches_the_value) {
  Manager rig(GetParam());
  constexpr unsigned kWatched = 8189;
  const unsigned monitor = gaudi2() ? 2047 : 1023;
  rig.set_payload(monitor, rig.object(1), kAdd | 10);
  rig.configure(monitor, kWatched);
  rig.write(rig.place(kArm, monitor), Manager::arm_word(kWatched, 3));
  rig.write(rig.object(kWatched - 1), 9);
  rig.write(rig.object(kWatched), 2);
  EXPECT_EQ(rig.a.sync_object(1), 0U);
  EXPECT_EQ(rig.status(monitor), 1U | 1U << (1 + kWatched % 8));
  for (int i = 0; i < 2; ++i) {
    rig.write(rig.object(kWatched), kAdd | 2);
    EXPECT_EQ(rig.a.sync_object(1), 10U);
  }
  EXPECT_EQ(rig.status(monitor), 0U);

  // Armed late, it fires at once.
  rig.write(rig.place(kArm, monitor), Manager::arm_word(kWatched, 3));
  EXPECT_EQ(rig.a.sync_object(1), 20U);
  EXPECT_EQ(rig.logged, "");
}

TEST_P(SyncMonitors, equality_is_awaited_for_each_watched_object) {
  Manager rig(GetParam());
  rig.set_payload(0, rig.object(1), 7);
  rig.write(rig.place(kArm, 0), Manager::arm_word(16, 3, true) & Manager::arm_word(23, 3, true));
  for (const auto& [id, value] : {std::pair{16, 4}, {23, 3}, {23, 4}, {16, 2}}) {
    rig.write(rig.object(id), value);
    EXPECT_EQ(rig.a.sync_object(1), 0U);
  }
  rig.write(rig.object(16), 3);
  EXPECT_EQ(rig.a.sync_object(1), 7U);
}

TEST_P(SyncMonitors, clearing_the_status_disarms) {
  Manager rig(GetParam());
  rig.set_payload(0, rig.object(1), 7);
  rig.write(rig.place(kArm, 0), Manager::arm_word(16, 1));
  rig.write(rig.place(kStatus, 0), 0x200);
  rig.write(rig.object(16), 1);
  EXPECT_EQ(rig.a.sync_object(1), 0U);
}

TEST_P(SyncMonitors, the_driver_can_clear_them_and_their_objects) {
  Manager rig(GetParam());
  rig.set_payload(0, rig.object(1), 7);
  rig.write(rig.object(16), 1);
  rig.write(rig.place(kArm, 0), Manager::arm_word(16, 2));
  rig.a.host().write_registers(regs::kClearSyncManagers.at(), formats::bytes_of(std::uint64_t{1}));
  EXPECT_EQ(rig.a.sync_object(16), 0U);
  rig.write(rig.object(16), 2);
  EXPECT_EQ(rig.a.sync_object(1), 0U);
  EXPECT_EQ(rig.logged, "");
}

// As Linux's driver does it: signal, take one from the object, and arm again.
TEST_P(SyncMonitors, further_payloads_can_arm_their_monitor_again) {
  Manager rig(GetParam(), {.settings = {"sync_manager.latency_ns=1000"}});
  rig.set_payload(4, rig.object(1), kAdd | 1);
  rig.set_payload(5, rig.object(16), kAdd | 0xFFFF);
  rig.set_payload(6, rig.place(kArm, 4), Manager::arm_word(16, 1));
  rig.configure(4, 16, 3);
  rig.write(rig.place(kArm, 4), Manager::arm_word(16, 1));
  rig.a.host().write_registers(regs::kSyncWindow + rig.object(16), formats::bytes_of(5U));
  simulate(rig.params.pcie.latency + 3500ns);
  EXPECT_EQ(rig.a.sync_object(1), 3U);
  simulate();
  EXPECT_EQ(rig.a.sync_object(1), 5U);
  EXPECT_EQ(rig.a.sync_object(16), 0U);
  EXPECT_EQ(rig.status(4) & 1, 1U);
}

TEST_P(SyncMonitors, an_arrival_rings_the_doorbell_that_forwards_it) {
  Manager rig(GetParam());
  const Connection in = rig.connect({}, 0);
  const Connection out = rig.connect({}, 3);
  const Buffer source(rig.b, Memory::kDevice, 20000, 1);
  const Buffer relay(rig.a, Memory::kDevice, 20000, 2);
  const Buffer target(rig.b, Memory::kDevice, 20000, 3);
  out.a.write_next(
      out.a.encode_next({.local = relay.address, .remote = target.address, .size = 20000}));
  // Macro 1's odd port.
  constexpr std::uint64_t kDoorbell = 0x540'0000 + 0x8'0000 + 0x2'0000;
  rig.set_payload(0, kDoorbell, 1);
  rig.set_payload(1, kDoorbell + 4, out.a.qpn);
  rig.configure(0, 9, 2);
  rig.write(rig.place(kArm, 0), Manager::arm_word(9, 1));
  EXPECT_EQ(rig.total(&Counters::wqes), 0U);

  run(in.b, {.local = source.address, .remote = relay.address, .size = 20000, .remote_sync = 9});
  EXPECT_TRUE(target.now() == source.data);
  EXPECT_EQ(out.a.requester_cqes.size(), 1U);
}

TEST(SyncMonitorsOfGaudi3, a_completion_gives_the_patcher_its_next_descriptor) {
  Manager rig(Chip::kGaudi3);
  Qp& near = add_collective(rig.a, 1);
  Qp& far = add_collective(rig.b, 1);
  bench::connect(near, far);
  bench::DescriptorFifo by_host(rig.a.port(1));
  const bench::DescriptorFifo by_monitor(rig.a.port(1));
  const Buffer source(rig.a, Memory::kDevice, 2000, 1);
  const Buffer target(rig.b, Memory::kDevice, 2000, 2);
  const auto half = [&](std::uint64_t offset) {
    return formats::abi::encode(
        {.qp = kId,
         .ports = 0b10,
         .base = source.address + offset,
         .port_size = 1000,
         .signal = formats::abi::increment_signal(1, 9),
         .remote = formats::abi::Descriptor::Remote{target.address + offset}});
  };
  for (unsigned i = 0; i < 12; ++i) {
    rig.set_payload(i, formats::sync_manager::fifo_register(1, by_monitor.number),
                    formats::get<std::uint32_t>(half(1000), {32 * i, 32}));
  }
  rig.configure(0, 9, 12);
  rig.write(rig.place(kArm, 0), Manager::arm_word(9, 1));
  by_host.push(half(0));
  simulate();
  EXPECT_TRUE(target.now() == source.data);
  EXPECT_EQ(rig.a.sync_object(9), 2U);
}

TEST_P(SyncMonitors, what_is_not_modelled_is_named) {
  Manager rig(GetParam());
  rig.set_payload(0, rig.object(1), 7);
  rig.write(rig.place(kConfig, 0), 1U << 4);
  rig.write(rig.place(kArm, 0), Manager::arm_word(16, 0));
  EXPECT_THAT(
      rig.logged,
      HasSubstr("hbl_0 sync manager 1 group 0 monitor 0 is not armed: hblsim has no cq_en"));
  const std::uint64_t warnings = rig.log.warnings();
  const unsigned last = gaudi2() ? 2047 : 1023;
  for (const std::uint32_t config : {1U, 4U << 16, gaudi2() ? 1U << 5 : 1U << 24}) {
    rig.write(rig.place(kConfig, last), config);
    rig.write(rig.place(kArm, last), Manager::arm_word(16, 1));
    EXPECT_EQ(rig.status(last), 0U);
  }
  EXPECT_EQ(rig.log.warnings(), warnings + 3);
  EXPECT_EQ(rig.a.sync_object(1), 0U);

  rig.write(rig.place(kAddressLow, 2), 0x1000);
  rig.write(rig.place(kArm, 2), Manager::arm_word(16, 0));
  EXPECT_THAT(rig.logged, HasSubstr("monitor 2: address 0x1000 is in no sync manager"));
}

}  // namespace
}  // namespace hblsim::test
