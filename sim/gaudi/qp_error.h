// Why a QP fails, in terms that no one chip owns.
#pragma once

#include <cstdint>
#include <string_view>

#include "sim/config/chip.h"

namespace hblsim {

enum class QpError : std::uint8_t {
  kNone,
  // Packets.
  kBadAckSyndrome,
  kRawMismatch,
  kAckUnsent,
  kKeyMismatch,
  kFetchAddNotServed,
  kAckInvalidQp,
  kTimeoutRetries,
  kNakRetries,
  kRendezvousInvalidQp,
  kRendezvousWrongType,
  kRendezvousIndex,
  // Doorbells and scheduling.
  kDoorbellInvalidQp,
  kDoorbellAsid,
  kDoorbellTrust,
  kDoorbellIndex,
  kDoorbellReadWq,
  kCongestionInvalidQp,
  kScheduledInvalidQp,
  // The patcher.
  kPatcherInvalidQp,
  kPatcherAsid,
  kPatcherTrust,
  kPatcherRefusal,
  // Receive entries.
  kReceiveIndex,
  kReceiveOpcodeWriteWq,
  kReceiveOpcodeRendezvousWq,
  kReceiveWriteEmpty,
  kReceiveStrideEmpty,
  kReceiveWriteTooLarge,
  kReceiveStrideTooLarge,
  // Send entries.
  kRendezvousOnWrongWq,
  kOpcodeWriteWq,
  kOpcodeRendezvousWq,
  kOpcodeReadWq,
  kOpcodeAbove15,
  kWriteEmpty,
  kStrideEmpty,
  kRendezvousEmpty,
  kWriteTooLarge,
  kStrideTooLarge,
  kPeerRingTooSmall,
  kWriteRendezvousSize,
  kReadRendezvousSize,
  kInlineSize,
  kInlineOpcode,
  kInlineReadRendezvous,
  kStrideInNarrowWq,
  kStrideSizeZero,
  kSizeBelowStride,
  kReservedBit,
  kSendIndex,
  kWideningMisaligned,
  kWideningOpcode,
  kReductionNotEnabled,
  kReductionUndefined,
  kPartialElement,
  kConversionMisaligned,
  kSolicited,
  kFetchAddSize,
  kFetchAddMisaligned,
  kUnsupportedFlag,
  kPlainOpcode,
  kPlainConversion,
  kTunnelEmpty,
};

// The chip's number for the error, whether or not its driver turns that check on. A chip that has
// no such check gives kUnchecked.
inline constexpr std::uint32_t kUnchecked = 0xFFFF'FFFF;
std::uint32_t syndrome(Chip chip, QpError error);

std::string_view describe(QpError error);

// The checks that are on: those that the chip's driver turns on, or those of hblsim 0.1.
struct Checks {
  // Whether the error stops the QP.
  bool on(QpError error) const;
  std::uint32_t syndrome(QpError error) const;
  // Whether the check is off, and no source says what the chip then does.
  bool lets_undefined_pass(QpError error) const;

  Chip chip;
  bool legacy = false;
};

// Of the errors found, keeps the one that the chip reports: that with the lowest syndrome.
class ErrorPicker {
 public:
  explicit ErrorPicker(Chip chip) : checks_{chip} {}
  explicit ErrorPicker(Checks checks) : checks_(checks) {}

  void fail_if(bool wrong, QpError error) {
    if (wrong) [[unlikely]] {
      take(error);
    }
  }
  Checks checks() const { return checks_; }
  QpError error() const { return error_; }
  // A broken rule that the chip does not check, and whose outcome is unknown.
  QpError undefined() const { return undefined_; }

 private:
  void take(QpError error);

  Checks checks_;
  QpError error_ = QpError::kNone;
  QpError undefined_ = QpError::kNone;
};

}  // namespace hblsim
