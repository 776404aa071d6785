#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "sim/core/fifo.h"
#include "sim/memory/pcie.h"

namespace hblsim::nic {

// Items whose memory accesses overlap, but which end in the order in which they were opened. So a
// completion or an acknowledgement never passes the data that it speaks for.
template <class Item>
class ReorderBuffer {
 public:
  using Id = std::uint64_t;

  explicit ReorderBuffer(std::function<void(const Item&)> on_end) : on_end_(std::move(on_end)) {}

  // It ends no sooner than the time given to close().
  Id open(Item&& item = {}) {
    entries_.emplace(std::move(item));
    return ended_ + entries_.size() - 1;
  }
  Item& operator[](Id id) { return entries_[id - ended_].item; }
  // The callback for one more access that the item waits for.
  Done access(Id id) {
    ++entries_[id - ended_].pending;
    return [this, id](Time at) { close(id, at); };
  }
  void close(Id id, Time at) {
    Entry& entry = entries_[id - ended_];
    entry.done = std::max(entry.done, at);
    if (--entry.pending == 0 && id == ended_) event_.schedule_by(entry.done);
  }

 private:
  struct Entry {
    Item item;
    Time done{0};
    unsigned pending = 1;
  };

  void end_due() {
    while (!entries_.empty() && entries_.front().pending == 0) {
      if (entries_.front().done > now()) return event_.schedule_by(entries_.front().done);
      ++ended_;
      on_end_(entries_.pop().item);
    }
  }

  std::function<void(const Item&)> on_end_;
  Fifo<Entry> entries_;
  Id ended_ = 0;
  TimedEvent event_{[this] { end_due(); }};
};

}  // namespace hblsim::nic
