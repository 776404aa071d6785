#include "driver_shim/preload/polling.h"

#include <algorithm>
#include <span>

#include "driver_shim/preload/lockstep.h"

namespace hblsim::preload {
namespace {

constexpr Picoseconds kMicrosecond = 1'000'000;
constexpr unsigned kCallsBeforeParking = 64;
constexpr unsigned kFreeCallsPerCharge = 256;
constexpr std::uint32_t kMostEntriesPerStep = 8192;

struct Word {
  channel::Watch watch;
  std::uint64_t value;
  // An index that has moved by n may be read n times by a program that takes an entry each time.
  std::uint32_t spare_reads;
  std::uint32_t iteration;  // in which it was last read
};

struct Poller {
  std::array<Word, std::tuple_size_v<decltype(channel::Slot::watches)>> words{};
  std::uint32_t word_count = 0;
  std::uint32_t iteration = 1;  // ends with progress or a park
  Picoseconds timeout = 0;
  unsigned empty_polls = 0;
  unsigned free_calls = 0;
  unsigned clock_reads = 0;
  unsigned free_clock_reads = 0;
  Picoseconds first_clock_read = 0;
  Picoseconds last_clock_read = 0;
};
constinit thread_local Poller poller;

Word* find(const channel::Watch& watch) {
  auto* const end = poller.words.begin() + poller.word_count;
  auto* const found = std::find_if(poller.words.begin(), end, [&](const Word& word) {
    return word.watch.address == watch.address && word.watch.space == watch.space &&
           word.watch.bytes == watch.bytes;
  });
  return found == end ? nullptr : found;
}

// Null if every entry is in use in this iteration.
Word* make_room() {
  if (poller.word_count < poller.words.size()) return &poller.words[poller.word_count++];
  auto* const oldest = std::ranges::min_element(poller.words, {}, &Word::iteration);
  return oldest->iteration == poller.iteration ? nullptr : oldest;
}

// The deadline lets the program's own timeouts work. It doubles while nothing happens.
void park_poller(const char* what, Picoseconds longest) {
  channel::Slot& slot = *self.slot;
  for (std::uint32_t i = 0; i < poller.word_count; ++i) {
    if (poller.words[i].iteration == poller.iteration)
      slot.watches[slot.watch_count++] = poller.words[i].watch;
  }
  const Picoseconds timeout =
      std::min(std::max(2 * poller.timeout, settings().poll_deadline_min), longest);
  channel::Wait wait = waiting_in(what, local_time() + timeout);
  wait.on_io = poller.empty_polls > 0;
  wait.again = wait.dormant = poller.timeout == settings().poll_deadline_max;
  poller.timeout = park(wait) == WakeReason::kDeadline ? timeout : 0;
  ++poller.iteration;
}

}  // namespace

bool park_if_idle(const channel::Watch& watch, std::uint64_t value) {
  const Word* word = find(watch);
  if (word == nullptr || word->iteration != poller.iteration || word->value != value ||
      word->spare_reads > 0) {
    return false;
  }
  const bool is_index = watch.space == channel::Watch::Space::kDriverMemory;
  park_poller(is_index ? "a poll of a queue index" : "a poll of a register",
              settings().poll_deadline_max);
  poller.empty_polls = poller.free_calls = 0;
  return true;
}

void note_load(const channel::Watch& watch, std::uint64_t value) {
  poller.clock_reads = 0;
  Word* word = find(watch);
  if (word == nullptr) {
    word = make_room();
    if (word == nullptr) return;
    *word = {.watch = watch};
  }
  if (word->value != value) {
    const auto step = static_cast<std::uint32_t>(value - word->value);
    word->spare_reads =
        step <= kMostEntriesPerStep ? std::min(word->spare_reads + step, kMostEntriesPerStep) : 0;
    word->value = value;
    note_progress();
  }
  if (word->spare_reads > 0) --word->spare_reads;
  word->iteration = poller.iteration;
}

void note_store() {
  note_progress();
  if (!settings().batched_wakes) return;
  // A program that drains its CQ and then posts as much would spend a trap on every spare read.
  for (Word& word : std::span(poller.words).first(poller.word_count)) {
    if (word.spare_reads > 0) --word.spare_reads;
  }
}

void note_empty_poll() {
  const TimeSlice slice;
  charge(settings().syscall);
  if (++poller.empty_polls > kCallsBeforeParking) {
    park_poller("a loop of calls that find nothing", settings().poll_deadline_max);
  }
}

void note_free_call() {
  if (++poller.free_calls % kFreeCallsPerCharge != 0) return;
  const TimeSlice slice;
  if (poller.free_calls > kCallsBeforeParking * kFreeCallsPerCharge) {
    // It may as well be a computation that takes locks, so the wait stays short.
    park_poller("a loop that takes a lock", 100 * kMicrosecond);
  } else {
    charge(settings().load);
    catch_up();
  }
}

Moment read_clock() {
  const TimeSlice slice;
  if (poller.clock_reads == 0) poller.first_clock_read = self.slot->clock;
  if (poller.clock_reads < kCallsBeforeParking) ++poller.clock_reads;
  // A loop on the clock takes ever longer strides, each a small part of what it has waited so far.
  const Picoseconds waited = self.slot->clock - poller.first_clock_read;
  Picoseconds stride =
      poller.clock_reads < kCallsBeforeParking ? 0 : std::min(waited / 64, kMicrosecond);
  // The time that the loop itself is charged is part of its stride.
  if (settings().cpu_scale != 0) stride -= self.slot->clock - poller.last_clock_read;
  charge(std::max(settings().clock_read, stride),
         std::max(settings().quantum, std::min(waited / 16, 100 * kMicrosecond)));
  poller.last_clock_read = self.slot->clock;
  return local_time();
}

Moment read_clock_by_system_call() {
  if (poller.free_clock_reads == kCallsBeforeParking) return read_clock();
  ++poller.free_clock_reads;
  return local_time();
}

void note_progress() {
  ++poller.iteration;
  poller.timeout = 0;
  poller.empty_polls = poller.free_calls = poller.clock_reads = poller.free_clock_reads = 0;
}

}  // namespace hblsim::preload
