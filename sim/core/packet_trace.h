// What a data packet remembers for observers. None of it is on the wire, or changes the run.
#pragma once

#include <cstdint>

#include "sim/core/port_id.h"
#include "sim/core/time.h"

namespace hblsim {

// How one or more accesses to memory went.
struct AccessTrace {
  Time translated{0};
  std::uint32_t lookups = 0;  // in the TLB
  bool on_host = false;
};

// The way that a frame has come through the fabric.
struct PathTrace {
  Time on_cables{0};
  unsigned switches = 0;
  double forwarding_ns_per_bit = 0;  // over all the switches' outputs
  std::uint64_t sequence = 0;        // from 1, if it has been sprayed
};

struct PacketTrace {
  // The WQE that it serves. For the answer to a read, that is the peer's.
  PortId sender{};
  std::uint32_t wqe_index = 0;
  bool last = false;  // of its WQE
  Time built{0};
  Time ready{0};  // for the wire, with its payload
  Time arrived{0};
  AccessTrace read;
  AccessTrace write;
  bool resent = false;
  PathTrace path;
};
using Journey = PacketTrace;  // its name in release 0.1

}  // namespace hblsim
