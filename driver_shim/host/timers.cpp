#include "driver_shim/host/timers.h"

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "driver_shim/channel/futex.h"

namespace hblsim::host {
namespace {

channel::TimerSetting after(channel::TimerSetting setting, std::int64_t expiries) {
  if (expiries == 0) return setting;
  setting.due += expiries * setting.interval;
  if (setting.interval == 0 || setting.due > channel::kNoDeadline)
    setting.due = channel::kNoDeadline;
  return setting;
}

}  // namespace

SignalTimer::SignalTimer(ProgramClock& clock, pid_t pid, std::function<void()> before_signal)
    : pid_(pid), before_signal_(std::move(before_signal)), timer_(clock, [this] { expire(); }) {}

void SignalTimer::set(const channel::TimerSetting& setting) {
  setting_ = setting;
  setting_.due = std::max(setting.due, timer_.now());
  timer_.set(setting_.due);
}

void SignalTimer::expire() {
  setting_ = after(setting_, 1);
  timer_.set(setting_.due);
  if (setting_.signal == 0) return;
  before_signal_();
  siginfo_t info{};
  info.si_signo = setting_.signal;
  info.si_code = SI_TIMER;
  info.si_value.sival_ptr = reinterpret_cast<void*>(setting_.value);
  if (setting_.thread != 0) {
    channel::sys(SYS_rt_tgsigqueueinfo, pid_, setting_.thread, info.si_signo, &info);
  } else {
    channel::sys(SYS_rt_sigqueueinfo, pid_, info.si_signo, &info);
  }
}

std::int64_t TimerFile::expiries() const {
  if (!readable()) return 0;
  return setting_.interval == 0
             ? 1
             : 1 + static_cast<std::int64_t>((timer_.now() - setting_.due) / setting_.interval);
}

channel::TimerSetting TimerFile::setting() const { return after(setting_, expiries()); }

void TimerFile::set(const channel::TimerSetting& setting) {
  setting_ = setting;
  timer_.set(setting_.due);
  on_readiness();
}

int TimerFile::ioctl(kernel::Process& /*caller*/, std::uint32_t /*request*/,
                     std::uint64_t /*argument*/) {
  return ENOTTY;
}

int TimerFile::mmap(kernel::Process& /*caller*/, std::uint64_t /*offset*/, std::uint64_t /*bytes*/,
                    int /*flags*/, kernel::Mapping& /*result*/) {
  return ENODEV;
}

int TimerFile::read(kernel::Process& caller, std::uint64_t address, std::uint64_t bytes,
                    std::uint64_t& bytes_read) {
  const std::int64_t count = expiries();
  if (bytes < sizeof count) return EINVAL;
  if (count == 0) return EAGAIN;
  if (!caller.write(address, {reinterpret_cast<const std::uint8_t*>(&count), sizeof count})) {
    return EFAULT;
  }
  bytes_read = sizeof count;
  set(setting());
  return 0;
}

void TimerFile::release(std::function<void()> done) {
  timer_.set(channel::kNoDeadline);
  done();
}

}  // namespace hblsim::host
