#include "rtl_model/port/signals.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "rtl_model/scoreboard/expect.h"

namespace hblsim::rtl {

Signal::Signal(Instance& rtl, std::string its_name, Kind kind, unsigned most)
    : name(std::move(its_name)) {
  const bool input = kind == kInput || kind == kOptionalInput;
  const auto ports = rtl.ports();
  const auto found =
      std::ranges::find_if(ports, [&](const hblsim_rtl_port& port) { return port.name == name; });
  if (found == ports.end()) {
    if (kind == kOptionalInput || kind == kOptionalOutput) return;
    throw std::invalid_argument(fmt::format("it lacks `{} {}`", input ? "input" : "output", name));
  }
  width = found->width;
  if (width > most) {
    throw std::invalid_argument(
        fmt::format("its `{}` has {} bits, and the most is {}", name, width, most));
  }
  bytes = {static_cast<std::uint8_t*>(rtl.storage(name, width, input)), (width + 7) / 8};
}

void Signal::require_data() const {
  if (width >= 8 && std::has_single_bit(width)) return;
  throw std::invalid_argument(
      fmt::format("its `{}` has {} bits, which is not a power of two of bytes", name, width));
}

void Signal::require_mask_of(const Signal& data) const {
  data.require_data();
  if (width == data.bytes.size()) return;
  throw std::invalid_argument(fmt::format("its `{}` has {} bits, and `{}` has {} bytes", name,
                                          width, data.name, data.bytes.size()));
}

FromDesign::FromDesign(Instance& rtl, const std::string& prefix, const Stall& stall,
                       std::vector<const Signal*> payload)
    : valid_(rtl, prefix + "valid", Signal::kOutput, 1),
      ready_(rtl, prefix + "ready", Signal::kInput, 1),
      stall_(stall),
      payload_(std::move(payload)) {}

bool FromDesign::transfers() {
  if (std::exchange(after_reset_, false) && valid())
    throw Difference{valid_.name, "0 until the first edge after reset", "1"};
  // Once may be chance: a timer of the design's can run out during a trial.
  constexpr unsigned kProof = 3;
  if (!std::exchange(was_valid_, valid()) && valid())
    rises_in_trials_ = stall_.trial ? rises_in_trials_ + 1 : 0;
  if (rises_in_trials_ == kProof)
    throw Difference{valid_.name, "1, without waiting for ready", "0 until ready is high"};
  if (holding_) {
    if (!valid()) throw Difference{valid_.name, "1, until taken", "0"};
    auto before = held_.begin();
    for (const Signal* signal : payload_) {
      if (!std::equal(signal->bytes.begin(), signal->bytes.end(), before))
        throw Difference{signal->name, "no change, until taken", "a change"};
      before += std::ssize(signal->bytes);
    }
  }
  const bool waits = valid() && ready_.get() == 0;
  if (waits && !holding_) {
    held_.clear();
    for (const Signal* signal : payload_)
      held_.insert(held_.end(), signal->bytes.begin(), signal->bytes.end());
  }
  holding_ = waits;
  return valid() && !waits;
}

}  // namespace hblsim::rtl
