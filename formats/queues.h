// Doorbells, completions, events and congestion messages. All generations share them.
#pragma once

#include "formats/field.h"

namespace hblsim::formats {

namespace doorbell {
inline constexpr std::size_t kBytes = 8;
inline constexpr Field kPi{0, 22};
inline constexpr Field kQpn{32, 24};
inline constexpr Field kPort{56, 8};  // ignored: the register page selects the port
}  // namespace doorbell

namespace cqe {
inline constexpr std::size_t kBytes = 16;
inline constexpr Field kQpn{0, 24};
inline constexpr Field kRequester{24, 1};
inline constexpr Field kValid{31, 1};  // software clears it; it is not a phase bit
inline constexpr Field kWqeIndex{32, 32};
inline constexpr Field kTag{64, 32};
inline constexpr Field kData{96, 32};  // responder: message size; requester: a fetch-add's result
}  // namespace cqe

namespace eqe {
inline constexpr std::size_t kBytes = 16;
inline constexpr Field kType{0, 4};
inline constexpr Field kValid{31, 1};
inline constexpr Field kSubject{32, 32};
inline constexpr Field kData{64, 32};

enum class Type : std::uint8_t {
  kCqError = 1,      // subject: CQ; data: its producer index
  kQpError = 2,      // subject: QPN; data: syndrome
  kLinkChange = 3,   // subject: timestamp; data: 1 up, 0 down
  kFifoOverrun = 5,  // subject: hardware FIFO
  kCcqEntry = 6,     // subject: congestion queue

  // Only on `next`, which raises those about CQs and receive queues on port 0. Its kQpError data is
  // the ibv_event_type: fatal (1), invalid request (2) or access error (3).
  kCompletion = 0,          // subject: an armed CQ
  kReceiveQueueLimit = 11,  // subject: the receive queue
  kLastWqe = 12,            // subject: a QP in error, which will take no more from its shared queue
  kSendQueueDrained = 13,   // subject: QPN
};
}  // namespace eqe

namespace ccq_entry {
inline constexpr std::size_t kBytes = 16;
inline constexpr Field kEcnCount{0, 24};
inline constexpr Field kPhase{29, 1};
inline constexpr Field kDrop{30, 1};
inline constexpr Field kValid{31, 1};
inline constexpr Field kQpn{32, 24};
inline constexpr Field kRtt{64, 24};
inline constexpr Field kPsnsDelivered{96, 24};
}  // namespace ccq_entry

namespace cc_message {
inline constexpr std::size_t kBytes = 16;
inline constexpr unsigned kTypeBbr = 0;
inline constexpr unsigned kTypeSwift = 1;

inline constexpr Field kBurst{0, 22};
inline constexpr Field kType{22, 2};
inline constexpr Field kSchedulerQueue{24, 8};
inline constexpr Field kWindow{32, 24};
inline constexpr Field kPacingTime{64, 16};
inline constexpr Field kQpn{96, 24};
inline constexpr Field kApplyBurst{120, 1};
inline constexpr Field kApplyQueue{121, 1};
inline constexpr Field kApplyWindow{122, 1};
inline constexpr Field kApplyPacing{123, 1};
}  // namespace cc_message

// The word written to a sync object.
namespace sync_word {
inline constexpr Field kValue{0, 15};
inline constexpr Field kLongValue{0, 24};
inline constexpr Field kLong{24, 1};
inline constexpr Field kAdd{31, 1};
}  // namespace sync_word

}  // namespace hblsim::formats
