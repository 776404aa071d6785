// Runs programs against a fake kernel, in lockstep with the model. See docs/reference/lockstep.md.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "driver_shim/kernel/syscalls.h"
#include "sim/config/param_table.h"
#include "sim/core/time.h"
#include "sim/probes/log.h"

namespace hblsim::host {

// What a program's actions cost in simulated time. Its computation is free, unless it has a scale.
struct Params {
  Time store = std::chrono::nanoseconds{50};
  Time load = std::chrono::nanoseconds{10};
  Time clock_read = std::chrono::nanoseconds{20};
  Time syscall = std::chrono::microseconds{1};
  Time socket_send = std::chrono::microseconds{5};
  double cpu_scale = 0;
  Time quantum = std::chrono::microseconds{1};
  Time poll_deadline_min = std::chrono::microseconds{2};
  Time poll_deadline_max = std::chrono::milliseconds{1};
  Time wake_interval{0};
  std::uint32_t tsc_mhz = 1000;
  bool trap_rdtsc = true;
  bool park_spinners = true;
  Time stuck_after = std::chrono::seconds{10};  // of wall time
  bool fast_paths = true;                       // it changes no result, and so is not a parameter

  // Under the keys "host.*".
  void declare(ParamTable& table);
};

struct Program {
  std::vector<std::string> argv;  // argv[0] is looked up in PATH
  unsigned copies = 1;
  std::vector<std::string> environment{};  // NAME=VALUE, over the launch's
};

// Where the simulator and the threads in lockstep run.
struct Cpu {
  enum class Mode : std::uint8_t { kAuto, kFixed, kNone };
  Mode mode = Mode::kAuto;
  unsigned number = 0;                    // for kFixed
  bool model_may_start_programs = false;  // as RTL can, with $system

  // Takes "auto", "none" or a number. Throws std::invalid_argument.
  static Cpu parse(std::string_view text);
};

// What a thread did in one time slice.
struct CpuSlice {
  std::uint32_t thread;  // counted as they join
  std::uint32_t rank;
  Time start;
  Time end;
  Time busy;  // with work, and not with polling
};

struct Launch {
  // Ranks count through the copies of each program in turn.
  std::vector<Program> programs;
  std::vector<std::string> environment;  // NAME=VALUE, over the simulator's own
  std::filesystem::path preload;         // libhblsim_preload.so
  std::vector<std::string> extra_preloads;
  Cpu cpu;
  Time timeout = kNever;  // of simulated time, less System::drain_time()
  // The checker sees each store before the program goes on, with its whole call stack. That
  // costs wall time, and changes nothing else.
  bool prompt_stores = false;
  // Removed with all in it if the simulator is killed, and so cannot do that itself.
  std::filesystem::path temporary_folder;
  // Lines that say what holds each QP, for when nothing has moved for long. May be empty.
  std::function<std::vector<std::string>()> describe_model;
  std::function<void(const CpuSlice&)> on_slice;  // may be empty
};

inline constexpr int kTimedOut = 124;
inline constexpr int kSimulatorFailed = 125;
inline constexpr int kCannotExecute = 126;
inline constexpr int kNotFound = 127;

struct Result {
  int status = 0;  // the first failing program's (128 + n for signal n), or one of those above
  bool reproducible = true;
  std::vector<std::string> reasons;  // why not
  std::uint64_t turns = 0;           // hand-offs to programs' threads
  std::uint64_t traps = 0;           // emulated instructions
  std::chrono::seconds skipped{0};   // idle time that passed for the programs, beyond now()
};

class Host {
 public:
  Host(kernel::System& system, const Params& params, Log& log)
      : system_(system), params_(params), log_(log) {}

  // Starts the programs and drives the simulation until they have ended and their files are
  // released; now() is then the run's length. Failures are explained on the log and show in the
  // status. SIGINT, SIGTERM and SIGHUP end the programs and return, so that the caller can clean
  // up.
  Result run(const Launch& launch);

 private:
  kernel::System& system_;
  Params params_;
  Log& log_;
};

}  // namespace hblsim::host
