// The signals of a design on standard buses, whose widths are its own choice, and the rules that
// every AXI channel shares.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "rtl_model/instance.h"

namespace hblsim::rtl {

class Signal {
 public:
  enum Kind : std::uint8_t { kInput, kOutput, kOptionalInput, kOptionalOutput };

  // Throws std::invalid_argument if it is missing, runs the other way, or is wider than `most`.
  Signal(Instance& rtl, std::string its_name, Kind kind, unsigned most = 64);

  explicit operator bool() const { return width != 0; }
  // 0 if it is absent.
  std::uint64_t get() const {
    if (width <= 8) return width == 0 ? 0 : bytes[0];
    std::uint64_t value = 0;
    std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
    return value;
  }
  void set(std::uint64_t value) const {
    if (width == 0) return;
    value &= all_ones();
    if (width <= 8) {
      bytes[0] = static_cast<std::uint8_t>(value);
    } else {
      std::memcpy(bytes.data(), &value, std::min(bytes.size(), sizeof value));
    }
  }
  std::uint64_t all_ones() const {
    return width >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << width) - 1;
  }
  bool bit(std::size_t number) const { return (bytes[number / 8] >> number % 8 & 1) != 0; }

  // Each throws std::invalid_argument. Data is a power of two of bytes, and a mask has a bit for
  // each.
  void require_data() const;
  void require_mask_of(const Signal& data) const;

  std::string name;
  unsigned width = 0;
  std::span<std::uint8_t> bytes;
};

inline constexpr unsigned kMaxDataBits = 1024;

// Back-pressure.
struct Stall {
  explicit operator bool() const { return ask != nullptr && *ask; }
  bool holds_up() const { return *this && (*ask)(); }

  const std::function<bool()>* ask = nullptr;  // in each cycle, for each channel
  bool trial = false;  // the design has gone quiet, so no ready waits for its valid
};

// A channel that the design drives, such as "m_axi_aw".
class FromDesign {
 public:
  FromDesign(Instance& rtl, const std::string& prefix, const Stall& stall,
             std::vector<const Signal*> payload);

  bool valid() const { return valid_.get() != 0; }
  // Under back-pressure it also waits for valid, as AXI allows, so that a design that waits for
  // ready is found out.
  void set_ready(bool ready) const {
    const bool waits = ready && stall_ && !stall_.trial && (!valid() || stall_.holds_up());
    ready_.set(ready && !waits ? 1 : 0);
  }
  // Whether the coming edge transfers. Throws a Difference if an offer has changed or gone, or if
  // offers begin only in trials.
  bool transfers();

 private:
  Signal valid_;
  Signal ready_;
  const Stall& stall_;
  std::vector<const Signal*> payload_;
  std::vector<std::uint8_t> held_;
  bool holding_ = false;
  bool after_reset_ = true;
  bool was_valid_ = false;
  unsigned rises_in_trials_ = 0;  // in a row
};

// A channel into the design.
class ToDesign {
 public:
  ToDesign(Instance& rtl, const std::string& prefix, const Stall& stall)
      : valid_(rtl, prefix + "valid", Signal::kInput, 1),
        ready_(rtl, prefix + "ready", Signal::kOutput, 1),
        stall_(stall) {}

  // True if a new offer begins now, whose payload the caller must then drive.
  bool offer(bool has_one) {
    const bool begins = has_one && !offered_ && !stall_.holds_up();
    offered_ |= begins;
    valid_.set(offered_ ? 1 : 0);
    return begins;
  }
  bool transfers() {
    const bool taken = offered_ && ready_.get() != 0;
    offered_ &= !taken;
    return taken;
  }
  // An offer that is refused stays so until something else moves.
  bool refused() const { return offered_ && ready_.get() == 0; }

 private:
  Signal valid_;
  Signal ready_;
  const Stall& stall_;
  bool offered_ = false;
};

// Stands at the far end of one bus.
class Agent {
 public:
  virtual ~Agent() = default;

  // Sets the design's inputs for the coming edge.
  virtual void drive() = 0;
  // Takes what that edge transfers, and says whether there is any. It may throw a Difference.
  virtual bool sample() = 0;
  // After the edge: from when it needs another.
  virtual Time next() const = 0;
};

}  // namespace hblsim::rtl
