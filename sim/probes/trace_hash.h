#pragma once

#include <cstdint>
#include <string>

#include "sim/probes/probe.h"

namespace hblsim {

// A digest of what crossed the cards' edges, and when. It leaves out what may differ between two
// runs that behave alike: addresses, keys, tags, PSNs and payload. It is a sum, so the order in
// which simultaneous events are told does not matter.
class TraceHash : public Probe {
 public:
  void doorbell(PortId where, unsigned fifo, Raw message, Time at) override;
  void descriptor(PortId where, unsigned fifo, Raw message, Time at) override;
  void dma(unsigned card, bool write, std::uint64_t bus_address, Raw data, Time at) override;
  void sent(PortId where, const Packet& packet, Time at) override;
  void received(PortId where, const Packet& packet, Time at) override;
  void cqe(PortId where, unsigned cq, Raw entry, Time at) override;
  void event(PortId where, Raw entry, Time at) override;

  // Sixteen hexadecimal digits.
  std::string text() const;

 private:
  enum class Edge : std::uint8_t { kDoorbell, kDma, kSent, kReceived, kCqe, kEvent };

  void add(Edge edge, PortId where, std::uint32_t detail, std::uint64_t content, Time at);
  void add_frame(Edge edge, PortId where, const Packet& packet, Time at);

  std::uint64_t sum_ = 0;
};

}  // namespace hblsim
