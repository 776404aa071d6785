#pragma once

#include "sim/config/chip.h"
#include "sim/probes/log.h"
#include "sim/probes/probe.h"
#include "sim/probes/wording.h"

namespace hblsim {

// Puts what crosses the cards' edges on the log, decoded.
class TraceLog : public Probe {
 public:
  TraceLog(const ChipFacts& chip, Log& log);

  // Whether the log shows any of its topics.
  bool wanted() const;

  void doorbell(PortId where, unsigned fifo, Raw message, Time at) override;
  void descriptor(PortId where, unsigned fifo, Raw message, Time at) override;
  void wqe(PortId where, std::uint32_t qpn, std::uint32_t index, Raw swqe, Time at) override;
  void dma(unsigned card, bool write, std::uint64_t bus_address, Raw data, Time at) override;
  void sent(PortId where, const Packet& packet, Time at) override;
  void received(PortId where, const Packet& packet, Time at) override;
  void retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) override;
  void cqe(PortId where, unsigned cq, Raw entry, Time at) override;
  void event(PortId where, Raw entry, Time at) override;

 private:
  // `describe` runs only if the topic is shown.
  template <class Describe>
  void show(Topic topic, PortId where, Time at, const Describe& describe);
  std::string describe_frame(const Packet& packet) const;

  const Wording& wording_;
  Log& log_;
};

}  // namespace hblsim
