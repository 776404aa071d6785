// System calls that fail on purpose. docs/reference/driver.md gives the syntax.
#pragma once

#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hblsim::kernel {

struct CallFault {
  // Whether a --fault option is meant for the kernel rather than for the model.
  static bool recognises(std::string_view spec);
  // Throws std::invalid_argument, quoting `spec`.
  static CallFault parse(std::string_view spec);

  std::string spec;
  std::string target;                // "ioctl", "mmap" or a verb
  std::optional<std::uint64_t> nth;  // from 1, over the whole run; without it, every one
  int error = ENOMEM;

  std::uint64_t seen = 0;
  std::uint64_t injections = 0;
};

// A run's faults, and the calls that one could have hit.
struct CallRecord {
  std::vector<CallFault> faults;
  std::uint64_t ioctls = 0;
  std::uint64_t mmaps = 0;
};

// Every name that the trace gives an ioctl.
std::vector<std::string_view> verb_names();

}  // namespace hblsim::kernel
