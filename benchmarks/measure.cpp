#include "benchmarks/measure.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <thread>

namespace hblsim::speed {
namespace {

using namespace std::chrono_literals;

std::string read_all(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// Of a process and its descendants. A shared page counts once.
double tree_mib(pid_t pid) {
  const std::string usage = read_all(fmt::format("/proc/{}/smaps_rollup", pid));
  const std::size_t line = usage.find("\nPss:");
  double mib = line == std::string::npos ? 0 : std::stod(usage.substr(line + 5)) / 1024;
  std::error_code gone;
  for (std::filesystem::directory_iterator task(fmt::format("/proc/{}/task", pid), gone), end;
       task != end; task.increment(gone)) {
    std::ifstream children(task->path() / "children");
    for (pid_t child = 0; children >> child;) mib += tree_mib(child);
  }
  return mib;
}

std::size_t find(const std::string& output, std::string_view words) {
  const std::size_t at = output.find(words);
  if (at == std::string::npos)
    throw std::runtime_error(fmt::format("no '{}' in:\n{}", words, output));
  return at;
}

}  // namespace

double Cost::before(std::string_view words) const {
  return std::stod(
      output.substr(output.find_last_not_of("0123456789.", find(output, words) - 1) + 1));
}

Cost measure(const std::string& command, Memory memory) {
  const int output = memfd_create("output", MFD_CLOEXEC);
  const auto start = std::chrono::steady_clock::now();
  const pid_t child = fork();
  if (child == 0) {
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
    _exit(127);
  }

  Cost cost;
  int status = -1;
  rusage usage{};
  while (child > 0 &&
         wait4(child, &status, memory == Memory::kWatched ? WNOHANG : 0, &usage) == 0) {
    cost.total_mib = std::max(cost.total_mib, tree_mib(child));
    std::this_thread::sleep_for(2ms);
  }
  cost.wall_s = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  cost.largest_mib = static_cast<double>(usage.ru_maxrss) / 1024;
  cost.output = read_all(fmt::format("/proc/self/fd/{}", output));
  close(output);
  if (status != 0) throw std::runtime_error(fmt::format("{} failed:\n{}", command, cost.output));
  return cost;
}

}  // namespace hblsim::speed
