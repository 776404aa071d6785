// The driver data of `next`, an imagined chip. Its verbs are the RDMA core's own; these structures
// travel beside them as UHW_IN and UHW_OUT.
#pragma once

#include <cstdint>

#include "formats/next/rings.h"

namespace hblsim::formats::abi::next {

// Far from any real driver's, so that a provider for Gaudi declines the device.
inline constexpr std::uint32_t kAbiVersion = 100;

namespace capability = formats::next::capability;

struct Ring {
  std::uint64_t handle;  // for mmap; 0 if the program has no such ring
  std::uint32_t entries;
  std::uint32_t number;  // for doorbells
};

struct GetContextRequest {
  std::uint64_t direct;  // for Gaudi's direct verbs, which the driver refuses
};
struct GetContextReply {
  std::uint64_t capabilities;
  std::uint64_t doorbell_handle;
};

struct CreateCqReply {
  Ring ring;
  std::uint64_t index_handle;  // a page that starts with the producer index
  std::uint64_t strict;        // the card must hear at once of each entry that is consumed or seen
};

struct ResizeCqRequest {
  std::uint64_t consumed;  // the index of the first entry that the program has still to see
};
struct ResizeCqReply {
  Ring ring;                  // no handle if the CQ keeps the one that it has
  std::uint64_t first_index;  // the entries before it are in the rings before
};

struct CreateQpRequest {
  std::uint64_t capabilities;  // those that the program says it will use
};
struct CreateQpReply {
  Ring send;
  Ring receive;
};

struct CreateSrqRequest {
  std::uint64_t max_tag_ops;
};
struct CreateSrqReply {
  Ring receive;
  Ring tag_ops;
};

struct ModifySrqReply {
  Ring receive;  // no handle if the SRQ keeps the one that it has; else it holds the same entries
};

struct CreateAhReply {
  std::uint64_t mac;  // as a WQE has it
  std::uint32_t ipv4;
  ip::Kinds ip_kinds;
  Bytes<3> reserved;
};

}  // namespace hblsim::formats::abi::next
