// The checks of what Linux allows.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <functional>

#include "cli/doctor/checks.h"
#include "cli/temp_dir.h"
#include "driver_shim/host/posix.h"
#include "sim/config/text.h"
#include "sim/probes/output_file.h"

namespace hblsim::cli::doctor {
namespace {

using Verdict = Finding::Verdict;
using host::checked;
using host::Fd;

constexpr const char* kAllowCall =
    "allow {} in the container's seccomp profile; Docker takes --security-opt seccomp=FILE";

struct Attempt {
  std::string problem;  // empty if it worked
  bool fatal = false;   // the process was killed for trying, as a run would be
};

// In a child, since a seccomp filter may kill whoever tries. `action` gives 0 or an errno.
Attempt attempt(const std::function<int()>& action) {
  const pid_t child = checked(fork(), "cannot start a process");
  if (child == 0) {
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    _exit(action());
  }
  int status = 0;
  checked(waitpid(child, &status, 0), "cannot wait for a process");
  if (WIFSIGNALED(status)) return {fmt::format("killed: {}", strsignal(WTERMSIG(status))), true};
  return {status == 0 ? "" : std::strerror(WEXITSTATUS(status))};
}

Verdict loss(const Attempt& tried) { return tried.fatal ? Verdict::kFailure : Verdict::kWarning; }

// As DMA does it: the child names this process as its tracer, and is then read and written.
int read_and_write_a_child() {
  std::uint64_t theirs = 1;
  std::array<int, 2> ready{};
  if (pipe(ready.data()) != 0) return errno;
  const pid_t child = fork();
  if (child < 0) return errno;
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, getppid());
    close(ready[1]);
    alarm(10);
    pause();
  }
  close(ready[1]);
  char none = 0;
  std::uint64_t written = 2;
  std::uint64_t read_back = 0;
  const iovec there{&theirs, sizeof theirs};
  const iovec from{&written, sizeof written};
  const iovec into{&read_back, sizeof read_back};
  const bool done = read(ready[0], &none, 1) == 0 &&
                    process_vm_writev(child, &from, 1, &there, 1, 0) > 0 &&
                    process_vm_readv(child, &into, 1, &there, 1, 0) > 0;
  const int error = done ? 0 : errno;
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  return done && read_back != written ? EIO : error;
}

}  // namespace

Finding check_temporary_folder() {
  constexpr const char* kTopic = "temporary folder";
  try {
    const TempDir folder;
    OutputFile file(folder.path() / "trial");
    file.write(std::string(64 << 10, 'x'));
    file.close();
    return {Verdict::kOk, kTopic, folder.path().parent_path().parent_path()};
  } catch (const std::runtime_error& error) {
    return {Verdict::kFailure, kTopic, error.what(),
            "set TMPDIR to a folder that you can write, with a few MiB free"};
  }
}

Finding check_channel() {
  constexpr const char* kTopic = "shared memory";
  const Attempt made = attempt([] { return memfd_create("trial", 0) < 0 ? errno : 0; });
  if (!made.problem.empty()) {
    return {Verdict::kFailure, kTopic, "memfd_create: " + made.problem,
            fmt::format(kAllowCall, "memfd_create")};
  }
  const Fd memory(memfd_create("trial", MFD_CLOEXEC));
  const std::string path = fmt::format("/proc/{}/fd/{}", getpid(), memory.get());
  const Attempt opened = attempt([&] { return open(path.c_str(), O_RDWR) < 0 ? errno : 0; });
  if (opened.problem.empty()) return {Verdict::kOk, kTopic, "a child can open it through /proc"};
  return {Verdict::kFailure, kTopic,
          fmt::format("a child cannot open {}: {}", path, opened.problem),
          "mount this PID namespace's /proc; do not make hblsim set-user-ID or unreadable"};
}

Finding check_memory_access() {
  constexpr const char* kTopic = "DMA";
  const Attempt tried = attempt(read_and_write_a_child);
  if (tried.problem.empty()) return {Verdict::kOk, kTopic, "a child's memory is read and written"};
  const std::string scope(trim(host::read_text("/proc/sys/kernel/yama/ptrace_scope")));
  return {loss(tried), kTopic,
          fmt::format("process_vm_readv or process_vm_writev: {}{}", tried.problem,
                      tried.fatal ? "" : "; programs will copy for the cards, which is slower"),
          scope == "2" || scope == "3"
              ? "sysctl kernel.yama.ptrace_scope=1; from 3, that takes a reboot"
              : fmt::format(kAllowCall, "both") + ", or --cap-add SYS_PTRACE"};
}

Finding check_fixed_addresses() {
  constexpr const char* kTopic = "fixed addresses";
  const Attempt tried = attempt([] { return personality(ADDR_NO_RANDOMIZE) < 0 ? errno : 0; });
  if (tried.problem.empty()) return {Verdict::kOk, kTopic, "randomisation can be turned off"};
  return {loss(tried), kTopic,
          fmt::format("personality: {}{}", tried.problem,
                      tried.fatal ? "" : "; runs will not be reproducible"),
          fmt::format(kAllowCall, "personality")};
}

Finding check_tsc_trap() {
  constexpr const char* kTopic = "rdtsc";
  const Attempt tried = attempt([] {
    std::signal(SIGSEGV, [](int) { _exit(0); });
    if (prctl(PR_SET_TSC, PR_TSC_SIGSEGV) != 0) return errno;
    asm volatile("rdtsc" ::: "rax", "rdx");
    return ENOTSUP;
  });
  if (tried.problem.empty()) return {Verdict::kOk, kTopic, "it can be trapped"};
  return {Verdict::kWarning, kTopic,
          fmt::format("prctl(PR_SET_TSC): {}; programs that time themselves with rdtsc, as "
                      "perftest does, will print wrong figures",
                      tried.problem),
          "allow that call, or run outside this sandbox or emulator"};
}

}  // namespace hblsim::cli::doctor
