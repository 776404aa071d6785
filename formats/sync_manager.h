// The registers of a sync manager. Each of its groups starts with 8192 sync objects; then come its
// monitors, as one array of 32-bit words for each kind of register.
#pragma once

#include <optional>

#include "formats/registers.h"

namespace hblsim::formats::sync_manager {

inline constexpr std::uint32_t kObjectsBytes = 4 * 8192;
// A monitor watches some of this many neighbouring objects.
inline constexpr unsigned kWatchedObjects = 8;

enum class Register : std::uint8_t { kAddressLow, kAddressHigh, kData, kArm, kConfig, kStatus };

struct Layout {
  // From the start of the group.
  constexpr std::uint32_t offset_of(Register kind, unsigned monitor) const {
    return kObjectsBytes + 4 * (static_cast<unsigned>(kind) * monitors + monitor);
  }

  std::uint32_t group_bytes;
  unsigned monitors;
  Field further_writes;  // in kConfig: how many of the next monitors' payloads follow its own
};

inline constexpr Layout kGaudi2{0x2'0000, 2048, {5, 2}};
inline constexpr Layout kGaudi3{0x1'0000, 1024, {24, 4}};

namespace arm {
inline constexpr Field kSetLow{0, 8};   // which eight objects; config::kSetHigh has the rest
inline constexpr Field kIgnored{8, 8};  // a bit for each of them
inline constexpr Field kEqual{16, 1};   // else at least
inline constexpr Field kValue{17, 15};
}  // namespace arm

namespace config {
inline constexpr Field kLongObject{0, 1};
inline constexpr Field kCompletionQueue{4, 1};
inline constexpr Field kDataConfig{15, 1};  // Gaudi3
inline constexpr Field kSetHigh{16, 4};
inline constexpr Field kAutoZero{20, 1};  // Gaudi3
}  // namespace config

namespace status {
inline constexpr Field kArmed{0, 1};
inline constexpr Field kPending{1, 8};
}  // namespace status

// Where a monitor finds a port's user pages, by offset from the register base. These are Gaudi2's
// places, which hblsim lends to Gaudi3.
inline constexpr std::uint64_t kFirstUserPage = 0x540'0000;
inline constexpr std::uint64_t kMacroBytes = 0x8'0000;
inline constexpr std::uint64_t kOddPortOffset = 0x2'0000;

constexpr std::uint64_t user_pages(unsigned port) {
  return kFirstUserPage + port / 2 * kMacroBytes + port % 2 * kOddPortOffset;
}
constexpr std::uint64_t fifo_register(unsigned port, unsigned hardware_fifo) {
  return user_pages(port) + regs::fifo_slot(hardware_fifo) - regs::kUserPages;
}

// The inverse: the address of such an offset in the card's window.
constexpr std::optional<std::uint64_t> card_address(std::uint64_t offset) {
  const std::uint64_t macro = (offset - kFirstUserPage) / kMacroBytes;
  const std::uint64_t side = offset % kMacroBytes / kOddPortOffset;
  const std::uint64_t within = offset % kOddPortOffset;
  if (macro >= regs::kPorts / 2 || side >= 2 ||
      within >= regs::kUserPageCount * regs::kUserPageBytes) {
    return std::nullopt;
  }
  return regs::port_window(static_cast<unsigned>(2 * macro + side)) + regs::kUserPages + within;
}
static_assert(card_address(fifo_register(23, 5)) == regs::port_window(23) + regs::fifo_slot(5));

}  // namespace hblsim::formats::sync_manager
