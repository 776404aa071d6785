#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <memory>
#include <span>
#include <vector>

namespace hblsim {

// A set-associative cache that replaces the least recently used line. A set takes no memory until
// its first insertion.
template <class Value>
class Cache {
 public:
  struct Key {
    std::uint64_t number;  // its low bits pick the set
    std::uint32_t space = 0;
    bool operator==(const Key&) const = default;
  };
  struct Line {
    Key key{};
    std::uint64_t last_use = 0;  // 0: empty
    Value value{};

    bool valid() const { return last_use != 0; }
  };

  // Both are powers of two.
  Cache(std::uint32_t entries, std::uint32_t ways)
      : ways_(std::min(ways, entries)), set_count_(entries / ways_) {}

  Value* find(Key key) {
    for (Line& line : set_of(key)) {
      if (line.key == key && line.valid()) {
        line.last_use = ++uses_;
        return &line.value;
      }
    }
    return nullptr;
  }

  // As find(), but it does not count as a use.
  const Value* peek(Key key) const {
    for (const Line& line : set_of(key)) {
      if (line.key == key && line.valid()) return &line.value;
    }
    return nullptr;
  }

  // The line that insert() would replace.
  Line& victim(Key key) {
    if (sets_.empty()) sets_.resize(set_count_);
    auto& set = sets_[key.number & (set_count_ - 1)];
    if (!set) set = std::make_unique<Line[]>(ways_);
    return *std::ranges::min_element(set_of(key), {}, &Line::last_use);
  }

  Value& insert(Key key, const Value& value) {
    Line& line = victim(key);
    line = {key, ++uses_, value};
    return line.value;
  }

  template <class Predicate>
  void erase_if(Predicate doomed) {
    for (std::uint64_t set = 0; set < sets_.size(); ++set) {
      for (Line& line : set_of({set})) {
        if (line.valid() && doomed(line)) line.last_use = 0;
      }
    }
  }

  // The valid ones.
  std::vector<Line> lines() const {
    std::vector<Line> valid;
    for (std::uint64_t set = 0; set < sets_.size(); ++set)
      std::ranges::copy_if(set_of({set}), std::back_inserter(valid), &Line::valid);
    return valid;
  }

 private:
  std::span<Line> set_of(Key key) const {
    Line* const set = sets_.empty() ? nullptr : sets_[key.number & (set_count_ - 1)].get();
    return {set, set != nullptr ? ways_ : 0};
  }

  std::uint32_t ways_;
  std::uint32_t set_count_;
  std::uint64_t uses_ = 0;
  std::vector<std::unique_ptr<Line[]>> sets_;
};

}  // namespace hblsim
