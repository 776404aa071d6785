#include "sim/core/payload.h"

#include <utility>

namespace hblsim {

Payload::Array Payload::zeros_{};
std::array<Payload::Array, 2> Payload::hollow_{};

void Payload::unshare() {
  if (block_.get() == hollow_.data()) return;
  const auto shared = std::exchange(block_, std::make_shared_for_overwrite<Array>());
  if (shared != nullptr) *block_ = *shared;
}

}  // namespace hblsim
