#include "cli/jobs.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <map>
#include <system_error>

#include "cli/launch.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "sim/probes/output_file.h"

namespace hblsim::cli {
namespace {

// Signals stay blocked while it lives, and are taken one at a time.
class Pool {
 public:
  Pool() {
    std::signal(SIGCHLD, SIG_DFL);
    sigemptyset(&awaited_);
    for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) {
      struct sigaction action {};
      sigaction(signal, nullptr, &action);
      if (action.sa_handler != SIG_IGN) sigaddset(&awaited_, signal);  // as under nohup
    }
    sigprocmask(SIG_BLOCK, &awaited_, &old_mask_);
  }
  ~Pool() {
    for (const auto& child : running_) kill(child.first, SIGTERM);
    for (const auto& child : running_) waitpid(child.first, nullptr, 0);
    sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
  }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  std::size_t size() const { return running_.size(); }

  void start(std::size_t index, Job job) {
    OutputFile out(job.stem.string() + ".out");
    OutputFile err(job.stem.string() + ".err");
    std::string program = own_path();
    std::vector<char*> argv{program.data()};
    for (std::string& word : job.arguments) argv.push_back(word.data());
    argv.push_back(nullptr);

    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a run");
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGTERM);
      if (getppid() != parent) _exit(host::kSimulatorFailed);
      alarm(job.wall_limit_s);
      sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
      dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
      dup2(fileno(out.stream()), STDOUT_FILENO);
      dup2(fileno(err.stream()), STDERR_FILENO);
      if (job.action) _exit(act(job));
      execv(argv[0], argv.data());
      _exit(host::kCannotExecute);
    }
    running_[child] = index;
  }

  void wait(const std::function<void(std::size_t, int)>& done) {
    stop_on(sigwaitinfo(&awaited_, nullptr));
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto job = running_.extract(child);
      // Ctrl-C reaches the jobs too, and may be why this one has ended.
      constexpr timespec kNoWait{};
      stop_on(sigtimedwait(&awaited_, nullptr, &kNoWait));
      if (!job) continue;
      done(job.mapped(), WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    }
  }

 private:
  static void stop_on(int signal) {
    if (signal > 0 && signal != SIGCHLD) throw Interrupted{signal};
  }

  // An exception must not unwind into the parent's code.
  static int act(const Job& job) {
    try {
      return job.action();
    } catch (...) {
      return end_by(std::current_exception());
    }
  }

  sigset_t awaited_{};
  sigset_t old_mask_{};
  std::map<pid_t, std::size_t> running_;
};

}  // namespace

Shard Shard::parse(const std::string& text) {
  const std::vector<std::string_view> sides = split(text, '/');
  if (sides.size() != 2) throw std::invalid_argument("write I/N, as in 3/8");
  const std::uint64_t count = parse_whole(sides[1]);
  if (count == 0) throw std::invalid_argument("there must be at least one part");
  return {parse_index("part", sides[0], count + 1) % count, count};
}

unsigned parse_jobs(const std::optional<std::string>& text) {
  const unsigned given = text ? parse_index("--jobs", *text, CPU_SETSIZE + 1) : 0;
  if (given != 0) return given;
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void run_jobs(std::size_t count, unsigned width, const std::function<Job(std::size_t)>& job,
              const std::function<void(std::size_t, int)>& done) {
  Pool pool;
  for (std::size_t next = 0; next < count || pool.size() != 0; pool.wait(done)) {
    for (; next < count && pool.size() < width; ++next) pool.start(next, job(next));
  }
}

std::string last_errors(const std::filesystem::path& stem) {
  constexpr std::size_t kLines = 3;
  std::ifstream file(stem.string() + ".err");
  Words lines;
  for (std::string line; std::getline(file, line);) {
    if (lines.size() == kLines) lines.erase(lines.begin());
    lines.push_back(line);
  }
  std::string text;
  for (const std::string& line : lines) text += "\n  " + line;
  return text;
}

}  // namespace hblsim::cli
