// Each kind of fault that fuzzing has shown, spelt out: an input means something else once its
// target changes.
#include <gtest/gtest.h>

#include <functional>

#include "driver_shim/host/slot_repair.h"
#include "sim/core/time.h"
#include "tests/fuzz/guest.h"
#include "tests/fuzz/world.h"

namespace hblsim::fuzz {
namespace {

using channel::Op;
using channel::Slot;

TEST(DamagedChannel, each_impossible_field_is_named_and_repaired) {
  const auto on_timer = [](Slot& slot) -> channel::TimerSetting& {
    slot.request.op = Op::kTimer;
    return slot.request.timer;
  };
  const std::vector<std::pair<const char*, std::function<void(Slot&)>>> damages{
      {"clock", [](Slot& slot) { slot.clock = kNever.count() - 1; }},
      {"clock", [](Slot& slot) { slot.clock = -1; }},
      {"signal", [](Slot& slot) { raw(slot.signalled)[0] = 2; }},
      {"store count", [](Slot& slot) { slot.store_count = 65; }},
      {"store", [](Slot& slot) { slot.stores[0].at = kNever.count(); }},
      {"wait", [](Slot& slot) { raw(slot.request.wait.forced)[0] = 2; }},
      {"wait", [](Slot& slot) { slot.request.wait.what.fill('x'); }},
      {"watch count", [](Slot& slot) { slot.watch_count = 97; }},
      {"watch", [](Slot& slot) { slot.watches[0].bytes = ~0U; }},
      {"timer", [&](Slot& slot) { on_timer(slot).due = -1; }},
      {"timer", [&](Slot& slot) { on_timer(slot).interval = -1; }},
      {"timer", [&](Slot& slot) { on_timer(slot).interval = channel::kNoDeadline + 1; }}};
  for (const auto& [field, damage] : damages) {
    Slot slot{.clock = kNever.count() / 2 + 1, .store_count = 64, .watch_count = 96};
    ASSERT_EQ(host::repair(slot), nullptr);
    damage(slot);
    EXPECT_STREQ(host::repair(slot), field);
    EXPECT_EQ(host::repair(slot), nullptr) << field;
  }
}

TEST(DamagedChannel, a_card_that_is_not_there_drops_stores_and_reads_as_zero) {
  World world(kGaudi2);
  world.kernel.boot(world.cluster.topology());
  const auto guest = std::make_shared<Guest>(world.kernel);
  const u64 address = u64{0xFF} << 56 | (formats::regs::port_window(0) + formats::regs::kUserPages);
  guest->store(reinterpret_cast<std::uint8_t*>(address), 1, 8);
  u64 value = 1;
  world.kernel.load(address, raw(value));
  EXPECT_EQ(value, 0U);
}

}  // namespace
}  // namespace hblsim::fuzz
