#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "driver_shim/host/host.h"

namespace hblsim::host {

// What to execute for one rank.
struct Command {
  std::string path;
  std::vector<std::string> argv;
  std::vector<std::string> environment;
  bool is_debugger = false;
};

struct CannotRun : std::runtime_error {
  CannotRun(int exit_status, const std::string& why) : runtime_error(why), status(exit_status) {}
  int status;
};

// Throws CannotRun unless it can be preloaded, and speaks this build's channel.
void check_shim(const std::filesystem::path& shim);

// As a shell finds it. Throws CannotRun.
std::string find_program(const std::string& name);

// The libraries that an ELF file itself names; none for any other file.
std::vector<std::string> needed_libraries(const std::string& path);

// One for each rank. Throws CannotRun.
std::vector<Command> plan_commands(const Launch& launch, const std::string& channel_variable,
                                   Log& log);

}  // namespace hblsim::host
