// Sizes of the headers on the wire.
#pragma once

#include <cstdint>

namespace hblsim::formats::roce {

inline constexpr std::uint32_t kEthernetBytes = 14;
inline constexpr std::uint32_t kIpv4Bytes = 20;
inline constexpr std::uint32_t kUdpBytes = 8;
inline constexpr std::uint32_t kBthBytes = 12;
inline constexpr std::uint32_t kRethBytes = 16;
inline constexpr std::uint32_t kAethBytes = 4;
inline constexpr std::uint32_t kAtomicEthBytes = 28;
inline constexpr std::uint32_t kAtomicAckEthBytes = 8;
inline constexpr std::uint32_t kIcrcBytes = 4;
inline constexpr std::uint32_t kFcsBytes = 4;
inline constexpr std::uint32_t kMinFrameBytes = 64;

// Gaudi's own.
inline constexpr std::uint32_t kSignalHeaderBytes = 8;
inline constexpr std::uint32_t kStrideHeaderBytes = 40;
inline constexpr std::uint32_t kCiHeaderBytes = 4;

}  // namespace hblsim::formats::roce
