#pragma once

#include <array>

#include "sim/core/resource.h"
#include "sim/nic/port_core.h"
#include "sim/nic/ring_writer.h"

namespace hblsim::nic {

// Keeps each CQ's indices, and writes a CQE and then the producer index. It never overwrites.
class CqWriter : public Callee<CqRequest> {
 public:
  explicit CqWriter(PortCore& port) : port_(port) {
    port.seams.cq_writer.bind(*this);
    port.meter("cq_writer", pipeline_);
  }

  void accept(CqRequest request, Time at) override;

 private:
  struct Queue {
    RingWriter writer;
    std::uint32_t ci = 0;
  };

  void append(const CqAppend& request, Time at);

  PortCore& port_;
  std::array<Queue, formats::regs::kCqs> queues_;
  Resource pipeline_;
};

}  // namespace hblsim::nic
