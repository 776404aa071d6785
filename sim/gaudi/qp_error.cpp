#include "sim/gaudi/qp_error.h"

#include <iterator>

namespace hblsim {
namespace {

// A Gaudi3 syndrome is one of these sources plus a cause.
constexpr std::uint32_t kDoorbell = 0x000;
constexpr std::uint32_t kPatcher = 0x080;
constexpr std::uint32_t kCcDoorbell = 0x100;
constexpr std::uint32_t kResponderRx = 0x200;
constexpr std::uint32_t kTx = 0x280;
constexpr std::uint32_t kRequesterRx = 0x300;
constexpr std::uint32_t kRendezvous = 0x380;

// What the chip does with work that breaks a rule, as its driver sets it up.
enum class Action : std::uint8_t { kFails, kGoesOn, kUndefined };

struct Check {
  // NOLINTNEXTLINE(google-explicit-constructor): most of the table is plain numbers
  constexpr Check(std::uint32_t code, Action what = Action::kFails)
      : syndrome(code), action(what) {}

  std::uint32_t syndrome;
  Action action;
};
constexpr Check off(std::uint32_t syndrome) { return {syndrome, Action::kGoesOn}; }
constexpr Check undefined(std::uint32_t syndrome) { return {syndrome, Action::kUndefined}; }
// The check is on, but only drops the packet.
constexpr Check drops(std::uint32_t syndrome) { return off(syndrome); }

struct Row {
  QpError error;
  Check gaudi2;
  Check gaudi3;
  std::string_view text;
};

using enum QpError;

// clang-format off
constexpr Row kRows[] = {
  {kNone, kUnchecked, kUnchecked, "no error"},
  {kBadAckSyndrome, drops(0x04), drops(kRequesterRx + 8), "an acknowledgement has an unknown syndrome"},
  {kRawMismatch, 0x0A, kResponderRx + 16, "a request names a raw Ethernet QP"},
  {kAckUnsent, drops(0x0F), drops(kRequesterRx + 21), "the peer acknowledges a PSN that was never sent; was only one end reset?"},
  {kKeyMismatch, 0x10, kResponderRx + 23, "the sender's remote_key is not this QP's local_key"},
  {kFetchAddNotServed, kUnchecked, kResponderRx + 7, "a fetch-add needs the responder's port to be set up as advanced"},
  {kAckInvalidQp, 0x47, kRequesterRx + 64, "an acknowledgement names a QP that is not in RTS"},
  {kTimeoutRetries, 0x40, kRequesterRx + 66, "no acknowledgement came, and the timeout retries are used up"},
  {kNakRetries, 0x48, kRequesterRx + 65, "the retries after sequence errors are used up"},
  {kRendezvousInvalidQp, 0x49, kRendezvous + 0, "a rendezvous request needs a QP in RTS on a port set up as advanced"},
  {kRendezvousWrongType, 0x4A, kRendezvous + 1, "a write rendezvous needs a SEND_RDV peer, and a read a READ_RDV_ENDP one"},
  {kRendezvousIndex, 0x4B, kUnchecked, "a rendezvous request lies beyond this ring; the peer's dest_wq_size must be its size"},
  {kDoorbellInvalidQp, 0x41, kDoorbell + 0, "a doorbell names a QP that is not in RTS; it takes the hardware number, not the verbs qp_num"},
  {kDoorbellAsid, kUnchecked, kDoorbell + 1, "a doorbell names a QP of another address space"},
  {kDoorbellTrust, 0x42, kDoorbell + 2, "a user doorbell names a secured QP"},
  {kDoorbellIndex, 0x43, kDoorbell + 3, "a doorbell's producer index is out of range: Gaudi2's wraps at the ring size, and Gaudi3's runs free, at most one ring ahead"},
  {kDoorbellReadWq, 0x44, kDoorbell + 4, "a READ_RDV_ENDP QP takes no doorbells"},
  {kCongestionInvalidQp, 0x41, kCcDoorbell + 0, "a congestion message names a QP that is not in RTS"},
  {kScheduledInvalidQp, 0x45, kTx + 64, "the QP's context was cleared while it waited for its turn"},
  {kPatcherInvalidQp, kUnchecked, kPatcher + 0, "a descriptor enables a port on which its QP is not in RTS; it takes the collective id, without the odd port's offset"},
  {kPatcherAsid, kUnchecked, kPatcher + 1, "a descriptor names a QP of another address space"},
  {kPatcherTrust, kUnchecked, kPatcher + 2, "a user's descriptor names a secured QP"},
  {kPatcherRefusal, kUnchecked, kPatcher + 63, "what the patcher does with this is not public, so hblsim refuses it"},
  {kReceiveIndex, 0x11, off(kRequesterRx + 25), "the RWQE's index is not the low 8 bits of its ring slot"},
  {kReceiveOpcodeWriteWq, 0x12, kRequesterRx + 26, "the RWQE's opcode is not one that a write WQ takes"},
  {kReceiveOpcodeRendezvousWq, 0x13, kRequesterRx + 27, "the RWQE's opcode is not one that a SEND_RDV WQ takes"},
  {kReceiveWriteEmpty, off(0x15), kUnchecked, "a write's RWQE has size 0"},
  {kReceiveStrideEmpty, off(0x16), kUnchecked, "a stride write's RWQE has size 0"},
  {kReceiveWriteTooLarge, off(0x17), off(kRequesterRx + 31), "a write's RWQE has a size above 1 GiB"},
  {kReceiveStrideTooLarge, off(0x18), off(kRequesterRx + 32), "a stride write's RWQE has a size above 1 GiB"},
  {kRendezvousOnWrongWq, 0x46, kTx + 65, "only a WRITE, RECV_RDV or READ_RDV QP may ask for a rendezvous"},
  {kOpcodeWriteWq, 0x80, kTx + 0, "a write WQ takes opcodes 0 and 2-6, and on Gaudi3 7 and 8; raw send, QoS update and opcodes 9-15 are not supported"},
  {kOpcodeRendezvousWq, 0x81, kTx + 1, "a SEND_RDV WQ takes opcodes 0 and 2-4 on Gaudi2, and 0, 2 and 8 on Gaudi3"},
  {kOpcodeReadWq, 0x82, kTx + 2, "a READ_RDV_ENDP WQ takes only its peer's read requests"},
  {kOpcodeAbove15, 0xA1, kTx + 59, "the SWQE's opcode is above 15"},
  {kWriteEmpty, off(0x84), kUnchecked, "a write has size 0"},
  {kStrideEmpty, off(0x85), kUnchecked, "a stride write has size 0"},
  {kRendezvousEmpty, 0x87, kTx + 7, "a rendezvous has size 0"},
  {kWriteTooLarge, off(0x88), off(kTx + 8), "a write is larger than 1 GiB"},
  {kStrideTooLarge, off(0x89), off(kTx + 9), "a stride write is larger than 1 GiB"},
  {kPeerRingTooSmall, 0x8A, kTx + 10, "a rendezvous needs a peer ring (dest_wq_size) of at least 32 entries on Gaudi2, and 16 on Gaudi3; nic.legacy_checks allows 4"},
  {kWriteRendezvousSize, 0x8B, kTx + 11, "a write rendezvous must have size 16; in a 64-byte entry, 48 on Gaudi2 and 28 on Gaudi3"},
  {kReadRendezvousSize, off(0x8C), off(kTx + 12), "a read rendezvous is larger than 1 GiB"},
  {kInlineSize, undefined(0x8D), undefined(kTx + 13), "inline data has 16 bytes of room in a 32-byte entry, and 48 in a 64-byte one"},
  {kInlineOpcode, 0xAB, undefined(kTx + 3), "only a linear write or a write rendezvous can be inline"},
  {kInlineReadRendezvous, 0xA5, kTx + 56, "a read rendezvous cannot be inline"},
  {kStrideInNarrowWq, 0x8F, kTx + 14, "a stride write needs 64-byte entries"},
  {kStrideSizeZero, undefined(0xAC), undefined(kTx + 61), "the stride size is 0"},
  {kSizeBelowStride, off(0x92), off(kTx + 16), "the size is below the stride size"},
  {kReservedBit, 0x90, kUnchecked, "bit 7 of the SWQE is reserved and must be 0"},
  {kSendIndex, 0x91, kUnchecked, "the SWQE's index is not the low 8 bits of its ring slot"},
  {kWideningMisaligned, 0x93, undefined(kTx + 17), "widening needs a source address and size that are multiples of 2, and a destination that is a multiple of 4"},
  {kWideningOpcode, 0x94, kTx + 18, "this opcode cannot widen"},
  {kReductionNotEnabled, off(0xA4), kUnchecked, "reduction bits are set without the enable bit"},
  {kReductionUndefined, 0xAB, kTx + 60, "the reduction's data type, operation or down-conversion is undefined"},
  {kPartialElement, undefined(0xAC), undefined(kTx + 61), "a reduction's size or stride size is not a whole number of elements"},
  {kConversionMisaligned, kUnchecked, undefined(kTx + 24), "down-conversion needs a source address and size that are multiples of 4"},
  {kSolicited, 0xAD, kUnchecked, "the solicited-event bit is for raw Ethernet QPs"},
  {kFetchAddSize, kUnchecked, kTx + 57, "a fetch-add must have size 0"},
  {kFetchAddMisaligned, kUnchecked, kTx + 58, "a fetch-add's address must be a multiple of 4"},
  {kUnsupportedFlag, kUnchecked, kTx + 60, "hblsim does not support the read-clear and sob_ctl bits"},
  {kPlainOpcode, kUnchecked, kTx + 22, "a port that is not set up as advanced takes only linear writes"},
  {kPlainConversion, kUnchecked, kTx + 23, "conversion and widening need a port that is set up as advanced"},
  {kTunnelEmpty, 0xAF, undefined(kTx + 62), "the QP's encapsulation has no header; was it destroyed?"},
};
// clang-format on

constexpr bool rows_follow_enum() {
  for (std::size_t i = 0; i < std::size(kRows); ++i) {
    if (kRows[i].error != static_cast<QpError>(i)) return false;
  }
  return kRows[std::size(kRows) - 1].error == kTunnelEmpty;
}
static_assert(rows_follow_enum());

Check check_of(Chip chip, QpError error) {
  const Row& row = kRows[static_cast<std::size_t>(error)];
  return chip == Chip::kGaudi2 ? row.gaudi2 : row.gaudi3;
}

}  // namespace

std::uint32_t syndrome(Chip chip, QpError error) { return check_of(chip, error).syndrome; }

bool Checks::on(QpError error) const {
  const Check check = check_of(chip, error);
  if (check.syndrome == kUnchecked) return false;
  if (!legacy) return check.action == Action::kFails;
  return chip == Chip::kGaudi2 || error != kRendezvousEmpty;
}

// 0.1 numbered Gaudi2's second group of TX checks from 0xB0, with no gap at 0xA6.
std::uint32_t Checks::syndrome(QpError error) const {
  const std::uint32_t code = hblsim::syndrome(chip, error);
  if (!legacy || chip != Chip::kGaudi2 || code < 0xA0 || code == kUnchecked) return code;
  return code + (code < 0xA6 ? 0x10 : 0x0F);
}

bool Checks::lets_undefined_pass(QpError error) const {
  return !legacy && check_of(chip, error).action == Action::kUndefined;
}

void ErrorPicker::take(QpError error) {
  if (checks_.on(error) && checks_.syndrome(error) < checks_.syndrome(error_)) error_ = error;
  if (checks_.lets_undefined_pass(error)) undefined_ = error;
}

std::string_view describe(QpError error) { return kRows[static_cast<std::size_t>(error)].text; }

}  // namespace hblsim
