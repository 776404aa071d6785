// What the encoder and the decoder of frames, and the RTL, must agree on.
#pragma once

#include <cstdint>

#include "formats/field.h"

namespace hblsim::frame {

inline constexpr std::uint16_t kIpv4EtherType = 0x0800;
inline constexpr std::uint16_t kIpv6EtherType = 0x86DD;
inline constexpr std::uint16_t kMacControlEtherType = 0x8808;
inline constexpr std::uint8_t kUdpProtocol = 17;
inline constexpr std::uint16_t kRocePort = 4791;

inline constexpr unsigned kSolicitedFlag = 0x80;
inline constexpr unsigned kBecnFlag = 0x40;
inline constexpr std::size_t kCnpReservedBytes = 16;

// In the BTH's acknowledge-request byte; all but the first are reserved in the standard.
inline constexpr unsigned kAckRequestFlag = 0x80;
inline constexpr unsigned kSignalFlag = 0x40;
inline constexpr unsigned kConsumerIndexFlag = 0x20;
inline constexpr unsigned kReductionFlag = 0x10;

// The RETH's address, under kReductionFlag.
inline constexpr formats::Field kReducedAddress{0, 50};
inline constexpr formats::Field kReductionType{50, 4};
inline constexpr formats::Field kReductionOperation{54, 3};
inline constexpr formats::Field kReductionRounding{57, 2};

}  // namespace hblsim::frame
