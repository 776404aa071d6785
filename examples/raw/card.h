// One Gaudi card, opened for direct verbs.
#pragma once

#include <infiniband/hbldv.h>

#include <chrono>
#include <vector>

#include "examples/raw/check.h"
#include "examples/raw/file.h"
#include "formats/abi/accel.h"
#include "formats/abi/rings.h"

namespace hbl {

namespace abi = hblsim::formats::abi;

// Opens the RDMA device hbl_<index>; with a null `attr`, as ibv_open_device does.
Handle<ibv_context> open_device(unsigned index, hbldv_ucontext_attr* attr);

class Card {
 public:
  explicit Card(unsigned index);

  abi::Generation generation() const { return generation_; }
  ibv_context* context() const { return context_.get(); }
  ibv_pd* pd() const { return pd_.get(); }

  // Internal ports are cabled to another card of the server; external ones have IP addresses.
  bool is_external(unsigned port) const;
  std::vector<unsigned> ports(bool external) const;

  void memory_request(abi::accel::MemoryArgs& args, const char* what) const;

  // Throws for an error that the NIC has reported. It never writes one to a CQ.
  void check_events() const;
  // Whether the NIC has touched an unmapped address since the last call.
  bool page_faulted() const;

  // Spins until `done` holds, or until `patience` is over. Throws if the NIC reports an error.
  template <class Done>
  bool wait_for(std::chrono::nanoseconds patience, Done done) const {
    constexpr unsigned kSpinsPerCheck = 16;
    std::chrono::steady_clock::time_point deadline;
    for (std::uint64_t spins = 1; !done(); ++spins) {
      if (spins % kSpinsPerCheck != 0) continue;
      check_events();
      const auto now = std::chrono::steady_clock::now();
      if (spins == kSpinsPerCheck) deadline = now + patience;
      if (now > deadline) return false;
    }
    return true;
  }

  template <class Done>
  void wait(const char* what, Done done) const {
    // Longer than a QP takes to give up at the default timeout, which is the better message.
    constexpr std::chrono::seconds kPatience{30};
    if (!wait_for(kPatience, done)) check(ETIMEDOUT, std::string("waiting for ") + what);
  }

 private:
  File accel_;
  Handle<ibv_context> context_;
  Handle<ibv_pd> pd_;
  abi::Generation generation_;
  unsigned port_count_;
};

}  // namespace hbl
