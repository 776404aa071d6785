#pragma once

#include "sim/port/port_services.h"
#include "sim/port/ring_writer.h"

namespace hblsim::nic {

// Errors and link changes, for the driver: an entry in its ring, then an interrupt.
class EventQueue : public Callee<Event> {
 public:
  explicit EventQueue(PortServices& port) : port_(port) { port.seams.event_queue.bind(*this); }

  void configure(const formats::regs::Ring& ring) { queue_ = {ring}; }

  void accept(Event event, Time at) override {
    namespace eqe = formats::eqe;
    if (!queue_.enabled()) return;
    formats::Bytes<eqe::kBytes> entry{};
    formats::set(entry, eqe::kType, static_cast<unsigned>(event.type));
    formats::set(entry, eqe::kValid, 1);
    formats::set(entry, eqe::kSubject, event.subject);
    formats::set(entry, eqe::kData, event.data);
    port_.tell(&Probe::event, Probe::Raw(entry), at);
    port_.card.interrupt(port_.id.port, queue_.append(port_.dma, entry, at));
  }

 private:
  PortServices& port_;
  RingWriter queue_;
};

}  // namespace hblsim::nic
