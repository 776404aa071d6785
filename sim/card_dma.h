// A card's accesses to host memory, as whoever serves them sees them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "sim/core/time.h"

namespace hblsim {

struct DmaAccess {
  bool write;
  std::uint64_t address;
  std::span<std::uint8_t> data;
};

struct DmaResult {
  Time delay{0};
  std::string_view error;  // the response that makes it a bus fault, if any
};

using DmaServer = std::function<std::optional<DmaResult>(const DmaAccess&)>;

// Whether the card counts on a write once it has sent it, or once the host has taken it.
enum class DmaWrites : bool { kPosted, kAwaited };

}  // namespace hblsim
