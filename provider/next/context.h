// An open device, and the owner of everything made on it.
#pragma once

#include <unordered_map>

#include "formats/abi/next.h"
#include "formats/next/rings.h"
#include "provider/context.h"
#include "provider/error.h"

namespace hblsim::provider::next {

namespace abi = formats::abi::next;
namespace hw = formats::next;

class Ah;
class Cq;
class Mr;
class Pd;
class Qp;
class ReceiveRing;
class SendRing;
class Srq;
class Xrcd;

class Context {
 public:
  Context(VerbsDevice& device, int command_fd, bool direct);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  static Context& of(ibv_context* context) {
    return *static_cast<Context*>(library::provider_data(context));
  }

  ibv_context* verbs() const { return verbs_.get(); }
  const Kernel& kernel() const { return kernel_; }
  // Bits of abi::capability.
  std::uint64_t capabilities() const { return grant_.capabilities; }

  // The card sees everything that was written before.
  void ring(hw::doorbell::Kind kind, std::uint32_t number, std::uint32_t index) const;

  // Held by every verb that touches an object.
  std::mutex mutex;
  // By the numbers that CQEs give.
  std::unordered_map<std::uint32_t, SendRing*> send_rings;
  std::unordered_map<std::uint32_t, ReceiveRing*> receive_rings;

  Owned<Pd> pds;
  Owned<Mr> mrs;
  Owned<Ah> ahs;
  Owned<Xrcd> xrcds;
  Owned<Cq> cqs;
  Owned<Srq> srqs;
  Owned<Qp> qps;

 private:
  std::unique_ptr<ibv_context, void (*)(ibv_context*)> verbs_;
  Kernel kernel_;
  abi::GetContextReply grant_{};
  Mapping doorbell_;
};

std::span<const Verb> verbs();

// Runs a verb as guard() does, with the context locked.
template <class Body>
auto locked(const char* verb, ibv_context* verbs_context, Body body) {
  return guard(verb, [&] {
    Context& context = Context::of(verbs_context);
    const std::lock_guard lock(context.mutex);
    return body(context);
  });
}

}  // namespace hblsim::provider::next
