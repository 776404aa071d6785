// The messages of Gaudi3's direct patcher, which makes a WQE on each of several ports from one
// descriptor. A message is a run of 32-bit words in a FIFO; bit 0 is the lowest of its first word.
#pragma once

#include "formats/field.h"

namespace hblsim::formats::patcher {

inline constexpr std::size_t kWordBytes = 4;
inline constexpr std::uint32_t kShortFifoBytes = 256;
inline constexpr std::uint32_t kLongFifoBytes = 512;

// A message names a collective QP by its number on an even port.
inline constexpr std::uint32_t kOddPortQpOffset = 8192;
constexpr std::uint32_t qpn_on(unsigned port, std::uint32_t id) {
  return id + port % 2 * kOddPortQpOffset;
}

namespace command {
inline constexpr unsigned kPad = 0;
inline constexpr unsigned kSendReceive = 2;
inline constexpr unsigned kWrite = 3;
inline constexpr unsigned kVariableSizes = 4;
inline constexpr unsigned kStrided = 6;
inline constexpr unsigned kSetRanks = 8;
inline constexpr unsigned kSetLastRank = 9;
}  // namespace command

// The length of a message; 0 for a command that the direct patcher does not have.
constexpr unsigned words_of(unsigned code) {
  constexpr std::array<unsigned, 10> kWords{1, 0, 8, 12, 60, 0, 13, 0, 13, 2};
  return code < kWords.size() ? kWords[code] : 0;
}

inline constexpr Field kQp{0, 24};
inline constexpr Field kCommand{28, 4};

// kPad, in place of the QP. The one word counts as this many in the FIFO's consumer index.
inline constexpr Field kPadWords{20, 8};

// kSendReceive and kWrite. Sizes, strides and residues count units.
inline constexpr Field kReduction{32, 12};  // as bits 16 to 27 of the SWQE
inline constexpr Field kReductionType{38, 4};
inline constexpr Field kCompress{44, 1};
inline constexpr Field kReadClear{45, 1};
inline constexpr Field kAckRequest{46, 1};
inline constexpr Field kOpcode{47, 5};
inline constexpr Field kRankResidue{52, 12};
inline constexpr Field kRankStride{64, 32};
inline constexpr Field kPortSize{96, 24};
inline constexpr Field kPortResidue{120, 8};
inline constexpr Field kLocalBase{128, 64};
inline constexpr Field kPorts{192, 24};  // a bit for each port of the card
inline constexpr Field kUnit{216, 2};
inline constexpr Field kStrategy{218, 1};
inline constexpr Field kIgnoreRank{219, 1};
inline constexpr Field kIgnoreLag{220, 1};
inline constexpr Field kLocalSignal{224, 32};  // as the SWQE's last word

// kVariableSizes has its ports here.
inline constexpr Field kVariablePorts{128, 24};

// kWrite only.
inline constexpr Field kRemoteBase{256, 64};
inline constexpr Field kRemoteTag{320, 32};
inline constexpr Field kRemoteSignal{352, 32};

namespace unit {
inline constexpr unsigned kElement = 0;  // of the reduction's type, even with reduction off
inline constexpr unsigned k128Bytes = 1;
inline constexpr unsigned k256Bytes = 2;
}  // namespace unit

// kSetRanks: the rank of the card that `port` leads to.
constexpr Field rank_of(unsigned port) { return {32 + 16 * port, 16}; }
// kSetLastRank: a bit for each port that leads to the last rank.
inline constexpr Field kLastRankPorts{32, 24};

// Room for any message but kVariableSizes.
using Message = Bytes<words_of(command::kSetRanks) * kWordBytes>;

inline unsigned words_in(const Message& message) {
  return words_of(get<unsigned>(message, kCommand));
}
// What the message adds to the FIFO's consumer index.
inline unsigned words_counted(const Message& message) {
  const bool pads = get(message, kCommand) == command::kPad;
  return std::max(words_in(message), pads ? get<unsigned>(message, kPadWords) : 0);
}

}  // namespace hblsim::formats::patcher
