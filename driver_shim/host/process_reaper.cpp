#include "driver_shim/host/process_reaper.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "driver_shim/host/tasks.h"

namespace hblsim::host {
namespace {

using Report = ProcessReaper::Report;

constexpr char kKillAll = 'k';
constexpr char kNormalExit = 'g';
constexpr unsigned long kQueryPersonality = 0xffff'ffff;

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(),
                         [](const std::string& text) { return const_cast<char*>(text.c_str()); });
  return pointers;
}

[[noreturn]] void execute(const Command& command, const sigset_t& mask) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Device addresses can follow a program's pointers, and timing can follow device addresses.
  personality(personality(kQueryPersonality) | ADDR_NO_RANDOMIZE);
  for (int signal = 1; signal < NSIG; ++signal) {
    if (std::signal(signal, SIG_DFL) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  execvpe(command.path.c_str(), pointers_to(command.argv).data(),
          pointers_to(command.environment).data());
  const int error = errno;
  dprintf(STDERR_FILENO, "hblsim: cannot run '%s': %s\n", command.path.c_str(),
          std::strerror(error));
  _exit(error == ENOENT ? kNotFound : kCannotExecute);
}

// The reaper process's side.
class Reaper {
 public:
  Reaper(int socket, channel::Futex& notifications) : socket_(socket), attention_(notifications) {}

  void start(const std::vector<Command>& commands, const sigset_t& mask) {
    for (const Command& command : commands) {
      const auto rank = static_cast<unsigned>(ranks_.size());
      const pid_t pid = fork();
      if (pid == 0) execute(command, mask);
      if (pid < 0) {
        dprintf(STDERR_FILENO, "hblsim: cannot start rank %u: %s\n", rank, std::strerror(errno));
        send_report({Report::Kind::kExited, rank, W_EXITCODE(kSimulatorFailed, 0)});
      } else {
        send_report({Report::Kind::kStarted, rank, pid});
      }
      ranks_.push_back(pid);
    }
  }

  // Returns once the simulator has gone; true if it ended normally.
  bool serve() {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    const Fd exits(signalfd(-1, &children, SFD_NONBLOCK));
    for (;;) {
      signalfd_siginfo ignored{};
      while (read(exits.get(), &ignored, sizeof ignored) > 0) continue;
      reap();
      std::array<pollfd, 2> inputs{{{socket_, POLLIN, 0}, {exits.get(), POLLIN, 0}}};
      if (poll(inputs.data(), inputs.size(), -1) <= 0 || inputs[0].revents == 0) continue;
      char order = 0;
      // An unread report makes the first read after a close fail.
      if (read(socket_, &order, 1) < 0 && read(socket_, &order, 1) < 0) order = 0;
      kill_all();
      if (order != kKillAll) return order == kNormalExit;
    }
  }

 private:
  void send_report(const Report& report) {
    send(socket_, &report, sizeof report, MSG_NOSIGNAL);
    channel::post(attention_);
  }

  // Returns whether any child is left.
  bool reap() {
    for (int status = 0;;) {
      const pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
      if (pid == 0) return true;
      if (pid < 0) break;
      const auto rank = std::ranges::find(ranks_, pid);
      if (rank == ranks_.end()) continue;
      *rank = 0;
      send_report({Report::Kind::kExited, static_cast<unsigned>(rank - ranks_.begin()), status});
    }
    if (!std::exchange(all_gone_, true)) send_report({Report::Kind::kAllGone});
    return false;
  }

  void kill_all() {
    // One that we may not kill, or that is stuck in the kernel, is given up after a while.
    for (int round = 0; round < 5000 && reap(); ++round) {
      for (const Task& task : list_tasks({getpid()})) {
        if (task.pid != getpid()) kill(task.pid, SIGKILL);
      }
      usleep(1000);
    }
    if (!std::exchange(all_gone_, true)) send_report({Report::Kind::kAllGone});
  }

  int socket_;
  channel::Futex& attention_;
  std::vector<pid_t> ranks_;
  bool all_gone_ = false;
};

[[noreturn]] void run_reaper(int socket, const std::vector<Command>& commands,
                             const std::filesystem::path& folder, channel::Futex& notifications,
                             const sigset_t& mask) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_NAME, "hbl-reaper");
  std::signal(SIGCHLD, SIG_DFL);
  Reaper reaper(socket, notifications);
  reaper.start(commands, mask);
  // In a group of its own, it survives a signal to the simulator's.
  setpgid(0, 0);
  if (socket > 0) close_range(0, socket - 1, 0);
  close_range(socket + 1, ~0U, 0);
  if (!reaper.serve()) {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }
  _exit(0);
}

}  // namespace

ProcessReaper::ProcessReaper(const std::vector<Command>& commands,
                             const std::filesystem::path& folder, channel::Futex& notifications) {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()),
          "cannot start programs");
  socket_ = Fd(ends[0]);
  const Fd reapers_end(ends[1]);
  sigset_t all;
  sigset_t mask;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &mask);
  pid_ = fork();
  if (pid_ == 0) {
    socket_ = Fd();
    run_reaper(reapers_end.get(), commands, folder, notifications, mask);
  }
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  checked(pid_, "cannot start programs");
}

ProcessReaper::~ProcessReaper() {
  send(socket_.get(), &kNormalExit, 1, MSG_NOSIGNAL);
  socket_ = Fd();
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) continue;
}

std::optional<Report> ProcessReaper::next_report() {
  Report report{};
  const ssize_t bytes = socket_ ? recv(socket_.get(), &report, sizeof report, MSG_DONTWAIT) : -1;
  if (bytes < 0) return std::nullopt;
  if (bytes > 0) return report;
  socket_ = Fd();
  return Report{Report::Kind::kReaperDied};
}

void ProcessReaper::kill_all() { send(socket_.get(), &kKillAll, 1, MSG_NOSIGNAL); }

bool can_fix_addresses() {
  const int current = personality(kQueryPersonality);
  return personality(current | ADDR_NO_RANDOMIZE) >= 0 && personality(current) >= 0;
}

}  // namespace hblsim::host
