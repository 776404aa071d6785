// An open device, and the owner of everything made on it.
#pragma once

#include <unordered_map>

#include "formats/abi/next.h"
#include "formats/next/rings.h"
#include "provider/common/basic_context.h"

namespace hblsim::provider::next {

namespace abi = formats::abi::next;
namespace hw = formats::next;

class Ah;
class Cq;
class Mr;
class Mw;
class Pd;
class Qp;
class ReceiveRing;
class SendRing;
class Srq;
class Xrcd;

// Memory of the driver's. Linux gives a process some 65,000 mappings, fewer than a card has rings,
// so past a share of those a ring is mapped only when it is first used.
class RingMemory {
 public:
  RingMemory(const Kernel& kernel, std::uint64_t handle, std::size_t bytes = kPageBytes);
  ~RingMemory();
  RingMemory(const RingMemory&) = delete;
  RingMemory& operator=(const RingMemory&) = delete;

  std::uint8_t* data() const {
    if (mapping_.data() == nullptr) mapping_ = Mapping(kernel_, handle_, bytes_);
    return mapping_.data();
  }

 private:
  const Kernel& kernel_;
  std::uint64_t handle_;
  std::size_t bytes_;
  mutable Mapping mapping_;
};

class Context : public BasicContext<Context> {
 public:
  Context(VerbsDevice& device, int command_fd, bool direct);
  ~Context();

  // Bits of abi::capability.
  std::uint64_t capabilities() const { return grant_.capabilities; }

  // The card sees everything that was written before.
  void ring(hw::doorbell::Kind kind, std::uint32_t number, std::uint32_t index) const;

  // By the numbers that CQEs give.
  std::unordered_map<std::uint32_t, SendRing*> send_rings;
  std::unordered_map<std::uint32_t, ReceiveRing*> receive_rings;

  Owned<Pd> pds;
  Owned<Mr> mrs;
  Owned<Mw> mws;
  Owned<Ah> ahs;
  Owned<Xrcd> xrcds;
  Owned<Cq> cqs;
  Owned<Srq> srqs;
  Owned<Qp> qps;

 private:
  abi::GetContextReply grant_{};
  Mapping doorbell_;
};

std::span<const Verb> verbs();

}  // namespace hblsim::provider::next
