#include "driver_shim/host/tasks.h"

#include <dirent.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <set>
#include <string_view>

#include "driver_shim/host/posix.h"

namespace hblsim::host {
namespace {

// The text after "NAME:\t" in a status file.
const char* field(const std::string& status, std::string_view name) {
  const std::size_t at = status.find(fmt::format("\n{}:\t", name));
  return at == std::string::npos ? "" : &status[at + name.size() + 3];
}

std::vector<pid_t> numbered_entries(const std::string& folder) {
  std::vector<pid_t> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(folder.c_str()), closedir);
  while (const dirent* entry = entries ? readdir(entries.get()) : nullptr) {
    if (const pid_t number = std::atoi(entry->d_name); number > 0) numbers.push_back(number);
  }
  return numbers;
}

void add_children(pid_t pid, pid_t tid, std::vector<pid_t>& found) {
  static const bool listed = access("/proc/thread-self/children", F_OK) == 0;
  if (listed) {
    const std::string text = read_text(fmt::format("/proc/{}/task/{}/children", pid, tid));
    char* rest = const_cast<char*>(text.c_str());
    while (const auto child = static_cast<pid_t>(std::strtol(rest, &rest, 10)))
      found.push_back(child);
  } else if (pid == tid) {
    for (const pid_t other : numbered_entries("/proc")) {
      const std::string status = read_text(fmt::format("/proc/{}/status", other));
      if (std::atoi(field(status, "PPid")) == pid) found.push_back(other);
    }
  }
}

bool is_own_output(const struct stat& file) {
  return std::ranges::any_of(std::array{STDOUT_FILENO, STDERR_FILENO}, [&](int fd) {
    struct stat own {};
    return fstat(fd, &own) == 0 && own.st_dev == file.st_dev && own.st_ino == file.st_ino;
  });
}

struct KnownCall {
  long number;
  const char* name;
  Sleep::Kind kind;
};
constexpr std::array<KnownCall, 19> kKnownCalls{{
    {SYS_wait4, "wait", Sleep::Kind::kPassive},
    {SYS_waitid, "wait", Sleep::Kind::kPassive},
    {SYS_pause, "pause", Sleep::Kind::kPassive},
    {SYS_rt_sigsuspend, "sigsuspend", Sleep::Kind::kPassive},
    {SYS_rt_sigtimedwait, "sigwait", Sleep::Kind::kReactive},
    {SYS_futex, "a futex", Sleep::Kind::kReactive},
    {SYS_flock, "flock", Sleep::Kind::kReactive},
    {SYS_fcntl, "fcntl", Sleep::Kind::kReactive},
    {SYS_openat, "open", Sleep::Kind::kReactive},
    {SYS_read, "a read", Sleep::Kind::kReactive},
    {SYS_write, "a write", Sleep::Kind::kReactive},
    {SYS_writev, "a write", Sleep::Kind::kReactive},
    {SYS_poll, "poll", Sleep::Kind::kListening},
    {SYS_ppoll, "poll", Sleep::Kind::kListening},
    {SYS_pselect6, "select", Sleep::Kind::kListening},
    {SYS_accept4, "accept", Sleep::Kind::kListening},
    {SYS_nanosleep, "a sleep", Sleep::Kind::kTimed},
    {SYS_clock_nanosleep, "a sleep", Sleep::Kind::kTimed},
    {SYS_restart_syscall, "a sleep", Sleep::Kind::kTimed},
}};

}  // namespace

Task Task::look_up(pid_t pid, pid_t tid) {
  const std::string status = read_text(fmt::format("/proc/{}/task/{}/status", pid, tid));
  Task task{pid, tid};
  switch (*field(status, "State")) {
    case '\0':
    case 'Z':
    case 'X':
      return task;
    case 'S':
      task.state = State::kAsleep;
      break;
    case 'T':
      task.state = State::kStopped;
      break;
    case 't':
      task.state = State::kInDebugger;
      break;
    default:
      task.state = State::kBusy;
  }
  task.switches = std::strtoull(field(status, "voluntary_ctxt_switches"), nullptr, 10) +
                  std::strtoull(field(status, "nonvoluntary_ctxt_switches"), nullptr, 10);
  return task;
}

std::vector<Task> list_tasks(std::vector<pid_t> roots) {
  std::vector<Task> tasks;
  std::set<pid_t> seen;
  while (!roots.empty()) {
    const pid_t pid = roots.back();
    roots.pop_back();
    if (!seen.insert(pid).second) continue;
    for (const pid_t tid : numbered_entries(fmt::format("/proc/{}/task", pid))) {
      const Task task = Task::look_up(pid, tid);
      if (task.state != Task::State::kGone) tasks.push_back(task);
      add_children(pid, tid, roots);
    }
  }
  std::ranges::sort(tasks, {}, &Task::tid);
  return tasks;
}

Sleep Sleep::of(const Task& task) {
  const std::string text = read_text(fmt::format("/proc/{}/task/{}/syscall", task.pid, task.tid));
  char* rest = nullptr;
  const long number = std::strtol(text.c_str(), &rest, 10);
  const auto* known = std::ranges::find(kKnownCalls, number, &KnownCall::number);
  if (rest == text.c_str() || known == kKnownCalls.end()) return {};
  Sleep sleep{known->kind, known->name};
  if (number == SYS_read || number == SYS_write || number == SYS_writev) {
    struct stat file {};
    stat(fmt::format("/proc/{}/fd/{}", task.pid, std::strtol(rest, nullptr, 16)).c_str(), &file);
    if (!S_ISFIFO(file.st_mode)) sleep.kind = Kind::kListening;
    if (number != SYS_read && is_own_output(file)) sleep.kind = Kind::kOutput;
  }
  return sleep;
}

std::string command_name(pid_t pid) {
  const std::string name = read_text(fmt::format("/proc/{}/comm", pid));
  return name.substr(0, name.find('\n'));
}

}  // namespace hblsim::host
