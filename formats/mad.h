// The management datagrams (MADs) of InfiniBand's connection manager, from chapter 12 and annex A11
// of the specification's first volume. Everything is big-endian.
#pragma once

#include "formats/field.h"

namespace hblsim::formats::mad {

inline constexpr std::size_t kBytes = 256;
inline constexpr std::uint32_t kQpn = 1;
inline constexpr std::uint32_t kQkey = 0x8001'0000;
using Mad = Bytes<kBytes>;

// It starts `bit` bits below the top of its first byte.
struct Bits {
  unsigned byte;
  unsigned width;
  unsigned bit = 0;
};
struct Range {
  unsigned byte;
  unsigned bytes;
};

template <class T = std::uint64_t>
constexpr T get(std::span<const std::uint8_t> bytes, Bits field) {
  std::uint64_t value = 0;
  for (unsigned at = 8 * field.byte + field.bit, left = field.width; left-- != 0; ++at) {
    value = value << 1 | (bytes[at / 8] >> (7 - at % 8) & 1);
  }
  return static_cast<T>(value);
}
// The field must still be zero.
constexpr void set(std::span<std::uint8_t> bytes, Bits field, std::uint64_t value) {
  for (unsigned at = 8 * field.byte + field.bit, left = field.width; left-- != 0; ++at) {
    bytes[at / 8] |= static_cast<std::uint8_t>((value >> left & 1) << (7 - at % 8));
  }
}
constexpr std::span<const std::uint8_t> get(std::span<const std::uint8_t> bytes, Range range) {
  return bytes.subspan(range.byte, range.bytes);
}
// `value` must fit.
constexpr void set(std::span<std::uint8_t> bytes, Range range,
                   std::span<const std::uint8_t> value) {
  std::ranges::copy(value, bytes.subspan(range.byte).begin());
}

// The header. Its first word is the base version, the class, the class's version and the method.
inline constexpr Bits kKind{0, 32};
inline constexpr std::uint32_t kCmSend = 0x01'07'02'03;
inline constexpr Bits kTransaction{8, 64};
inline constexpr Bits kAttribute{16, 16};
inline constexpr Bits kModifier{20, 32};
inline constexpr unsigned kBody = 24;

enum class Message : std::uint8_t {
  kReq = 0x10,
  kMra,
  kRej,
  kRep,
  kRtu,
  kDreq,
  kDrep,
  kSidrReq,
  kSidrRep,
};

// The sender's and the receiver's. A REQ has only the first, and SIDR its request's id there.
inline constexpr Bits kLocalId{kBody, 32};
inline constexpr Bits kRemoteId{kBody + 4, 32};

// In an MRA or a REJ.
inline constexpr Bits kAnswers{kBody + 8, 2};
enum class Answers : std::uint8_t { kReq, kRep, kOther };

// What both a REQ and a REP say of their sender's QP.
struct Offer {
  Bits guid;
  Bits qpn;
  Bits psn;
  Bits responder_resources;
  Bits initiator_depth;
  Bits flow_control;
  Bits rnr_retry_count;
  Bits srq;
  std::array<Bits, 3> vendor;  // its bytes, highest first
  Range private_data;
};

namespace req {
inline constexpr Offer kOffer{.guid{kBody + 16, 64},
                              .qpn{kBody + 32, 24},
                              .psn{kBody + 44, 24},
                              .responder_resources{kBody + 35, 8},
                              .initiator_depth{kBody + 39, 8},
                              .flow_control{kBody + 43, 1, 7},
                              .rnr_retry_count{kBody + 50, 3, 5},
                              .srq{kBody + 51, 1, 4},
                              .vendor{{{kBody + 5, 8}, {kBody + 6, 8}, {kBody + 7, 8}}},
                              .private_data{kBody + 140, 92}};
inline constexpr Bits kService{kBody + 8, 64};
inline constexpr Bits kRemoteTimeout{kBody + 43, 5};
inline constexpr Bits kTransport{kBody + 43, 2, 5};
enum class Transport : std::uint8_t { kRc = 0, kUc = 1, kExtended = 3 };
inline constexpr Bits kLocalTimeout{kBody + 47, 5};
inline constexpr Bits kRetryCount{kBody + 47, 3, 5};
inline constexpr Bits kPkey{kBody + 48, 16};
inline constexpr Bits kMtu{kBody + 50, 4};
inline constexpr Bits kMaxRetries{kBody + 51, 4};
inline constexpr Bits kXrc{kBody + 51, 3, 5};  // 1, if the transport is kExtended
inline constexpr Bits kLids{kBody + 52, 32};
inline constexpr Range kLocalGid{kBody + 56, 16};
inline constexpr Range kRemoteGid{kBody + 72, 16};
inline constexpr Bits kFlowLabel{kBody + 88, 20};
inline constexpr Bits kTrafficClass{kBody + 92, 8};
inline constexpr Bits kHopLimit{kBody + 93, 8};
inline constexpr Bits kAckTimeout{kBody + 95, 5};
}  // namespace req

namespace rep {
inline constexpr Offer kOffer{.guid{kBody + 28, 64},
                              .qpn{kBody + 12, 24},
                              .psn{kBody + 20, 24},
                              .responder_resources{kBody + 24, 8},
                              .initiator_depth{kBody + 25, 8},
                              .flow_control{kBody + 26, 1, 7},
                              .rnr_retry_count{kBody + 27, 3},
                              .srq{kBody + 27, 1, 3},
                              .vendor{{{kBody + 15, 8}, {kBody + 19, 8}, {kBody + 23, 8}}},
                              .private_data{kBody + 36, 196}};
inline constexpr Bits kXrcQpn{kBody + 16, 24};  // in place of the offer's
}  // namespace rep

namespace mra {
inline constexpr Bits kServiceTimeout{kBody + 9, 5};
}

namespace rej {
inline constexpr Bits kInfoBytes{kBody + 9, 7};
inline constexpr Bits kReason{kBody + 10, 16};
inline constexpr Bits kGuid{kBody + 12, 64};  // the sender's, with kTimeout
inline constexpr Range kPrivateData{kBody + 84, 148};
enum class Reason : std::uint8_t {
  kTimeout = 4,
  kInvalidService = 8,
  kStale = 10,
  kConsumer = 28,
  kVendorOption = 35,
};
}  // namespace rej

namespace dreq {
inline constexpr Bits kRemoteQpn{kBody + 8, 24};
}

namespace sidr_req {
inline constexpr Bits kPkey{kBody + 4, 16};
inline constexpr Bits kService{kBody + 8, 64};
inline constexpr Range kPrivateData{kBody + 16, 216};
}  // namespace sidr_req

namespace sidr_rep {
inline constexpr Bits kStatus{kBody + 4, 8};
inline constexpr Bits kQpn{kBody + 8, 24};
inline constexpr Bits kService{kBody + 12, 64};
inline constexpr Bits kQkey{kBody + 20, 32};
inline constexpr Range kPrivateData{kBody + 96, 136};
enum class Status : std::uint8_t { kSuccess, kUnsupported, kRejected };
}  // namespace sidr_rep

// The start of a request's private data. An IPv4 address takes the last four bytes of its field.
namespace ip_header {
inline constexpr unsigned kBytes = 36;
inline constexpr Bits kIpVersion{1, 4};
inline constexpr Bits kSourcePort{2, 16};
inline constexpr Range kSource{4, 16};
inline constexpr Range kDestination{20, 16};
}  // namespace ip_header

// A subnet administrator's record of a path, which programs can read and set.
namespace path_record {
inline constexpr Bits kService{0, 64};
inline constexpr Range kDgid{8, 16};
inline constexpr Range kSgid{24, 16};
inline constexpr Bits kFlowLabel{44, 20, 4};
inline constexpr Bits kHopLimit{47, 8};
inline constexpr Bits kTrafficClass{48, 8};
inline constexpr Bits kReversible{49, 1};
inline constexpr Bits kPkey{50, 16};
inline constexpr std::array<Bits, 3> kSelectors{{{54, 2}, {55, 2}, {56, 2}}};
inline constexpr std::uint8_t kExactly = 2;
inline constexpr Bits kMtu{54, 6, 2};
inline constexpr Bits kPacketLifetime{56, 6, 2};
}  // namespace path_record

}  // namespace hblsim::formats::mad
