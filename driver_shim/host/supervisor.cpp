#include "driver_shim/host/supervisor.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>

namespace hblsim::host {
namespace {

using namespace std::chrono_literals;

// How long the other programs may go on after one has failed. That is ample for them to notice,
// through a closed socket or a QP's retries, and to say so themselves.
constexpr Time kSimulatedGrace = 30s;
constexpr auto kWallGrace = 10s;
constexpr auto kGraceAfterSignal = 3s;

constexpr auto kSecondInterrupt = 5s;
constexpr auto kProgressInterval = 10s;

double seconds(WallClock::duration span) { return std::chrono::duration<double>(span).count(); }

}  // namespace

Supervisor::Supervisor(kernel::System& system, const Params& params, Log& log,
                       channel::Channel& channel, const Launch& launch,
                       std::vector<Command> commands)
    : system_(system),
      params_(params),
      log_(log),
      channel_(channel),
      launch_(launch),
      commands_(std::move(commands)),
      signals_(channel.notifications),
      reaper_(commands_, launch.temporary_folder, channel.notifications),
      scheduler_(system, params, log, channel, reaper_.pid(), launch, [this] { poll_events(); }),
      pids_(commands_.size()),
      ranks_left_(commands_.size()) {}

Result Supervisor::run() {
  bool moving = true;
  while (!all_gone_ || scheduler_.has_threads() || (scheduler_.releasing() && moving) ||
         !scheduler_.in_sync()) {
    const bool timed =
        launch_.timeout != kNever && stage_ != Stage::kKilled && !scheduler_.releasing();
    moving =
        scheduler_.step(timed ? std::max(model_timeout() + system_.drain_time(), now()) : kNever);
    poll_events();
    check_for_end(moving);
  }
  Result result = scheduler_.result();
  result.status = status_.value_or(0);
  return result;
}

void Supervisor::poll_events() {
  const auto wall = WallClock::now();
  if (channel_.notifications == notifications_seen_ && wall < next_poll_) return;
  notifications_seen_ = channel_.notifications;
  next_poll_ = wall + 50ms;
  if (const auto caught = SignalCatcher::take()) take_signal(*caught);
  while (const auto report = reaper_.next_report()) {
    if (report->kind == ProcessReaper::Report::Kind::kStarted) {
      pids_[report->rank] = report->value;
    } else if (report->kind == ProcessReaper::Report::Kind::kExited) {
      take_exit(report->rank, report->value);
    } else {
      if (report->kind == ProcessReaper::Report::Kind::kReaperDied && !all_gone_) {
        say("the process that starts and reaps the programs has been killed");
        fail(kSimulatorFailed);
        kill_all();
      }
      all_gone_ = true;
      scheduler_.expect_changes();
    }
  }
  if (stage_ == Stage::kWindingDown && wall >= stage_ends_ && ranks_left_ > 0 && !all_gone_) {
    scheduler_.reproducibility().lose("programs were stopped after a span of wall time");
    terminate();
  } else if (stage_ == Stage::kTerminating && wall >= stage_ends_) {
    if (stop_signal_ != 0) fail(128 + stop_signal_);
    kill_all();
  }
  show_progress();
}

void Supervisor::take_exit(unsigned rank, int wait_status) {
  pids_[rank] = 0;
  --ranks_left_;
  const int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
  const int status = signal != 0 ? 128 + signal : WEXITSTATUS(wait_status);
  const std::string name = fmt::format(
      "rank {} ({})", rank, std::filesystem::path(commands_[rank].path).filename().string());
  const std::string fate =
      signal != 0 ? fmt::format("{} was killed by signal {} ({})", name, signal, strsignal(signal))
                  : fmt::format("{} exited with status {}", name, status);
  log_.print(Topic::kProcess, "{}", fate);
  if (stage_ < Stage::kTerminating && signal != 0 && signal != SIGINT && signal != SIGPIPE)
    say(fate);
  const bool sent = signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
  if (stage_ < Stage::kTerminating && sent && !scheduler_.saw_signals())
    scheduler_.reproducibility().lose(fate);
  if (status != 0 && !status_) failure_ = fate;
  if (status != 0) fail(status);
  if (stage_ == Stage::kRunning && (status != 0 || ranks_left_ == 0)) {
    enter(Stage::kWindingDown, kWallGrace);
    if (ranks_left_ == 0) scheduler_.expect_changes();
  }
}

void Supervisor::take_signal(SignalCatcher::Caught caught) {
  if (caught.from_terminal) {
    // The programs decide what one Ctrl-C means, and a debugger what any number do.
    if (std::ranges::any_of(commands_, &Command::is_debugger)) return;
    const auto wall = WallClock::now();
    const auto before = std::exchange(interrupted_at_, wall);
    if (!before || wall - *before > kSecondInterrupt) return;
  }
  scheduler_.reproducibility().lose(fmt::format("the run was stopped by signal {} ({})",
                                                caught.signal, strsignal(caught.signal)));
  stop_signal_ = caught.signal;
  if (caught.from_terminal) {
    fail(128 + caught.signal);
    kill_all();
  } else if (stage_ < Stage::kTerminating) {
    for (const pid_t pid : pids_) {
      if (pid > 0) kill(pid, caught.signal);
    }
    enter(Stage::kTerminating, kGraceAfterSignal);
  }
}

void Supervisor::check_for_end(bool moving) {
  if (all_gone_ || !scheduler_.in_sync() || stage_ == Stage::kKilled) return;
  if (launch_.timeout != kNever && scheduler_.has_threads() && !scheduler_.releasing() &&
      elapsed() >= model_timeout()) {
    // Once a rank has failed, its peers wait in vain, and time jumps to the limit.
    say_what_waits(failure_.empty() ? fmt::format("timed out after {:.3f} us of simulated time",
                                                  to_ns(launch_.timeout) / 1e3)
                                    : failure_ + "; stopping the programs that are left");
    fail(kTimedOut);
    kill_all();
  } else if (stage_ == Stage::kWindingDown) {
    const bool only_strays = ranks_left_ == 0 && !scheduler_.has_threads();
    const bool overdue = elapsed() - stage_began_ > kSimulatedGrace && !scheduler_.releasing();
    const bool stalled = WallClock::now() >= std::max(stage_ends_, moved_at_ + kWallGrace);
    if (!moving || only_strays || overdue || stalled) terminate();
  } else if (stage_ == Stage::kTerminating && ranks_left_ == 0 && stop_signal_ != 0) {
    stop_signal_ = 0;
    terminate();
  }
}

void Supervisor::enter(Stage stage, WallClock::duration allowed) {
  stage_ = stage;
  stage_ends_ = WallClock::now() + allowed;
  stage_began_ = elapsed();
  if (stage == Stage::kTerminating) scheduler_.stop_pacing();
}

void Supervisor::terminate() {
  if (stage_ == Stage::kWindingDown && (ranks_left_ > 0 || scheduler_.has_threads())) {
    say_what_waits(fmt::format("{}; stopping the programs that are left",
                               failure_.empty() ? "every rank has exited" : failure_));
  }
  for (const Task& task : list_tasks({reaper_.pid()})) {
    if (task.pid == reaper_.pid() || task.tid != task.pid) continue;
    kill(task.pid, SIGTERM);
    if (task.state == Task::State::kStopped) kill(task.pid, SIGCONT);
  }
  enter(Stage::kTerminating, kGraceAfterSignal);
  scheduler_.expect_changes();
}

void Supervisor::kill_all() {
  stage_ = Stage::kKilled;
  for (const channel::Slot& slot : channel_.slots) {
    const bool taken = slot.state > channel::SlotState::kClaimed;
    if (taken && slot.pid > 0) kill(slot.pid, SIGKILL);
  }
  reaper_.kill_all();
  scheduler_.expect_changes();
}

void Supervisor::fail(int status) {
  if (!status_) status_ = status;
}

void Supervisor::say(const std::string& message) {
  log_.note(fmt::format("run-{}", messages_++), message);
}

void Supervisor::say_what_waits(const std::string& heading) {
  std::string message = heading;
  for (const std::string& line : scheduler_.describe()) message += "\n  " + line;
  if (launch_.describe_model) {
    for (const std::string& line : launch_.describe_model()) message += "\n  " + line;
  }
  say(message);
}

void Supervisor::show_progress() {
  const auto wall = WallClock::now();
  if (interrupted_at_ && wall - *interrupted_at_ > 1s && scheduler_.has_threads()) {
    log_.note("interrupt", "the programs are still running; press Ctrl-C twice to kill them");
  }
  if (std::exchange(progress_seen_, scheduler_.progress()) != progress_seen_ ||
      !scheduler_.has_threads()) {
    moved_at_ = wall;
    told_stuck_ = false;
  }
  if (!scheduler_.has_threads()) told_at_ = wall;
  const auto stuck_after = std::chrono::duration_cast<WallClock::duration>(params_.stuck_after);
  if (!told_stuck_ && stuck_after > 0s && wall - moved_at_ > stuck_after) {
    told_stuck_ = !scheduler_.stopped_in_debugger();
    if (told_stuck_) {
      say_what_waits(
          fmt::format("nothing has moved for {:.0f} s of wall time", seconds(wall - moved_at_)));
    } else {
      moved_at_ = told_at_ = wall;
    }
  } else if (wall - told_at_ > kProgressInterval && wall - moved_at_ < 1s) {
    told_at_ = wall;
    if (tcgetpgrp(STDERR_FILENO) != getpgrp()) return;
    say(fmt::format("still running after {:.0f} s: {} time slices so far", seconds(wall - started_),
                    scheduler_.result().turns));
  }
}

}  // namespace hblsim::host
