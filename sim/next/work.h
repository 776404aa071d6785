// The plain rules for a send entry: its checks, and the headers of its packets.
#pragma once

#include <cstdint>
#include <string_view>

#include "sim/core/packet.h"
#include "sim/next/qp.h"

namespace hblsim::next {

struct OpcodeMeaning {
  roce::Operation operation;
  hw::Completed completed;
};
OpcodeMeaning meaning_of(hw::Opcode opcode);

// One more than the limit, for an entry that is too long.
std::uint32_t request_bytes(const hw::SendWqe& entry);
// The entry, as one that is about to begin at the QP's next PSN.
SendRequest request_of(const Qp& qp, const hw::SendWqe& entry);

struct LocalError {
  hw::Status status = hw::Status::kSuccess;
  std::string_view why;
};
// All checks but those of its keys.
LocalError check(const Qp& qp, const hw::SendWqe& entry, const SendRequest& request,
                 std::uint64_t capabilities);

// Fills in the transport headers of the packet for the QP's next PSN, and returns the offset of its
// payload in the message. A read asks for all that is left of it.
std::uint32_t describe_packet(PacketHeader& packet, const Qp& qp, const hw::SendWqe& entry,
                              const SendRequest& request);

// The capabilities that a responder or a requester needs for a request.
std::uint64_t capabilities_for(const roce::Opcode& opcode);

}  // namespace hblsim::next
