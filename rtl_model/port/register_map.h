// The AXI4-Lite registers of our RTL port, which are 64-bit words. hbl.svh is generated from this,
// and docs/reference/rtl-port.md gives each command's arguments.
#pragma once

#include <cstdint>

namespace hblsim::rtl::map {

// Each has 32 words.
enum class Page : std::uint8_t { kArguments, kCommands, kDoorbells, kCqIndices };

// A write to its word of Page::kCommands runs one, and then clears the arguments. The last two are
// writes to pages of their own.
enum class Command : std::uint8_t {
  kPort,
  kWorkQueues,
  kMmu,
  kRoots,
  kInvalidate,
  kEventQueue,
  kCq,
  kFifo,
  kTunnel,
  kRequester,
  kResponder,
  kLink,
  kDoorbell,
  kCqIndex,
};
inline constexpr unsigned kCommands = 14;

// The words that can be read.
enum class Status : std::uint8_t { kCauses = 128, kFaultAddress, kFaultAsid, kRefusal, kCounters };

enum class Cause : std::uint8_t { kEvent, kFault, kRefusal, kBusError };
enum class Refusal : std::uint8_t { kStride = 1, kReduction, kRendezvous, kOpcode };

enum class Counter : std::uint8_t {
  kTimeouts,
  kStaleAcks,
  kRequesterAccesses,
  kResponderAccesses,
  kContextMisses,
  kTlbHits,
  kTlbMisses,
  kMmuFaults,
};
inline constexpr unsigned kCounters = 8;

}  // namespace hblsim::rtl::map
