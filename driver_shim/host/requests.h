#pragma once

#include "driver_shim/host/file_releases.h"
#include "driver_shim/host/membership.h"
#include "driver_shim/host/run_state.h"

namespace hblsim::host {

// Carries out the requests of channel/messages.h.
class RequestServer {
 public:
  RequestServer(RunState& run, Membership& membership, FileReleases& releases)
      : run_(run), membership_(membership), releases_(releases) {}

  // Gives whether the thread goes on at once.
  bool execute(Thread& thread);
  // Gives whether the request was a notice.
  bool handle_notice(Thread& thread);
  // Sends the stores in the thread's slot on their way to the cards.
  void post_stores(Thread& thread, const kernel::CallStack& stack = {});

  std::uint64_t traps() const { return traps_; }

 private:
  bool call_driver(Thread& thread);
  channel::Reply open(Thread& thread);
  channel::Reply call_file(Thread& thread);
  std::int64_t use_timer(Thread& thread);
  std::int64_t ask_rdma_netlink(Process& process, const channel::Request& request);
  bool leave(Thread& thread);

  RunState& run_;
  Membership& membership_;
  FileReleases& releases_;
  std::uint64_t traps_ = 0;
};

}  // namespace hblsim::host
