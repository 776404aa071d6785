// The numbers by which a card knows its objects.
#pragma once

#include <map>
#include <string_view>

#include "driver_shim/kernel/base/cleanup.h"
#include "driver_shim/kernel/base/refusal.h"

namespace hblsim::kernel::next {

struct Number {
  std::uint32_t value = 0;
  Cleanup release;
};

inline void require_room(std::size_t taken, std::uint32_t capacity, std::string_view what) {
  if (taken == capacity) {
    refuse(ENOMEM, "the card has all its {} {} in use; destroy some", capacity, what);
  }
}

// For objects that need no number.
class Quota {
 public:
  Quota(std::string_view what, std::uint32_t capacity) : what_(what), capacity_(capacity) {}

  Cleanup take() {
    require_room(taken_, capacity_, what_);
    ++taken_;
    return Cleanup([this] { --taken_; });
  }

 private:
  std::string_view what_;
  std::uint32_t capacity_;
  std::uint32_t taken_ = 0;
};

// Numbers are given out in a cycle, so that each is reused as late as possible, and a packet,
// doorbell or key that was meant for a destroyed object finds nothing.
template <class Owner>
class Numbers {
 public:
  // `what` is for messages, such as "QPs".
  Numbers(std::string_view what, std::uint32_t first, std::uint32_t end)
      : what_(what), first_(first), end_(end), next_(first) {}

  Number take(Owner& owner) {
    require_room(owners_.size(), capacity(), what_);
    while (next_ == end_ || owners_.contains(next_)) {
      if (next_++ != end_) continue;
      next_ = first_;
      ++cycles_;
    }
    const std::uint32_t number = next_++;
    owners_.emplace(number, &owner);
    return {number, Cleanup([this, number] { owners_.erase(number); })};
  }

  Owner* find(std::uint32_t number) const {
    const auto found = owners_.find(number);
    return found == owners_.end() ? nullptr : found->second;
  }
  const std::map<std::uint32_t, Owner*>& all() const { return owners_; }
  std::uint32_t capacity() const { return end_ - first_; }
  std::uint32_t cycles() const { return cycles_; }

 private:
  std::string_view what_;
  std::uint32_t first_;
  std::uint32_t end_;
  std::uint32_t next_;
  std::uint32_t cycles_ = 0;
  std::map<std::uint32_t, Owner*> owners_;
};

}  // namespace hblsim::kernel::next
