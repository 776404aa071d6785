// A thread's side of lockstep: its time slices, its clock, and its requests to the simulator.
#pragma once

#include <cstdint>
#include <cstring>
#include <ctime>

#include "driver_shim/channel/channel.h"
#include "driver_shim/preload/session.h"

namespace hblsim::preload {

using channel::Moment;
using channel::Op;
using channel::Picoseconds;
using channel::WakeReason;

struct ThisThread {
  channel::Slot* slot = nullptr;
  const channel::Slot* parent = nullptr;  // of the thread that started this one
  void** recovery = nullptr;  // where a system call that is being served goes at a bad address
  // If the call began before the process joined: when its timeout began, on the monotonic clock.
  const timespec* restarted_from = nullptr;
  bool unlocking = false;
  bool opening_rdma_netlink = false;  // between its socket and bind calls
  int shim_depth = 0;
  bool outside = false;
  bool retired = false;             // it is exiting, and the shim leaves it alone
  std::uint64_t activity = 0;       // grows whenever its clock moves or it makes a request
  std::uintptr_t trapped_code = 0;  // the instruction being emulated
};
extern constinit thread_local ThisThread self;

// Whether the program's call is to run on simulated time.
inline bool in_lockstep() { return session.joined && self.shim_depth == 0 && !self.retired; }

// Waits, if need be, for a time slice of this thread, and lets it use its slot. The program's
// signal handlers are held back until the outermost TimeSlice ends. Nothing here changes errno.
class TimeSlice {
 public:
  // The CPU time of a thread that may be spinning is not charged until that is known.
  enum class CpuTime : std::uint8_t { kCharge, kKeep };

  explicit TimeSlice(CpuTime cpu_time = CpuTime::kCharge);
  ~TimeSlice();
  TimeSlice(const TimeSlice&) = delete;
  TimeSlice& operator=(const TimeSlice&) = delete;

 private:
  bool starts_meter_ = false;
};

template <std::size_t kBytes>
void copy_text(channel::Text<kBytes>& into, const char* text) {
  const std::size_t length = strnlen(text, kBytes - 1);
  std::memcpy(into.data(), text, length);
  into[length] = '\0';
}

channel::Reply call(Op op, std::uint64_t a = 0, std::uint64_t b = 0, std::uint64_t c = 0,
                    std::uint64_t d = 0);
// Tells the checker something. The run goes on exactly as it would have without.
std::int64_t notify(Op notice, std::uint64_t a = 0, std::uint64_t b = 0, std::uint64_t c = 0,
                    std::uint64_t d = 0);

// Watches that were put in the slot apply to this wait.
WakeReason park(const channel::Wait& wait);
channel::Wait waiting_in(const char* what, Moment deadline = channel::kNoDeadline);

Moment local_time();
// Moves this thread's clock, and parks it if that puts it over `quantum` ahead of the model.
void charge(Picoseconds cost, Picoseconds quantum = settings().quantum);
// As charge(), for work that keeps the CPU from doing other work.
void spend(Picoseconds cost);
// Parks this thread until the model, and every other thread, has reached its clock.
void catch_up();

// Ends the time slice, to do something whose effects the simulator learns by watching the run's
// processes until they all sleep. The thread comes back at its next TimeSlice.
void leave_lockstep(channel::Leaving why = channel::Leaving::kBriefly);
// Lets the simulator take in the threads, processes, signals or deaths just caused.
void resync(channel::Leaving why = channel::Leaving::kBriefly);

// Makes a blocking call outside lockstep.
template <class Call>
auto outside_lockstep(Call blocking_call) {
  if (!in_lockstep()) return blocking_call();
  leave_lockstep();
  const auto result = blocking_call();
  const TimeSlice slice;
  return result;
}

// Does what the simulator has asked of a thread that is outside.
void serve_remote_call_outside();

}  // namespace hblsim::preload
