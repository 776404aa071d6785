// One running copy of a block's RTL, and typed access to its ports.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "rtl_model/plugin/abi.h"
#include "sim/core/time.h"

namespace hblsim::rtl {

bool has_port(const hblsim_rtl_plugin& plugin, std::string_view name);

// A port of the contract.
struct Pin {
  void count_toggles() { seen_high = seen_low = std::vector<std::uint8_t>(bytes.size()); }
  // The present value means something, so it counts for coverage.
  void sample() {
    for (std::size_t i = 0; i < seen_high.size(); ++i) {
      seen_high[i] |= bytes[i];
      seen_low[i] |= static_cast<std::uint8_t>(~bytes[i]);
    }
  }
  bool toggled(unsigned bit) const {
    return ((seen_high[bit / 8] & seen_low[bit / 8]) >> bit % 8 & 1) != 0;
  }

  std::string name;
  unsigned width;
  bool input;
  std::span<std::uint8_t> bytes;
  std::vector<std::uint8_t> seen_high;
  std::vector<std::uint8_t> seen_low;
};

class Instance {
 public:
  // With a seed other than 0, its state starts at random, if the plug-in can do that. Its inputs
  // start at 0.
  explicit Instance(const hblsim_rtl_plugin& plugin, std::uint32_t seed = 0);
  ~Instance() { plugin_.destroy(self_); }
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;

  std::span<const hblsim_rtl_port> ports() const { return {plugin_.ports, plugin_.port_count}; }
  bool has(std::string_view port) const { return has_port(plugin_, port); }
  // Little-endian.
  std::span<const std::uint8_t> value(std::uint32_t port) const {
    return {static_cast<const std::uint8_t*>(plugin_.storage(self_, port)),
            (plugin_.ports[port].width + 7) / 8};
  }
  // Throws std::invalid_argument unless there is just such a port.
  void* storage(const std::string& name, unsigned width, bool input);
  // Likewise, and it joins pins().
  Pin& pin(const std::string& name, unsigned width, bool input);
  std::deque<Pin>& pins() { return pins_; }

  // Returns null, or what an assertion had to say.
  const char* eval(Time at) { return plugin_.eval(self_, at.count()); }
  // What has changed since the last call, as VCD text. Empty if the plug-in cannot trace.
  std::string changes();
  // False if the plug-in was built without coverage.
  bool write_coverage(const std::string& path);

 private:
  const hblsim_rtl_plugin& plugin_;
  void* self_;
  std::deque<Pin> pins_;
};

template <unsigned kWidth>
using Word = std::conditional_t<
    kWidth <= 8, std::uint8_t,
    std::conditional_t<kWidth <= 16, std::uint16_t,
                       std::conditional_t<kWidth <= 32, std::uint32_t, std::uint64_t>>>;

// Ports are named without their _i or _o.
template <unsigned kWidth>
class In {
 public:
  In(Instance& rtl, const std::string& name) : pin_(&rtl.pin(name + "_i", kWidth, true)) {}

  void set(std::uint64_t value) requires(kWidth <= 64) {
    *static_cast<Word<kWidth>*>(storage_) =
        static_cast<Word<kWidth>>(value & ~std::uint64_t{0} >> (64 - kWidth));
    pin_->sample();
  }
  std::uint64_t get() const requires(kWidth <= 64) { return *static_cast<Word<kWidth>*>(storage_); }
  void set(std::span<const std::uint8_t, kWidth / 8> bytes) requires(kWidth > 64) {
    std::memcpy(storage_, bytes.data(), bytes.size());
    pin_->sample();
  }

 private:
  Pin* pin_;
  void* storage_ = pin_->bytes.data();
};

template <unsigned kWidth>
class Out {
 public:
  Out(Instance& rtl, const std::string& name) : pin_(&rtl.pin(name + "_o", kWidth, false)) {}

  auto operator*() const {
    pin_->sample();
    if constexpr (kWidth == 1) {
      return *static_cast<const std::uint8_t*>(storage_) != 0;
    } else if constexpr (kWidth <= 64) {
      return *static_cast<const Word<kWidth>*>(storage_);
    } else {
      std::array<std::uint8_t, kWidth / 8> bytes;
      std::memcpy(bytes.data(), storage_, bytes.size());
      return bytes;
    }
  }

 private:
  Pin* pin_;
  const void* storage_ = pin_->bytes.data();
};

// The handshakes of a channel into the block, and of one out of it.
struct InChannel {
  InChannel(Instance& rtl, const std::string& channel)
      : name(channel), valid(rtl, name + "_valid"), ready(rtl, name + "_ready") {}

  std::string name;
  In<1> valid;
  Out<1> ready;
};
struct OutChannel {
  OutChannel(Instance& rtl, const std::string& channel)
      : name(channel), valid(rtl, name + "_valid"), ready(rtl, name + "_ready") {}

  std::string name;
  Out<1> valid;
  In<1> ready;
};

// The ports that every block has.
struct CommonPins {
  explicit CommonPins(Instance& instance) : rtl(instance) {}

  Instance& rtl;
  In<1> clk{rtl, "clk"};
  std::uint8_t& rst_n = *static_cast<std::uint8_t*>(rtl.storage("rst_ni", 1, true));
  Out<1> busy{rtl, "busy"};
};

// A block that also serves Gaudi3 has this input, and with it the other ports of its Gaudi3Pins.
inline constexpr std::string_view kGaudi3Port = "gaudi3_i";
template <class Gaudi3Pins>
std::optional<Gaudi3Pins> if_gaudi3(Instance& rtl) {
  return rtl.has(kGaudi3Port) ? std::optional(Gaudi3Pins{rtl}) : std::nullopt;
}

// A wqe_fetch without this output was written for the checks of hblsim 0.1.
inline constexpr std::string_view kDriverChecksPort = "driver_checks_o";

}  // namespace hblsim::rtl
