#pragma once

#include <cstdint>
#include <vector>

#include "sim/core/resource.h"
#include "sim/port/port_core.h"

namespace hblsim::nic {

// Reads a run of send entries with one DMA, then decodes and checks them, answering in the order
// asked. It keeps nothing, because Gaudi2's WQE cache is faulty and switched off.
class WqeFetch : public Callee<FetchRequest> {
 public:
  explicit WqeFetch(PortCore& port);

  void accept(FetchRequest request, Time at) override;

 private:
  struct Read {
    FetchRequest request;
    std::vector<std::uint8_t> bytes;
    Time asked;
    bool on_host;
    Time arrival = kNever;
  };

  void decode_arrived();

  PortCore& port_;
  Fifo<Read> reads_;
  std::uint64_t answered_ = 0;
  Resource checker_;
  TimedEvent arrival_;
};

}  // namespace hblsim::nic
