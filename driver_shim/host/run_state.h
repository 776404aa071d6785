#pragma once

#include <functional>

#include "driver_shim/host/files.h"
#include "driver_shim/host/host.h"
#include "driver_shim/host/model_clock.h"
#include "driver_shim/host/reproducibility.h"
#include "driver_shim/host/task_monitor.h"
#include "driver_shim/host/thread_handoff.h"
#include "driver_shim/host/thread_table.h"

namespace hblsim::host {

// What the scheduler and its parts share.
struct RunState {
  // `while_waiting` is called every few milliseconds of any wait, and must not change this state.
  RunState(kernel::System& kernel, const Params& costs, Log& run_log, channel::Channel& shared,
           pid_t reaper_pid, const std::function<void()>& while_waiting)
      : system(kernel),
        params(costs),
        log(run_log),
        channel(shared),
        reaper(reaper_pid),
        reproducibility(log),
        handoff({while_waiting, [this] { monitor.wait_until_idle(); }}),
        files(system, channel, [this] { table.wake_io(); }),
        table({channel, handoff, files, clock, log, system}, [this] { model.interrupt(); }),
        monitor(reaper, channel, table, while_waiting) {}

  kernel::System& system;
  const Params& params;
  Log& log;
  channel::Channel& channel;
  pid_t reaper;

  Reproducibility reproducibility;
  ModelClock model;
  ProgramClock clock{channel.skipped_s};
  ThreadHandoff handoff;
  Files files;
  ThreadTable table;
  TaskMonitor monitor;

  std::uint64_t moves = 0;     // time slices that did something, and runs of the model
  std::uint64_t progress = 0;  // grows with all that a person would call progress
  bool retest_wanted = false;  // something has moved since the waiters last tested
};

}  // namespace hblsim::host
