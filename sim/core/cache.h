#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace hblsim {

// A set-associative cache that replaces the least recently used line. It takes no memory until its
// first insertion.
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
      : ways_(std::min(ways, entries)), sets_(entries / ways_) {}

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
    for (const Line& line : const_cast<Cache*>(this)->set_of(key)) {
      if (line.key == key && line.valid()) return &line.value;
    }
    return nullptr;
  }

  // The line that insert() would replace.
  Line& victim(Key key) {
    if (lines_.empty()) lines_.resize(std::size_t{sets_} * ways_);
    return *std::ranges::min_element(set_of(key), {}, &Line::last_use);
  }

  Value& insert(Key key, const Value& value) {
    Line& line = victim(key);
    line = {key, ++uses_, value};
    return line.value;
  }

  template <class Predicate>
  void erase_if(Predicate doomed) {
    for (Line& line : lines_) {
      if (line.valid() && doomed(line)) line.last_use = 0;
    }
  }

  std::span<const Line> lines() const { return lines_; }

 private:
  std::span<Line> set_of(Key key) {
    if (lines_.empty()) return {};
    return {&lines_[(key.number & (sets_ - 1)) * ways_], ways_};
  }

  std::uint32_t ways_;
  std::uint32_t sets_;
  std::uint64_t uses_ = 0;
  std::vector<Line> lines_;
};

}  // namespace hblsim
