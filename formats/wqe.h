// What the work queue entries of all Gaudi generations share. A work request is a send entry
// (SWQE) and a receive entry (RWQE) at the same ring index, both on the requester.
#pragma once

#include "formats/field.h"

namespace hblsim::formats {

namespace opcode {
inline constexpr unsigned kNop = 0;
inline constexpr unsigned kSend = 1;  // raw Ethernet, not for users
inline constexpr unsigned kWrite = 2;
inline constexpr unsigned kLocalStride = 3;
inline constexpr unsigned kStride = 4;
inline constexpr unsigned kWriteRendezvous = 5;
inline constexpr unsigned kReadRendezvous = 6;
inline constexpr unsigned kQosUpdate = 7;  // Gaudi2
inline constexpr unsigned kFetchAdd = 7;   // Gaudi3
inline constexpr unsigned kDualStride = 8;
inline constexpr unsigned kFetchAddWrite = 9;
}  // namespace opcode

// Bits of a completion type.
namespace completion {
inline constexpr unsigned kSyncObject = 1;
inline constexpr unsigned kCqe = 2;
}  // namespace completion

namespace swqe {
inline constexpr std::size_t kBytes = 32;
inline constexpr std::size_t kWideBytes = 64;
inline constexpr std::size_t kInlineOffset = 16;

inline constexpr Field kOpcode{0, 5};
inline constexpr Field kInline{30, 1};
inline constexpr Field kAckRequest{31, 1};
inline constexpr Field kSize{32, 32};
inline constexpr Field kLocalAddress{64, 64};
inline constexpr Field kInlineRemoteAddress{64, 64};
inline constexpr Field kRemoteAddress{128, 64};
inline constexpr Field kTag{192, 32};
inline constexpr Field kSignalWord{224, 32};  // the remote completion, as it travels
inline constexpr Field kCompletionType{254, 2};

// Only in 64-byte entries.
inline constexpr Field kStride1{256, 32};
inline constexpr Field kStride2{288, 32};
inline constexpr Field kStride3{320, 32};  // dual stride: remote stride 1
inline constexpr Field kStride4{352, 32};  // dual stride: remote stride 2
inline constexpr Field kCount1{384, 16};
inline constexpr Field kCount2{400, 16};
inline constexpr Field kCount3{416, 16};
inline constexpr Field kCount4{432, 16};
inline constexpr Field kStrideSize{448, 32};
}  // namespace swqe

namespace rwqe {
inline constexpr std::size_t kBytes = 16;

inline constexpr Field kOpcode{0, 5};
inline constexpr Field kIndex{8, 8};
inline constexpr Field kCompletionType{62, 2};
inline constexpr Field kSize{64, 32};
inline constexpr Field kTag{96, 32};
}  // namespace rwqe

namespace reduction {
enum class Type : std::uint8_t {
  kInt8 = 0,
  kInt16 = 1,
  kInt32 = 2,
  kUint8 = 3,
  kUint16 = 4,
  kUint32 = 5,
  kBf16 = 6,
  kFp32 = 7,
  kFp16 = 8,
  kFp16ToFp32 = 0xC,
  kBf16ToFp32 = 0xD,
};
enum class Operation : std::uint8_t { kAdd = 0, kSubtract = 1, kMin = 2, kMax = 3, kConvert = 7 };
enum class Rounding : std::uint8_t { kNearestEven = 0, kTowardZero = 1, kUp = 2, kDown = 3 };
enum class DownConvert : std::uint8_t { kNone = 0, kToFp16 = 2, kToBf16 = 3 };

// Where a chip's send entries hold the first three.
struct Fields {
  Field enable, type, operation, rounding;
};
}  // namespace reduction

}  // namespace hblsim::formats
