#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "sim/config/card_params.h"

namespace hblsim::nic {

// Counts the cells that a port's received frames take. A frame goes into the shared cells while
// any are free, and then into the port's own.
class ReceiveBuffer {
 public:
  explicit ReceiveBuffer(const CardParams& params) : params_(params) {}

  void share_with(const ReceiveBuffer& other) { shared_in_use_ = other.shared_in_use_; }

  // False if the frame must be dropped.
  bool take(std::uint32_t frame_bytes) {
    const auto& limits = params_.rx;
    const std::uint32_t cells = cells_of(frame_bytes);
    if (level() + cells > (frame_bytes <= kCellBytes ? limits.small_drop_cells : limits.drop_cells))
      return false;
    const std::uint32_t shared = std::min(cells, limits.shared_cells - *shared_in_use_);
    *shared_in_use_ += shared;
    own_in_use_ += cells - shared;
    held_ += cells;
    return true;
  }
  void release(std::uint32_t frame_bytes) {
    const std::uint32_t cells = cells_of(frame_bytes);
    const std::uint32_t own = std::min(cells, own_in_use_);
    own_in_use_ -= own;
    *shared_in_use_ -= cells - own;
    held_ -= cells;
  }

  // A port that holds nothing lets its peer go on, however full its neighbour keeps the buffer.
  bool wants_pause(bool pausing) const {
    const auto& limits = params_.rx;
    return limits.pause && held_ != 0 &&
           (pausing ? level() > limits.xon_cells : level() >= limits.xoff_cells);
  }

 private:
  static constexpr std::uint32_t kCellBytes = 128;

  std::uint32_t cells_of(std::uint32_t frame_bytes) const {
    const std::uint32_t credit_bytes = params_.rx.credit_cells * kCellBytes;
    return (frame_bytes + credit_bytes - 1) / credit_bytes * params_.rx.credit_cells;
  }
  std::uint32_t level() const { return *shared_in_use_ + own_in_use_; }

  const CardParams& params_;
  std::shared_ptr<std::uint32_t> shared_in_use_ = std::make_shared<std::uint32_t>();
  std::uint32_t own_in_use_ = 0;
  std::uint32_t held_ = 0;
};

}  // namespace hblsim::nic
