#include <cstdlib>
#include <exception>
#include <systemc>

#include "cli/commands.h"
#include "cli/ending.h"
#include "cli/messages.h"
#include "cli/standard_streams.h"

namespace {

namespace cli = hblsim::cli;

constexpr const char* kNoBanner = "SYSTEMC_DISABLE_COPYRIGHT_MESSAGE";

// Such as one that leaves a destructor. The process reaper still ends the programs.
[[noreturn]] void end_by_uncaught_exception() {
  const std::exception_ptr failure = std::current_exception();
  if (!failure) std::abort();
  std::_Exit(cli::end_by(cli::unwrapped(failure)));
}

}  // namespace

int sc_main(int argc, char** argv) {
  unsetenv(kNoBanner);
  cli::take_systemc_reports();
  std::set_terminate(end_by_uncaught_exception);
  try {
    const int status = std::visit([](const auto& options) { return cli::execute(options); },
                                  cli::parse_command_line({argv + 1, argv + argc}));
    return cli::flush_standard_streams(status);
  } catch (...) {
    return cli::end_by(std::current_exception());
  }
}

int main(int argc, char** argv) {
  cli::guard_standard_streams();
  setenv(kNoBanner, "1", 1);
  return sc_core::sc_elab_and_sim(argc, argv);
}
