// With host.cpu_scale, measures the CPU time that a thread spends in the program's own code.
#pragma once

#include <ucontext.h>

#include <cstdint>

#include "driver_shim/channel/messages.h"

namespace hblsim::preload {

// The ways from the program into the shim. Each has a cost of its own, which is not the program's.
enum class Entry : std::uint8_t { kCall, kSignal, kPageFault, kProtectionFault, kSingleStep };

long cpu_time_ns();

// For a thread that has just joined. The first of a process measures the costs of entry.
void reset_cpu_meter();
// These give whether they changed anything.
bool start_cpu_meter();
bool stop_cpu_meter(Entry entry);
// What the meter has gathered since this was last called, scaled.
channel::Picoseconds take_cpu_time();

// Gives false if the fault is not one that reset_cpu_meter() made.
bool on_calibration_fault(ucontext_t& context);

}  // namespace hblsim::preload
