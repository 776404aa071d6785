#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "driver_shim/channel/futex.h"
#include "driver_shim/host/command.h"
#include "driver_shim/host/posix.h"

namespace hblsim::host {

// A small process between the simulator and its programs. It starts them and adopts their orphans.
// When the simulator goes, even by SIGKILL, it kills them all and removes `folder`.
class ProcessReaper {
 public:
  struct Report {
    enum class Kind : std::uint8_t { kStarted, kExited, kAllGone, kReaperDied };
    Kind kind;
    unsigned rank = 0;
    int value = 0;  // a pid, or a status as wait() gives it
  };

  // It posts to `notifications` with each report.
  ProcessReaper(const std::vector<Command>& commands, const std::filesystem::path& folder,
                channel::Futex& notifications);
  // Kills whatever is left.
  ~ProcessReaper();
  ProcessReaper(const ProcessReaper&) = delete;
  ProcessReaper& operator=(const ProcessReaper&) = delete;

  pid_t pid() const { return pid_; }
  // Never blocks.
  std::optional<Report> next_report();
  // Sends SIGKILL to every process of the run.
  void kill_all();

 private:
  Fd socket_;
  pid_t pid_ = 0;
};

// Whether programs can be started with address randomisation off; some sandboxes forbid that.
bool can_fix_addresses();

}  // namespace hblsim::host
