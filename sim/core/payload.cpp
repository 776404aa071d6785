#include "sim/core/payload.h"

#include <algorithm>
#include <utility>

namespace hblsim {

Payload::Block Payload::zeros_{};
std::array<Payload::Block, 2> Payload::hollow_{};

void Payload::fill(std::uint8_t value) { std::ranges::fill(*this, value); }

void Payload::unshare() {
  if (block_.get() == hollow_.data()) return;
  const auto shared = std::exchange(block_, std::make_shared_for_overwrite<Block>());
  if (shared != nullptr) *block_ = *shared;
}

}  // namespace hblsim
