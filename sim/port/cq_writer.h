#pragma once

#include <array>

#include "sim/core/resource.h"
#include "sim/port/cq_ring.h"
#include "sim/port/port_core.h"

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
  void append(const CqAppend& request, Time at);

  PortCore& port_;
  std::array<CqRing, formats::regs::kCqs> queues_;
  Resource pipeline_;
};

}  // namespace hblsim::nic
