#pragma once

#include <cstdint>
#include <set>

namespace hblsim::kernel {

// Hands out the lowest free number, as Linux's id allocators do.
class IdPool {
 public:
  explicit IdPool(std::uint32_t first = 0) : unused_(first) {}

  std::uint32_t next() const { return returned_.empty() ? unused_ : *returned_.begin(); }
  std::uint32_t take() {
    return returned_.empty() ? unused_++ : returned_.extract(returned_.begin()).value();
  }
  void give_back(std::uint32_t id) { returned_.insert(id); }

 private:
  std::uint32_t unused_;
  std::set<std::uint32_t> returned_;
};

}  // namespace hblsim::kernel
