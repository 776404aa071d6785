// Work queue entry fields that only Gaudi2 has; formats/wqe.h has the rest.
#pragma once

#include "formats/wqe.h"

namespace hblsim::formats::gaudi2 {

inline constexpr std::uint16_t kPciDevice = 0x1020;

namespace swqe {
inline constexpr Field kReserved{7, 1};
inline constexpr Field kIndex{8, 8};
inline constexpr Field kReduction{16, 13};
inline constexpr Field kReductionEnable{16, 1};
inline constexpr Field kReductionType{17, 4};
inline constexpr Field kReductionOperation{21, 2};
inline constexpr Field kReductionRounding{23, 2};
inline constexpr Field kSolicited{29, 1};
inline constexpr Field kSyncAddress{224, 27};
inline constexpr Field kSyncData{251, 2};
inline constexpr Field kSyncCommand{253, 1};

inline constexpr reduction::Fields kReductionFields{kReductionEnable, kReductionType,
                                                    kReductionOperation, kReductionRounding};
}  // namespace swqe

namespace rwqe {
inline constexpr Field kSyncCommand{31, 1};
inline constexpr Field kSyncAddress{32, 27};
inline constexpr Field kSyncData{59, 3};
}  // namespace rwqe

// What a WQE's address field holds to name sync object `id` of `dcore`.
constexpr std::uint32_t sync_object_address(unsigned dcore, unsigned id) {
  return 0x410'0000 + 0x20'0000 * dcore + 4 * id;
}

}  // namespace hblsim::formats::gaudi2
