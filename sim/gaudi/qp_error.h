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
  kTunnelEmpty,
};

// A chip that does not check for the error gives kUnchecked.
inline constexpr std::uint32_t kUnchecked = 0xFFFF'FFFF;
std::uint32_t syndrome(Chip chip, QpError error);

std::string_view describe(QpError error);

// Of the errors found, keeps the one that the chip reports: that with the lowest syndrome.
class ErrorPicker {
 public:
  explicit ErrorPicker(Chip chip) : chip_(chip) {}

  void fail_if(bool wrong, QpError error) {
    if (wrong && syndrome(chip_, error) < syndrome(chip_, error_)) [[unlikely]] {
      error_ = error;
    }
  }
  QpError error() const { return error_; }

 private:
  Chip chip_;
  QpError error_ = QpError::kNone;
};

}  // namespace hblsim
