// hbl_perf's command line.
#pragma once

#include <array>
#include <cstdint>
#include <stdexcept>
#include <variant>

#include "hbl_perf/lib/ranks.h"
#include "hbl_perf/lib/transport.h"

namespace hbl::perf {

enum class Test { kWriteBandwidth, kWriteLatency, kAllReduce };

// By Memory.
inline constexpr std::array kMemoryNames{"host", "huge", "device"};
inline const char* name_of(Memory kind) { return kMemoryNames[static_cast<std::size_t>(kind)]; }

inline constexpr int kUsageStatus = 2;

struct Options {
  Test test = Test::kWriteBandwidth;
  std::uint64_t size = 0;
  std::uint64_t iterations = 0;
  Memory memory = Memory::kDevice;
  Path path;
  bool memory_given = false;
  bool mtu_given = false;
  bool check = false;
  std::uint64_t seed = 1;

  unsigned qps = 1;  // on each port
  unsigned ports = 1;
  unsigned first_port = 1;
  std::uint32_t depth = 256;
  std::uint32_t batch = 1;
  std::uint32_t cq_interval = 1;

  Placement placement;
  unsigned card = 0;
};

// The options, or the status to exit with once help or an error has been printed.
std::variant<Options, int> parse_options(int argc, char** argv);

struct UnsupportedOption : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Fills in the defaults that depend on the card. Throws UnsupportedOption for what it cannot do.
void fit_to_card(Options& options, const transport::Features& card);

Settings shared_settings(const Options& options);

}  // namespace hbl::perf
