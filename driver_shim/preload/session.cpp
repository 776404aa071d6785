#include "driver_shim/preload/session.h"

#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "driver_shim/channel/version.h"
#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/hook.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/signals.h"
#include "driver_shim/preload/sync.h"

namespace hblsim::preload {

constinit Session session;

namespace {

[[gnu::used, gnu::retain]] constexpr auto kOwnStamp = channel::kStamp;

void become_new_image() {
  session.image = ++session.channel->images;
  // Where Yama is on, this lets the simulator do DMA even if it is not our ancestor.
  sys(SYS_prctl, PR_SET_PTRACER, session.simulator_pid);
}

// The child may arrive at any moment, so the parent must have nothing left to wait for.
void before_fork() {
  if (in_lockstep()) catch_up();
}

void after_fork_in_parent() {
  if (in_lockstep()) resync();
}

void after_fork_in_child() {
  if (!session.joined) return;
  become_new_image();
  session.joined_at_load = true;
  forget_waiters();
  forget_slot();
  const TimeSlice slice;
}

void at_exit(int /*status*/, void* /*unused*/) {
  if (in_lockstep()) leave_lockstep();
}

bool links_libibverbs() {
  const auto matches = [](dl_phdr_info* library, std::size_t, void*) {
    return std::strstr(library->dlpi_name, "/libibverbs.so") != nullptr ? 1 : 0;
  };
  return dl_iterate_phdr(matches, nullptr) != 0;
}

[[gnu::constructor]] void start() {
  if (attach() == nullptr) return;
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
  // Handlers run last first, so this follows the program's own and its libraries' destructors.
  on_exit(at_exit, nullptr);
  // Such a program is bound to open a card. Joining now puts all that it does first in lockstep.
  if (!session.joined && links_libibverbs()) {
    session.joined_at_load = true;
    join();
  }
}

channel::Channel* map_channel(const char* address) {
  unsigned pid = 0;
  unsigned fd = 0;
  std::uint64_t token = 0;
  if (std::sscanf(address, "%x:%x:%" SCNx64, &pid, &fd, &token) != 3) return nullptr;
  session.simulator_pid = static_cast<int>(pid);
  session.channel_fd = static_cast<int>(fd);
  const int file = open_simulator_fd(session.channel_fd, O_RDWR | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return nullptr;
  long mapped = -EINVAL;
  if (sys(SYS_lseek, file, 0, SEEK_END) == sizeof(channel::Channel)) {
    mapped = sys(SYS_mmap, 0, sizeof(channel::Channel), PROT_READ | PROT_WRITE, MAP_SHARED, file);
  }
  sys(SYS_close, file);
  if (mapped < 0) return nullptr;
  auto* found = reinterpret_cast<channel::Channel*>(mapped);
  return found->version == channel::kVersion && found->token == token ? found : nullptr;
}

}  // namespace

channel::Channel* attach() {
  static bool tried = false;
  // A sanitizer can call a hook before libc has the environment.
  if (tried || environ == nullptr) return session.channel;
  tried = true;
  const char* address = std::getenv(channel::kVariable);
  if (address == nullptr) return nullptr;
  session.channel = map_channel(address);
  if (session.channel == nullptr) {
    dprintf(STDERR_FILENO,
            "hblsim: %s will see no cards: it cannot reach the simulator through /proc/%d/fd. "
            "That takes the same user, namespaces and build of hblsim.\n",
            program_invocation_short_name, session.simulator_pid);
  }
  if (const char* rank = std::getenv("HBLSIM_RANK")) session.rank = std::atoi(rank);
  const char* preloads = std::getenv("LD_PRELOAD");
  session.under_valgrind = preloads != nullptr && std::strstr(preloads, "/vgpreload_") != nullptr;
  return session.channel;
}

void join() {
  static std::atomic<bool> begun = false;
  if (begun.exchange(true)) {
    while (!session.joined) sys(SYS_sched_yield);
    return;
  }
  become_new_image();
  take_over_signals();
  prepare_thread_exits();
  {
    const TimeSlice slice;
    session.epoch_s = session.channel->epoch_s;
    session.joined = true;
  }
  adopt_real_alarm();
}

int open_simulator_fd(int fd, int flags) {
  channel::Text<48> path;
  std::snprintf(path.data(), path.size(), "/proc/%d/fd/%d", session.simulator_pid, fd);
  return static_cast<int>(sys(SYS_open, path.data(), flags));
}

bool being_debugged() {
  const long file = sys(SYS_open, "/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  channel::Text<512> status{};
  sys(SYS_read, file, status.data(), status.size() - 1);
  sys(SYS_close, file);
  return std::strstr(status.data(), "TracerPid:\t") != nullptr &&
         std::strstr(status.data(), "TracerPid:\t0") == nullptr;
}

void die(const char* format, ...) {
  channel::Text<512> message;
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message.data(), message.size(), format, arguments);
  va_end(arguments);
  dprintf(STDERR_FILENO, "hblsim: %s: %s\n", program_invocation_short_name, message.data());
  restore_default_action(SIGABRT);
  std::abort();
}

}  // namespace hblsim::preload
