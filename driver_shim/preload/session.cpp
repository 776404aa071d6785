#include "driver_shim/preload/session.h"

#include <alloca.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "driver_shim/channel/version.h"
#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/detour.h"
#include "driver_shim/preload/dispatch.h"
#include "driver_shim/preload/emulate.h"
#include "driver_shim/preload/futexes.h"
#include "driver_shim/preload/imports.h"
#include "driver_shim/preload/libc_patch.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/shared_pages.h"
#include "driver_shim/preload/signals.h"
#include "driver_shim/preload/stand_ins.h"
#include "driver_shim/preload/timers.h"
#include "driver_shim/preload/traps.h"

extern "C" [[gnu::visibility("hidden")]] const char _end[];  // of this library, from the linker

namespace hblsim::preload {

constinit Session session;

namespace {

[[gnu::used, gnu::retain]] constexpr auto kOwnStamp = channel::kStamp;

// What the shim and the channel take together. It is the same in every build, because it moves the
// program's buffers, whose addresses decide what a card's TLB holds.
constexpr std::size_t kAddressSpaceBytes = 0x344'e000;
static_assert(sizeof(channel::Channel) < kAddressSpaceBytes - (16 << 20));

void print_error(const char* message) {
  channel::Text<640> line;
  std::snprintf(line.data(), line.size(), "hblsim: %s: %s\n", session.program.data(), message);
  sys(SYS_write, STDERR_FILENO, line.data(), std::strlen(line.data()));
}

void become_new_image() {
  session.image = ++session.channel->images;
  // Where Yama is on, this lets the simulator do DMA even if it is not our ancestor.
  sys(SYS_prctl, PR_SET_PTRACER, session.simulator_pid);
}

// Empty if it is not set.
const char* variable(char** environment, std::string_view name) {
  for (; *environment != nullptr; ++environment) {
    const char* const entry = *environment;
    if (std::strncmp(entry, name.data(), name.size()) == 0 && entry[name.size()] == '=') {
      return entry + name.size() + 1;
    }
  }
  return "";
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
  const auto whole_pages = [](std::size_t count) {
    return (count + kPageBytes - 1) / kPageBytes * kPageBytes;
  };
  const std::size_t bytes = kAddressSpaceBytes - whole_pages(_end - __ehdr_start);
  long mapped = -EINVAL;
  if (sys(SYS_lseek, file, 0, SEEK_END) == sizeof(channel::Channel)) {
    mapped = sys(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file);
  }
  sys(SYS_close, file);
  if (mapped < 0) return nullptr;
  auto* found = reinterpret_cast<channel::Channel*>(mapped);
  if (found->version != channel::kVersion || found->token != token) return nullptr;
  const std::span all(reinterpret_cast<char*>(mapped), bytes);
  return map_tree(found->tree_fd, all.subspan(whole_pages(sizeof *found))) ? found : nullptr;
}

// However gdb was started, it runs again with an option that lets the shim's signals through.
void configure_gdb(int argc, char** argv, char** environment) {
  constexpr const char* kCommand = "handle SIGSEGV SIGSYS nostop noprint pass";
  const std::string_view name = session.program.data();
  if (name != "gdb" && name != "gdb-multiarch") return;
  if (argc > 2 && std::strcmp(argv[2], kCommand) == 0) return;
  auto** const longer = static_cast<const char**>(alloca((argc + 3) * sizeof(char*)));
  longer[0] = argv[0];
  longer[1] = "-iex";
  longer[2] = kCommand;
  std::copy_n(argv + 1, argc, longer + 3);
  channel::Text<1024> path{};
  sys(SYS_readlink, "/proc/self/exe", path.data(), path.size() - 1);
  sys(SYS_execve, path.data(), longer, environment);
}

bool links(const char* name) {
  const auto matches = [](dl_phdr_info* library, std::size_t, void* wanted) {
    return std::strstr(library->dlpi_name, static_cast<const char*>(wanted)) != nullptr ? 1 : 0;
  };
  return dl_iterate_phdr(matches, const_cast<char*>(name)) != 0;
}

// It runs before any other constructor, even libc's, which sets `environ`.
[[gnu::constructor]] void start(int argc, char** argv, char** environment) {
  bind_imports();
  const char* const address = variable(environment, channel::kVariable);
  if (*address == '\0') return;
  const char* const path = argc > 0 ? argv[0] : "";
  const char* const slash = std::strrchr(path, '/');
  copy_text(session.program, slash != nullptr ? slash + 1 : path);
  session.channel = map_channel(address);
  if (session.channel == nullptr) {
    channel::Text<192> message;
    std::snprintf(message.data(), message.size(),
                  "it will see no cards: it cannot reach the simulator through /proc/%d/fd. That "
                  "takes the same user, namespaces and build of hblsim.",
                  session.simulator_pid);
    return print_error(message.data());
  }
  configure_gdb(argc, argv, environment);
  session.rank = std::atoi(variable(environment, "HBLSIM_RANK"));
  session.under_valgrind =
      std::strstr(variable(environment, "LD_PRELOAD"), "/vgpreload_") != nullptr;
  take_over_signals();
  if (!catch_system_calls()) {
    patch_libc();
    report_escape(session.under_valgrind
                      ? "runs under valgrind, where rdtsc and system calls outside libc escape"
                      : "has no syscall user dispatch (Linux 5.11), so calls outside libc escape");
  }
  // Such a program is bound to open a card. Joining at once puts all that it does first in
  // lockstep.
  if (links("/libmpi.so") || links("/libibverbs.so")) {
    session.joined_at_load = true;
    join();
  }
}

}  // namespace

void join() {
  static channel::Futex begun = 0;
  if (begun.exchange(1) != 0) {
    while (!session.joined) channel::futex_wait(begun, 1, 1'000'000);
    return;
  }
  become_new_image();
  {
    const TimeSlice slice;
    session.epoch_s = session.channel->epoch_s;
    session.joined = true;
  }
  channel::futex_wake(begun);
  redirect_vdso();
  adopt_real_timers();
  if (session.escape != nullptr) report_escape(session.escape);
  summon_other_threads();
}

void start_child_process(const channel::Slot* parent) {
  catch_system_calls();
  forget_timers();
  if (!session.joined) return;
  become_new_image();
  session.joined_at_load = true;
  forget_waiters();
  self = {.parent = parent};
  const TimeSlice slice;
}

void stop_fast_paths() {
  session.escaped = true;
  if (!session.joined || self.retired) return;
  const TimeSlice slice;
  take_back_all_pages();
  remove_all_detours();
}

void report_escape(const char* what) {
  stop_fast_paths();
  if (!session.joined) {
    session.escape = what;
  } else if (!self.retired) {
    const TimeSlice slice;
    copy_text(self.slot->text, what);
    notify(Op::kEscaped);
  }
}

int open_simulator_fd(int fd, int flags) {
  channel::Text<48> path;
  std::snprintf(path.data(), path.size(), "/proc/%d/fd/%d", session.simulator_pid, fd);
  return static_cast<int>(sys(SYS_open, path.data(), flags));
}

long status_field(const char* name) {
  const long file = sys(SYS_open, "/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  channel::Text<512> status{};
  sys(SYS_read, file, status.data(), status.size() - 1);
  sys(SYS_close, file);
  const char* const line = std::strstr(status.data(), name);
  return line != nullptr ? std::atol(line + std::strlen(name)) : 0;
}

void die(const char* format, ...) {
  channel::Text<512> message;
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message.data(), message.size(), format, arguments);
  va_end(arguments);
  print_error(message.data());
  restore_default_action(SIGABRT);
  std::abort();
}

}  // namespace hblsim::preload

// AddressSanitizer refuses to start behind a preload. This holds even if a script sets its options.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}
