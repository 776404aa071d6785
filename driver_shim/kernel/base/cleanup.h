#pragma once

#include <functional>
#include <utility>

namespace hblsim::kernel {

// Something to undo when its owner goes, or when a request is refused half way.
class [[nodiscard]] Cleanup {
 public:
  Cleanup() = default;
  explicit Cleanup(std::function<void()> undo) : undo_(std::move(undo)) {}
  Cleanup(Cleanup&& other) noexcept : undo_(std::exchange(other.undo_, {})) {}
  Cleanup& operator=(Cleanup&& other) noexcept {
    Cleanup old(std::exchange(undo_, std::exchange(other.undo_, {})));
    return *this;
  }
  ~Cleanup() {
    if (undo_) undo_();
  }

  void cancel() { undo_ = {}; }

 private:
  std::function<void()> undo_;
};

}  // namespace hblsim::kernel
