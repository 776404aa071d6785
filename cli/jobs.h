// Many runs at once. SystemC elaborates once in a process, so each run is a process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "cli/ending.h"
#include "cli/options.h"

namespace hblsim::cli {

struct Job {
  Words arguments;              // of hblsim
  std::filesystem::path stem;   // its output goes to STEM.out and STEM.err
  std::function<int()> action;  // if set, a copy of this process does this instead
  unsigned wall_limit_s = 0;    // if set, SIGALRM ends it then
};

// Part N is part 0, so that parts may be numbered from 0 or from 1.
struct Shard {
  // Takes "I/N". Throws std::invalid_argument.
  static Shard parse(const std::string& text);

  std::uint64_t index = 0;
  std::uint64_t count = 1;
};

// The value of --jobs, or else the number of cores that this process may use.
unsigned parse_jobs(const std::optional<std::string>& text);

// Runs job(0) to job(count - 1), `width` at a time, and tells `done` of each one's exit status.
// After a signal it ends those that are running, tells nothing of them, and throws Interrupted.
void run_jobs(std::size_t count, unsigned width, const std::function<Job(std::size_t)>& job,
              const std::function<void(std::size_t, int status)>& done);

// The last lines that a job wrote to standard error, indented.
std::string last_errors(const std::filesystem::path& stem);

}  // namespace hblsim::cli
