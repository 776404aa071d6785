#pragma once

#include <array>
#include <cstdint>

#include "sim/gaudi/back_pressure.h"
#include "sim/gaudi/descriptor.h"

namespace hblsim::gaudi {

// Gaudi3's direct patcher, of which the two ports of a macro share one. It takes one message at a
// time, and on each port reads the QP's context, writes the WQE and advances the producer index.
class Patcher : Callee<PatcherRequest> {
 public:
  struct Port {
    QpTable& qps;
    BackPressure& back_pressure;
  };

  Patcher(Port even, Port odd);

 private:
  // The current message's work on one port.
  struct Lane : Port {
    std::uint32_t qpn = 0;
    std::uint32_t index = 0;
    descriptor::Wqe wqe{};
    bool on_host = false;
  };

  void accept(PatcherRequest request, Time at) override;
  void begin_next(Time at);
  void dispatch();
  // False if the lane has nothing left to do.
  bool patch(Lane& lane, RequesterContext& qp, Time at);
  void advance(const Lane& lane, RequesterContext& qp, Time at);
  void finish_part(Time at);

  std::array<Lane, 2> lanes_;
  const CardParams& params_ = lanes_[0].qps.port.params;

  Fifo<PatcherRequest> waiting_;
  PatcherRequest current_{};
  unsigned unfinished_parts_ = 0;
  Time begun_{0};
  Time free_at_{0};
  Resource occupancy_;
  TimedEvent decoded_{[this] { dispatch(); }};
  TimedQueue<Lane*> written_;
};

}  // namespace hblsim::gaudi
