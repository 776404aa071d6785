// A thread's side of lockstep: its turn, its clock, and its requests to the simulator.
#pragma once

#include <cstdint>

#include "driver_shim/channel/channel.h"
#include "driver_shim/preload/session.h"

namespace hblsim::preload {

using channel::Op;
using channel::Picoseconds;
using channel::Woke;

struct ThisThread {
  channel::Slot* slot = nullptr;
  int shim_depth = 0;
  bool stepped_outside = false;
  bool retired = false;             // it is exiting, and hooks leave it alone
  std::uint64_t activity = 0;       // grows whenever its clock moves or it makes a request
  std::uintptr_t trapped_code = 0;  // the instruction being emulated
};
extern constinit thread_local ThisThread self;

// Whether a hook should do more than call libc.
inline bool in_lockstep() { return session.joined && self.shim_depth == 0 && !self.retired; }

// Waits, if need be, until this thread has the turn, and lets it use its slot. The program's signal
// handlers are held back until the outermost Turn ends. Nothing here changes errno.
class Turn {
 public:
  Turn();
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
};

channel::Reply call(Op op, std::uint64_t a = 0, std::uint64_t b = 0, std::uint64_t c = 0,
                    std::uint64_t d = 0);
// Tells the checker something. The run goes on exactly as it would have without.
void notify(Op notice, std::uint64_t a = 0, std::uint64_t b = 0, std::uint64_t c = 0);

// Watches that were put in the slot apply to this wait.
Woke park(const channel::Wait& wait);
channel::Wait waiting_in(const char* what, Picoseconds deadline = channel::kNever);

Picoseconds local_time();
// Moves this thread's clock, and parks it if that puts it over `quantum` ahead of the model.
void charge(Picoseconds cost, Picoseconds quantum = settings().quantum);
// Parks this thread until the model, and every other thread, has reached its clock.
void catch_up();

// Gives up the turn, to do something whose effects the simulator learns by watching the run's
// processes until they all sleep. The thread takes turns again at its next Turn.
void step_outside(channel::Leaving why = channel::Leaving::kBriefly);
// Lets the simulator take in the threads, processes, signals or deaths just caused.
void let_others_settle(channel::Leaving why = channel::Leaving::kBriefly);

// Makes a blocking call without the turn.
template <class Call>
auto without_turn(Call blocking_call) {
  if (!in_lockstep()) return blocking_call();
  step_outside();
  const auto result = blocking_call();
  const Turn turn;
  return result;
}

// Does what the simulator has asked of a thread that is outside.
void run_errand_out_of_turn();

void prepare_thread_exits();
// In the child of a fork.
void forget_slot();

}  // namespace hblsim::preload
