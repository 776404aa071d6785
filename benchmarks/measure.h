// Runs a command, and says what it cost.
#pragma once

#include <string>
#include <string_view>

namespace hblsim::speed {

struct Cost {
  // The number just before `words` in the output. Throws if there is none.
  double before(std::string_view words) const;

  double packets() const { return before(" data packets"); }
  double packets_per_s() const { return packets() / wall_s; }

  double wall_s = 0;
  double largest_mib = 0;  // the peak resident size of its largest process
  double total_mib = 0;    // the peak proportional size of all its processes, if it was watched
  std::string output;
};

// Watching takes time from the command, so a watched run is not one to time.
enum class Memory : bool { kUnwatched, kWatched };

// Runs `command` in sh. Throws std::runtime_error, with its output, if it fails.
Cost measure(const std::string& command, Memory memory = Memory::kUnwatched);

}  // namespace hblsim::speed
