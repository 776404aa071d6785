#include <fmt/core.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <systemc>

#include "cli/commands.h"
#include "cli/jobs.h"
#include "cli/standard_streams.h"

namespace {

constexpr const char* kNoBanner = "SYSTEMC_DISABLE_COPYRIGHT_MESSAGE";

// SystemC's own handler writes to standard output, which belongs to the programs.
void report_on_stderr(const sc_core::sc_report& report, const sc_core::sc_actions& actions) {
  if ((actions & sc_core::SC_DISPLAY) != 0) {
    fmt::print(stderr, "hblsim: SystemC: {}\n", report.what());
  }
  sc_core::sc_report_handler::default_handler(report, actions & ~sc_core::SC_DISPLAY);
}

}  // namespace

int sc_main(int argc, char** argv) {
  unsetenv(kNoBanner);
  sc_core::sc_report_handler::set_handler(report_on_stderr);
  try {
    const int status = std::visit([](const auto& options) { return hblsim::cli::execute(options); },
                                  hblsim::cli::parse_command_line({argv + 1, argv + argc}));
    return hblsim::cli::flush_standard_streams(status);
  } catch (const hblsim::cli::Interrupted& interruption) {
    fmt::print(stderr, "hblsim: interrupted\n");
    return 128 + interruption.signal;
  } catch (const std::exception& error) {
    if (hblsim::cli::reader_has_gone()) return 128 + SIGPIPE;
    const bool of_output = std::ferror(stdout) != 0;
    fmt::print(stderr, "hblsim: {}{}\n", of_output ? "standard output: " : "", error.what());
  }
  return hblsim::host::kSimulatorFailed;
}

int main(int argc, char** argv) {
  hblsim::cli::guard_standard_streams();
  setenv(kNoBanner, "1", 1);
  return sc_core::sc_elab_and_sim(argc, argv);
}
