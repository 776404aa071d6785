// Plays flows between cards, and reads what came of them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/cli/shell.h"

namespace hblsim::test {

struct Message {
  unsigned card;
  double bytes;
  double start_us;
  double end_us;
};

struct Played : Outcome {
  // A number of the report, by its JSON pointer. A link's start with "/links/NAME".
  double operator[](const std::string& pointer) const { return numbers.at(pointer); }
  double active_us() const { return (*this)["/active_time_ns"] / 1000; }
  // From the run's first doorbell to each sending card's last completion.
  std::map<unsigned, double> flow_times_us() const;

  std::map<std::string, double> numbers;
  std::vector<Message> messages;  // their times count from the run's first doorbell
};

// A full write at 100 Gb/s: 8192 bytes, with 98 of headers, preamble and gap.
inline constexpr double kPacketUs = (8192 + 98) * 8e-5;

class NetworkRun : public Shell {
 protected:
  // A QP from port 8 to port 8, with `writes` of 64 KiB.
  static std::string flow(unsigned from, unsigned to, unsigned writes,
                          const std::string& keys = "");
  Played play(const std::string& options, const std::string& traffic) const;
};

}  // namespace hblsim::test
