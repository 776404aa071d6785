// Programs' timers, in simulated time.
#pragma once

#include <sys/types.h>

#include <functional>

#include "driver_shim/channel/messages.h"
#include "driver_shim/host/program_clock.h"
#include "driver_shim/kernel/syscalls.h"

namespace hblsim::host {

// An alarm or a POSIX timer.
class SignalTimer {
 public:
  SignalTimer(ProgramClock& clock, pid_t pid, std::function<void()> before_signal);

  const channel::TimerSetting& setting() const { return setting_; }
  void set(const channel::TimerSetting& setting);

 private:
  void expire();

  pid_t pid_;
  std::function<void()> before_signal_;
  channel::TimerSetting setting_;
  ProgramTimer timer_;
};

// What timerfd_create opens. It causes no event while an expiry is unread.
class TimerFile final : public kernel::File {
 public:
  explicit TimerFile(ProgramClock& clock) : timer_(clock, [this] { on_readiness(); }) {}

  channel::TimerSetting setting() const;
  void set(const channel::TimerSetting& setting);

  std::string path() const override { return "anon_inode:[timerfd]"; }
  int ioctl(kernel::Process& caller, std::uint32_t request, std::uint64_t argument) override;
  int mmap(kernel::Process& caller, std::uint64_t offset, std::uint64_t bytes, int flags,
           kernel::Mapping& result) override;
  int read(kernel::Process& caller, std::uint64_t address, std::uint64_t bytes,
           std::uint64_t& bytes_read) override;
  bool readable() const override { return setting_.due <= timer_.now(); }
  void release(std::function<void()> done) override;

 private:
  std::int64_t expiries() const;

  channel::TimerSetting setting_;  // `due` is the first unread expiry
  ProgramTimer timer_;
};

}  // namespace hblsim::host
