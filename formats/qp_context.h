// QP contexts as they lie in HBM, in Gaudi2's layout. Gaudi3's is not public, so it borrows this.
#pragma once

#include "formats/field.h"

namespace hblsim::formats {

namespace wq_type {
inline constexpr unsigned kWrite = 1;
inline constexpr unsigned kRead = 2;        // the endpoint of a read rendezvous
inline constexpr unsigned kRendezvous = 3;  // the sender of a write rendezvous
}  // namespace wq_type

namespace cc_mode {
inline constexpr unsigned kOff = 0;
inline constexpr unsigned kMeasured = 1;  // a window, and round trips reported in the CCQ
inline constexpr unsigned kFixedWindow = 2;
}  // namespace cc_mode

namespace requester {
inline constexpr std::size_t kBytes = 128;

inline constexpr Field kDestinationQpn{0, 24};
inline constexpr Field kRemoteKey{128, 32};
inline constexpr Field kDestinationIp{160, 32};
inline constexpr Field kDestinationMac{192, 48};
inline constexpr Field kNakRetries{240, 8};
inline constexpr Field kTimeoutRetries{248, 8};
inline constexpr Field kNextPsn{256, 24};            // NTS
inline constexpr Field kSendingBasePsn{288, 24};     // BCS
inline constexpr Field kSchedulerQueue{312, 8};      // 52 + priority
inline constexpr Field kOldestUnackedPsn{320, 24};   // ONA
inline constexpr Field kCompletingBasePsn{352, 24};  // BCC
inline constexpr Field kTimerGranularity{376, 7};
inline constexpr Field kBackPressure{383, 1};
inline constexpr Field kMarkedAcks{384, 24};
inline constexpr Field kLogPeerRing{408, 5};
inline constexpr Field kEncapId{413, 3};
inline constexpr Field kCq{440, 5};
inline constexpr Field kRttState{445, 2};
inline constexpr Field kEncapEnable{447, 1};
inline constexpr Field kWindow{448, 24};
inline constexpr Field kRttTimestamp{480, 25};
inline constexpr Field kRttPsn{512, 24};
inline constexpr Field kBurst{544, 22};
inline constexpr Field kAsid{566, 10};
inline constexpr Field kLastIndex{576, 22};
inline constexpr Field kExecutionIndex{608, 22};
inline constexpr Field kCi{640, 22};
inline constexpr Field kLocalPi{672, 22};
inline constexpr Field kRemotePi{704, 22};
inline constexpr Field kRemoteCi{736, 22};
inline constexpr Field kOldestRemotePi{768, 22};
inline constexpr Field kPsnsSinceAckRequest{800, 8};
inline constexpr Field kAckRequestFrequency{808, 8};
inline constexpr Field kPacingTime{832, 16};
inline constexpr Field kPsnsDelivered{864, 24};

// Gaudi3's patcher reads these. The driver sets the first two, and the patcher the rest.
inline constexpr Field kLagIndex{32, 6};
inline constexpr Field kLastInLag{38, 1};
inline constexpr Field kLastRank{39, 1};
inline constexpr Field kRank{40, 16};
inline constexpr Field kPatcherRemotePi{64, 22};  // the rendezvous requests that it has made

// Gaudi3's driver sets these, in places that are not published.
inline constexpr Field kLoopback{955, 1};  // the QP's frames come straight back to its port
inline constexpr Field kPlain{956, 1};     // only linear writes, with no conversion

// The model's own state, in bits for which no use is published. A driver leaves them zero.
inline constexpr Field kFirstUnsentPsn{896, 24};   // NTS at its furthest, before any rollback
inline constexpr Field kCompletingPsns{928, 24};   // the span of the entry at CI; 0 until read
inline constexpr Field kRetiring{952, 1};          // RWQEs are being read
inline constexpr Field kFenced{953, 1};            // a fetch-add is outstanding
inline constexpr Field kAwaitingPeerRoom{954, 1};  // a rendezvous would overfill the peer's ring
inline constexpr Field kFetchedValue{960, 32};     // the last fetch-add's result

inline constexpr Field kWqType{1007, 2};
inline constexpr Field kWideEntries{1009, 1};
inline constexpr Field kRawTransport{1010, 1};
inline constexpr Field kPriority{1011, 2};
inline constexpr Field kCcMode{1013, 2};
inline constexpr Field kMtu{1015, 2};  // log2(bytes) - 10
inline constexpr Field kWqWindow{1017, 2};
inline constexpr Field kTrust{1019, 2};
inline constexpr Field kInWork{1021, 1};
inline constexpr Field kError{1022, 1};
inline constexpr Field kValid{1023, 1};
}  // namespace requester

namespace responder {
inline constexpr std::size_t kBytes = 32;

enum class State : std::uint8_t { kOpen = 0, kClosed = 1, kResync = 2, kError = 3 };

inline constexpr Field kDestinationQpn{0, 24};
inline constexpr Field kPriority{26, 2};
inline constexpr Field kState{28, 2};
inline constexpr Field kLocalKey{32, 32};
inline constexpr Field kDestinationIp{64, 32};
inline constexpr Field kDestinationMac{96, 48};
inline constexpr Field kEcnCount{144, 5};
inline constexpr Field kRawTransport{149, 1};
inline constexpr Field kAsid{150, 10};
inline constexpr Field kPeerQpn{160, 24};  // the requester that a rendezvous feeds
inline constexpr Field kSchedulerQueue{184, 8};
inline constexpr Field kExpectedPsn{192, 24};
inline constexpr Field kTrust{216, 2};
inline constexpr Field kPlain{218, 1};  // Gaudi3: it serves no fetch-add
inline constexpr Field kEncapId{220, 3};
inline constexpr Field kEncapEnable{223, 1};
inline constexpr Field kCq{248, 5};
inline constexpr Field kPeerWideEntries{253, 1};
inline constexpr Field kLoopback{254, 1};  // Gaudi3
inline constexpr Field kValid{255, 1};
}  // namespace responder

}  // namespace hblsim::formats
