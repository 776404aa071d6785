#include "driver_shim/host/slot_repair.h"

#include <span>

#include "sim/core/time.h"

namespace hblsim::host {
namespace {

using channel::Op;
using channel::Picoseconds;

// A thread may run on past the latest deadline, but sums of times must stay in range.
constexpr Picoseconds kLatestClock = kNever.count() / 16 * 15;
constexpr Picoseconds kShortestInterval = 1000;
constexpr std::uint32_t kWidestWatchBytes = 4096;

// Reading any other byte as a bool is undefined.
bool is_bool(const void* flag) { return *static_cast<const unsigned char*>(flag) <= 1; }

struct Repairs {
  template <class Field, class Value>
  void require(bool sound, const char* name, Field& field, Value otherwise) {
    if (sound) return;
    field = otherwise;
    last = name;
  }

  const char* last = nullptr;
};

void repair_wait(channel::Slot& slot, Repairs& repairs) {
  channel::Wait& wait = slot.request.wait;
  for (bool* flag : {&wait.on_io, &wait.on_dma, &wait.retest, &wait.again, &wait.outside,
                     &wait.connect, &wait.dormant, &wait.forced}) {
    repairs.require(is_bool(flag), "wait", *flag, false);
  }
  repairs.require(wait.deadline >= 0 && wait.deadline <= channel::kNoDeadline, "wait",
                  wait.deadline, 0);
  repairs.require(wait.what.back() == '\0', "wait", wait.what.back(), '\0');
  repairs.require(slot.watch_count <= slot.watches.size(), "watch count", slot.watch_count, 0);
  for (channel::Watch& watch : std::span(slot.watches).first(slot.watch_count))
    repairs.require(watch.bytes <= kWidestWatchBytes, "watch", watch.bytes, 0);
}

void repair_timer(channel::TimerSetting& timer, Repairs& repairs) {
  repairs.require(timer.due >= 0 && timer.due <= channel::kNoDeadline, "timer", timer.due,
                  channel::kNoDeadline);
  repairs.require(timer.interval == 0 || (timer.interval >= kShortestInterval &&
                                          timer.interval <= channel::kNoDeadline),
                  "timer", timer.interval, 0);
}

}  // namespace

const char* repair(channel::Slot& slot) {
  Repairs repairs;
  if (slot.clock < 0 || slot.clock > kLatestClock) {
    slot.clock = now().count();
    repairs.last = "clock";
  }
  repairs.require(is_bool(&slot.signalled), "signal", slot.signalled, true);
  repairs.require(slot.store_count <= slot.stores.size(), "store count", slot.store_count, 0);
  for (channel::Store& store : std::span(slot.stores).first(slot.store_count))
    repairs.require(store.at <= slot.clock, "store", store.at, slot.clock);
  const Op op = slot.request.op;
  if (op == Op::kWait) repair_wait(slot, repairs);
  if (op == Op::kTimer || op == Op::kTimerFile) repair_timer(slot.request.timer, repairs);
  return repairs.last;
}

}  // namespace hblsim::host
