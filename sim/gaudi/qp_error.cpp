#include "sim/gaudi/qp_error.h"

#include <iterator>

namespace hblsim {
namespace {

// A Gaudi3 syndrome is one of these sources plus a cause.
constexpr std::uint32_t kDoorbell = 0x000;
constexpr std::uint32_t kCcDoorbell = 0x100;
constexpr std::uint32_t kResponderRx = 0x200;
constexpr std::uint32_t kTx = 0x280;
constexpr std::uint32_t kRequesterRx = 0x300;
constexpr std::uint32_t kRendezvous = 0x380;

struct Row {
  QpError error;
  std::uint32_t gaudi2;
  std::uint32_t gaudi3;
  std::string_view text;
};

using enum QpError;

// clang-format off
constexpr Row kRows[] = {
  {kNone, kUnchecked, kUnchecked, "no error"},
  {kBadAckSyndrome, 0x04, kRequesterRx + 8, "an acknowledgement has an unknown syndrome"},
  {kRawMismatch, 0x0A, kResponderRx + 16, "a request names a raw Ethernet QP"},
  {kAckUnsent, 0x0F, kRequesterRx + 21, "the peer acknowledges a PSN that was never sent; was only one end reset?"},
  {kKeyMismatch, 0x10, kResponderRx + 23, "the sender's remote_key is not this QP's local_key"},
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
  {kReceiveIndex, 0x11, kRequesterRx + 25, "the RWQE's index is not the low 8 bits of its ring slot"},
  {kReceiveOpcodeWriteWq, 0x12, kRequesterRx + 26, "the RWQE's opcode is not one that a write WQ takes"},
  {kReceiveOpcodeRendezvousWq, 0x13, kRequesterRx + 27, "the RWQE's opcode is not one that a SEND_RDV WQ takes"},
  {kReceiveWriteEmpty, 0x15, kUnchecked, "a write's RWQE has size 0"},
  {kReceiveStrideEmpty, 0x16, kUnchecked, "a stride write's RWQE has size 0"},
  {kReceiveWriteTooLarge, 0x17, kRequesterRx + 31, "a write's RWQE has a size above 1 GiB"},
  {kReceiveStrideTooLarge, 0x18, kRequesterRx + 32, "a stride write's RWQE has a size above 1 GiB"},
  {kRendezvousOnWrongWq, 0x46, kTx + 65, "only a WRITE, RECV_RDV or READ_RDV QP may ask for a rendezvous"},
  {kOpcodeWriteWq, 0x80, kTx + 0, "a write WQ takes opcodes 0, 2-6 and 8, and on Gaudi3 7; raw send, QoS update and opcodes 9-15 are not supported"},
  {kOpcodeRendezvousWq, 0x81, kTx + 1, "a SEND_RDV WQ takes opcodes 0, 2-4 and 8"},
  {kOpcodeReadWq, 0x82, kTx + 2, "a READ_RDV_ENDP WQ takes only its peer's read requests"},
  {kOpcodeAbove15, 0xB1, kTx + 59, "the SWQE's opcode is above 15"},
  {kWriteEmpty, 0x84, kUnchecked, "a write has size 0"},
  {kStrideEmpty, 0x85, kUnchecked, "a stride write has size 0"},
  {kRendezvousEmpty, 0x87, kUnchecked, "a rendezvous has size 0"},
  {kWriteTooLarge, 0x88, kTx + 8, "a write is larger than 1 GiB"},
  {kStrideTooLarge, 0x89, kTx + 9, "a stride write is larger than 1 GiB"},
  {kPeerRingTooSmall, 0x8A, kTx + 10, "a rendezvous needs a peer ring of at least 4 entries"},
  {kWriteRendezvousSize, 0x8B, kTx + 11, "a write rendezvous must have size 16"},
  {kReadRendezvousSize, 0x8C, kTx + 12, "a read rendezvous is larger than 1 GiB"},
  {kInlineSize, 0x8D, kTx + 13, "inline data must be 16 bytes in a 32-byte entry, and 48 in a 64-byte one"},
  {kInlineOpcode, 0xBA, kTx + 3, "only a linear write or a write rendezvous can be inline"},
  {kInlineReadRendezvous, 0xB5, kTx + 56, "a read rendezvous cannot be inline"},
  {kStrideInNarrowWq, 0x8F, kTx + 14, "a stride write needs 64-byte entries"},
  {kStrideSizeZero, 0xBB, kTx + 61, "the stride size is 0"},
  {kSizeBelowStride, 0x92, kTx + 16, "the size is below the stride size"},
  {kReservedBit, 0x90, kUnchecked, "bit 7 of the SWQE is reserved and must be 0"},
  {kSendIndex, 0x91, kUnchecked, "the SWQE's index is not the low 8 bits of its ring slot"},
  {kWideningMisaligned, 0x93, kTx + 17, "widening needs a source address and size that are multiples of 2, and a destination that is a multiple of 4"},
  {kWideningOpcode, 0x94, kTx + 18, "only a linear write or a read rendezvous can widen"},
  {kReductionNotEnabled, 0xB4, kUnchecked, "reduction bits are set without the enable bit"},
  {kReductionUndefined, 0xBA, kTx + 60, "the reduction's data type, operation or down-conversion is undefined"},
  {kPartialElement, 0xBB, kTx + 61, "a reduction's size or stride size is not a whole number of elements"},
  {kConversionMisaligned, kUnchecked, kTx + 24, "down-conversion needs a source address and size that are multiples of 4"},
  {kSolicited, 0xBC, kUnchecked, "the solicited-event bit is for raw Ethernet QPs"},
  {kFetchAddSize, kUnchecked, kTx + 57, "a fetch-add must have size 0"},
  {kFetchAddMisaligned, kUnchecked, kTx + 58, "a fetch-add's address must be a multiple of 4"},
  {kUnsupportedFlag, kUnchecked, kTx + 60, "hblsim does not support the read-clear and sob_ctl bits"},
  {kTunnelEmpty, 0xBE, kTx + 62, "the QP's encapsulation has no header; was it destroyed?"},
};
// clang-format on

constexpr bool rows_follow_enum() {
  for (std::size_t i = 0; i < std::size(kRows); ++i) {
    if (kRows[i].error != static_cast<QpError>(i)) return false;
  }
  return kRows[std::size(kRows) - 1].error == kTunnelEmpty;
}
static_assert(rows_follow_enum());

}  // namespace

std::uint32_t syndrome(Chip chip, QpError error) {
  const Row& row = kRows[static_cast<std::size_t>(error)];
  return chip == Chip::kGaudi2 ? row.gaudi2 : row.gaudi3;
}

std::string_view describe(QpError error) { return kRows[static_cast<std::size_t>(error)].text; }

}  // namespace hblsim
