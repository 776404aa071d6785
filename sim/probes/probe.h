// What can be seen at a card's edges. An observer overrides what it wants; none may change the run.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sim/core/packet.h"
#include "sim/core/time.h"
#include "sim/probes/path_probe.h"

namespace hblsim {

class Probe {
 public:
  using Raw = std::span<const std::uint8_t>;

  virtual ~Probe() = default;

  // The host is about to write, now, with this annotated delay.
  virtual void register_write(unsigned /*card*/, std::uint64_t /*address*/, Raw /*data*/,
                              Time /*delay*/) {}
  // The card's fault register has taken a fault.
  virtual void mmu_fault(unsigned /*card*/, std::uint32_t /*asid*/, std::uint64_t /*address*/) {}
  // A doorbell or a congestion message has entered a FIFO.
  virtual void doorbell(PortId /*where*/, unsigned /*fifo*/, Raw /*message*/, Time /*at*/) {}
  // The transmitter begins an SWQE, for the first time or again.
  virtual void wqe(PortId /*where*/, std::uint32_t /*qpn*/, std::uint32_t /*index*/, Raw /*swqe*/,
                   Time /*at*/) {}
  // A DMA has reached host memory.
  virtual void dma(unsigned /*card*/, bool /*write*/, std::uint64_t /*bus_address*/, Raw /*data*/,
                   Time /*at*/) {}
  // A frame's last bit leaves the port, or reaches it.
  virtual void sent(PortId /*where*/, const Packet& /*packet*/, Time /*at*/) {}
  virtual void received(PortId /*where*/, const Packet& /*packet*/, Time /*at*/) {}
  // The requester has finished with a WQE, whether or not it signals.
  virtual void retired(PortId /*where*/, std::uint32_t /*qpn*/, std::uint32_t /*index*/,
                       Time /*at*/) {}
  virtual void cqe(PortId /*where*/, unsigned /*cq*/, Raw /*entry*/, Time /*at*/) {}
  virtual void event(PortId /*where*/, Raw /*entry*/, Time /*at*/) {}
  // A message for Gaudi3's patcher has entered a FIFO. Of a long one, only the first 13 words.
  virtual void descriptor(PortId /*where*/, unsigned /*fifo*/, Raw /*message*/, Time /*at*/) {}
};

// The observers of a run, which must outlive it.
class Probes {
 public:
  void add(Probe& probe) { probes_.push_back(&probe); }
  void follow_paths(PathProbe& probe) { path_probes_.push_back(&probe); }

  template <class... Params, class... Args>
  void tell(void (Probe::*what)(Params...), const Args&... args) const {
    for (Probe* probe : probes_) (probe->*what)(args...);
  }
  template <class... Params, class... Args>
  void tell(void (PathProbe::*what)(Params...), const Args&... args) const {
    for (PathProbe* probe : path_probes_) (probe->*what)(args...);
  }

 private:
  std::vector<Probe*> probes_;
  std::vector<PathProbe*> path_probes_;
};

}  // namespace hblsim
