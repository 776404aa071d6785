#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver_shim/host/process_reaper.h"
#include "driver_shim/host/scheduler.h"
#include "driver_shim/host/signal_catcher.h"

namespace hblsim::host {

// Sees a run to its end: exit statuses, timeouts, signals, and telling the user what goes on.
class Supervisor {
 public:
  Supervisor(kernel::System& system, const Params& params, Log& log, channel::Channel& channel,
             const Launch& launch, std::vector<Command> commands);

  Result run();

 private:
  enum class Stage : std::uint8_t {
    kRunning,
    kWindingDown,  // a rank has failed, or all have exited: the rest may finish by themselves
    kTerminating,  // they have been sent a signal
    kKilled,
  };

  // These two are safe in the middle of a time slice.
  void poll_events();
  void show_progress();

  void take_exit(unsigned rank, int wait_status);
  void take_signal(SignalCatcher::Caught caught);
  void check_for_end(bool moving);
  void enter(Stage stage, WallClock::duration allowed);
  void terminate();
  void kill_all();
  void fail(int status);
  void say(const std::string& message);
  void say_what_waits(const std::string& heading);
  Time model_timeout() const { return launch_.timeout - scheduler_.skipped(); }
  Time elapsed() const { return now() - system_.drain_time(); }

  kernel::System& system_;
  const Params& params_;
  Log& log_;
  channel::Channel& channel_;
  const Launch& launch_;
  std::vector<Command> commands_;
  SignalCatcher signals_;
  ProcessReaper reaper_;
  Scheduler scheduler_;

  std::vector<pid_t> pids_;  // of each rank, while it lives
  std::size_t ranks_left_;
  bool all_gone_ = false;
  std::optional<int> status_;
  std::string failure_;
  int stop_signal_ = 0;

  Stage stage_ = Stage::kRunning;
  WallClock::time_point stage_ends_;
  Time stage_began_{0};

  std::uint32_t notifications_seen_ = 0;
  WallClock::time_point next_poll_;
  std::optional<WallClock::time_point> interrupted_at_;
  WallClock::time_point started_ = WallClock::now();
  WallClock::time_point moved_at_ = started_;
  WallClock::time_point told_at_ = started_;
  std::uint64_t progress_seen_ = 0;
  bool told_stuck_ = false;
  unsigned messages_ = 0;
};

}  // namespace hblsim::host
