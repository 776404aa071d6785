// Work queue entry fields that only Gaudi3 has; formats/wqe.h has the rest.
#pragma once

#include "formats/wqe.h"

namespace hblsim::formats::gaudi3 {

inline constexpr std::uint16_t kPciDevice = 0x1060;

namespace swqe {
inline constexpr Field kSyncControl{7, 1};
inline constexpr Field kReductionEnable{16, 1};
inline constexpr Field kReductionOperation{17, 3};
inline constexpr Field kReductionRounding{20, 2};
inline constexpr Field kReductionType{22, 4};
inline constexpr Field kDownConvert{26, 2};
inline constexpr Field kReadClear{28, 1};
inline constexpr Field kCompress{29, 1};
inline constexpr Field kSyncId{224, 13};
inline constexpr Field kSyncGroup{237, 1};
inline constexpr Field kSyncManager{238, 3};
inline constexpr Field kSyncLong{251, 1};
inline constexpr Field kSyncCommand{252, 2};

// The free-running number of the peer's entry that a rendezvous fills.
inline constexpr Field kReadRemotePiLow{5, 11};
inline constexpr Field kReadRemotePiHigh{241, 11};
inline constexpr Field kWriteRemotePi{64, 22};

// A fetch-add's operand, in place of the tag.
inline constexpr Field kAddend{192, 8};
inline constexpr Field kCounterBits{200, 6};

inline constexpr reduction::Fields kReductionFields{kReductionEnable, kReductionType,
                                                    kReductionOperation, kReductionRounding};
}  // namespace swqe

namespace rwqe {
inline constexpr Field kSyncId{32, 13};
inline constexpr Field kSyncGroup{45, 1};
inline constexpr Field kSyncManager{46, 3};
inline constexpr Field kResultSlot{57,
                                   2};  // "sob_fifo": 1 or 3 sends a fetch-add's result to memory
inline constexpr Field kSyncLong{59, 1};
inline constexpr Field kSyncCommand{60, 2};
}  // namespace rwqe

namespace sync_command {
inline constexpr unsigned kClear = 0;
inline constexpr unsigned kSetToTag = 1;
inline constexpr unsigned kIncrement = 2;
inline constexpr unsigned kDecrement = 3;
}  // namespace sync_command

// A sync object's offset from the register base.
constexpr std::uint32_t sync_object_address(unsigned manager, unsigned group, unsigned id) {
  return 0x1E38'0000 + 0x40'0000 * manager + 0x1'0000 * group + 4 * id;
}

}  // namespace hblsim::formats::gaudi3
