// The queue of an event loop.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <deque>
#include <utility>

#include "sim/core/time.h"

namespace hblsim {

class TimedEvent;

// A hierarchical timing wheel, exact to the picosecond. An entry is filed under the highest digit
// in which its time differs from the wheel's, and moves down as the wheel turns. So its cost does
// not grow with the number of entries, and those of one time stay in the order in which they came.
class TimingWheel {
 public:
  struct Entry {
    Entry* next;
    Time at;
    TimedEvent* event;  // null once it is cancelled
    std::uint64_t sequence;
  };

  // `at` must not lie before the time that the wheel has turned to.
  Entry& add(Time at, TimedEvent& event, std::uint64_t sequence) {
    Entry* const entry = spare_ != nullptr ? std::exchange(spare_, spare_->next) : &fresh_entry();
    *entry = {nullptr, at, &event, sequence};
    file(*entry);
    return *entry;
  }

  // The time of the first entry, or kNever.
  Time earliest() {
    if (due() != nullptr) return time_;
    while (levels_in_use_ != 0) {
      const Entry& first = *first_slot().earliest;
      if (first.event != nullptr) return first.at;
      refile_first_slot();
    }
    return kNever;
  }
  // To what earliest() has just given.
  void turn_to(Time at) {
    if (std::exchange(time_, at) != at) refile_first_slot();
  }

  // The first entry of the time that the wheel has turned to, or null.
  Entry* due() {
    while (due_.head != nullptr && due_.head->event == nullptr) recycle(pop());
    return due_.head;
  }
  // Takes that entry out. It stays valid until it is recycled.
  Entry& pop() { return *std::exchange(due_.head, due_.head->next); }
  void recycle(Entry& entry) { entry.next = std::exchange(spare_, &entry); }

 private:
  static constexpr unsigned kDigitBits = 6;
  static constexpr unsigned kDigits = 1 << kDigitBits;
  static constexpr unsigned kLevels = (64 + kDigitBits - 1) / kDigitBits;

  struct Slot {
    void append(Entry& entry) {
      (head == nullptr ? head : tail->next) = &entry;
      tail = &entry;
    }

    Entry* head = nullptr;
    Entry* tail = nullptr;
    Entry* earliest = nullptr;
  };

  [[gnu::noinline]] Entry& fresh_entry() { return entries_.emplace_back(); }

  void file(Entry& entry) {
    const auto at = static_cast<std::uint64_t>(entry.at.count());
    const std::uint64_t differences = at ^ static_cast<std::uint64_t>(time_.count());
    if (differences == 0) return due_.append(entry);
    const unsigned level = (63U - std::countl_zero(differences)) / kDigitBits;
    const unsigned digit = at >> level * kDigitBits & (kDigits - 1);
    Slot& slot = slots_[level][digit];
    if (slot.head == nullptr || entry.at < slot.earliest->at) slot.earliest = &entry;
    slot.append(entry);
    digits_in_use_[level] |= std::uint64_t{1} << digit;
    levels_in_use_ |= 1U << level;
  }

  Slot& first_slot() {
    const unsigned level = std::countr_zero(levels_in_use_);
    return slots_[level][std::countr_zero(digits_in_use_[level])];
  }

  void refile_first_slot() {
    Entry* next = std::exchange(first_slot().head, nullptr);
    std::uint64_t& digits = digits_in_use_[std::countr_zero(levels_in_use_)];
    digits &= digits - 1;
    if (digits == 0) levels_in_use_ &= levels_in_use_ - 1;
    while (next != nullptr) {
      Entry& entry = *next;
      next = std::exchange(entry.next, nullptr);
      entry.event != nullptr ? file(entry) : recycle(entry);
    }
  }

  Time time_{0};
  Slot due_;
  Entry* spare_ = nullptr;
  std::uint32_t levels_in_use_ = 0;
  std::array<std::uint64_t, kLevels> digits_in_use_{};
  std::array<std::array<Slot, kDigits>, kLevels> slots_{};
  std::deque<Entry> entries_;
};

}  // namespace hblsim
