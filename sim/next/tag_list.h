#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <optional>

#include "sim/next/qp.h"

namespace hblsim::next {

// The tagged buffers of one receive queue, oldest first.
class TagList {
 public:
  struct Entry {
    std::uint32_t handle;
    std::uint64_t tag;
    std::uint64_t mask;
    std::uint64_t wr_id;
    Buffers buffers;
    // Added while software had unexpected messages still to see. One of those may be its own, so it
    // must not take a later message until software has caught up.
    bool held = false;
  };

  std::size_t size() const { return entries_.size(); }
  bool in_step() const { return unexpected_ == handled_; }

  void add(Entry entry) {
    entry.held = !in_step();
    entries_.push_back(entry);
  }

  bool remove(std::uint32_t handle) {
    return entries_.remove_if([handle](const Entry& entry) { return entry.handle == handle; }) != 0;
  }

  std::optional<Entry> match(std::uint64_t tag) {
    const auto found = std::ranges::find_if(entries_, [tag](const Entry& entry) {
      return !entry.held && (tag & entry.mask) == entry.tag;
    });
    if (found == entries_.end()) return std::nullopt;
    const Entry entry = *found;
    entries_.erase(found);
    return entry;
  }

  void count_unexpected() { ++unexpected_; }

  void sync(std::uint32_t handled) {
    handled_ = handled;
    if (!in_step()) return;
    for (Entry& entry : entries_) entry.held = false;
  }

 private:
  std::list<Entry> entries_;
  std::uint32_t unexpected_ = 0;
  std::uint32_t handled_ = 0;
};

}  // namespace hblsim::next
