// hbl_perf's command line.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <variant>

#include "examples/raw/memory.h"
#include "examples/raw/queues.h"

namespace hbl::perf {

enum class Test { kWriteBandwidth, kWriteLatency, kAllReduce };

// By Memory.
inline constexpr std::array kMemoryNames{"host", "huge", "device"};

struct Options {
  Test test = Test::kWriteBandwidth;
  std::uint64_t size = 0;
  std::uint64_t iterations = 0;
  Memory memory = Memory::kDevice;
  Path path;
  bool check = false;
  std::uint64_t seed = 1;

  unsigned qps = 1;  // on each port
  unsigned ports = 1;
  unsigned first_port = 1;
  std::uint32_t depth = 256;
  std::uint32_t batch = 1;
  std::uint32_t cq_interval = 1;

  unsigned rank = 0;
  unsigned ranks = 1;
  unsigned card = 0;
  std::string host = "127.0.0.1";
  std::uint16_t tcp_port = 18600;
};

// The options, or the status to exit with once help or an error has been printed.
std::variant<Options, int> parse_options(int argc, char** argv);

}  // namespace hbl::perf
