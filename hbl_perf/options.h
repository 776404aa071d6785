// hbl_perf's command line.
#pragma once

#include <array>
#include <cstdint>
#include <stdexcept>
#include <variant>

#include "collectives/schedule.h"
#include "hbl_perf/lib/ranks.h"
#include "hbl_perf/lib/transport.h"

namespace hbl::perf {

namespace collectives = hblsim::collectives;

enum class Test { kWriteBandwidth, kWriteLatency, kCollective };

enum class Type : std::uint8_t { kFp32, kBf16 };
inline constexpr std::array kTypeNames{"fp32", "bf16"};
inline const char* name_of(Type type) { return kTypeNames[static_cast<std::size_t>(type)]; }
constexpr unsigned bytes_of(Type type) { return type == Type::kBf16 ? 2 : 4; }

inline const char* name_of(collectives::Kind kind) {
  return collectives::kKindNames[static_cast<std::size_t>(kind)];
}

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

  collectives::Kind collective = collectives::Kind::kAllReduce;
  collectives::Algorithm algorithm = collectives::Algorithm::kHierarchical;
  Type type = Type::kFp32;
  bool serial = false;
  std::uint64_t last_size = 0;  // of a range that starts at `size`
  std::uint64_t size_factor = 2;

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
