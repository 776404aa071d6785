// What each step of a WQE takes with nothing in its way: the service times of the latency budget.
#pragma once

#include "sim/config/card_params.h"
#include "sim/fabric/params.h"
#include "sim/probes/path_probe.h"

namespace hblsim {

class IdleTimes {
 public:
  IdleTimes(const CardParams& card, const FabricParams& fabric) : card_(card), fabric_(fabric) {}

  Time pcie() const { return card_.pcie.latency; }
  Time mac() const { return card_.mac.latency; }
  Time fifo() const { return card_.cycles(card_.doorbell_fifo.cycles); }
  Time context() const { return card_.cycles(card_.qp_context.hit_cycles); }
  Time pick() const { return card_.cycles(card_.scheduler.cycles) + context(); }
  Time build() const { return context() + card_.cycles(card_.tx.packet_cycles); }

  Time fetch(PathProbe::Entries entries) const;
  // From a descriptor leaving its FIFO until the producer index has moved.
  Time patch(PathProbe::Entries written) const;
  Time build(const PacketHeader& packet) const;
  Time payload_translation(const PacketHeader& packet) const;
  Time payload_read(const PacketHeader& packet) const;
  Time serialisation(const PacketHeader& packet) const;
  // From a frame's last bit leaving one MAC until it is through the other.
  Time flight(const PacketHeader& packet) const;
  Time remote_write(const PacketHeader& packet) const;
  Time ack(const PacketHeader& request) const;
  Time retirement(PathProbe::Entries entries) const;
  Time cqe() const;

 private:
  bool on_next() const { return card_.chip->chip == Chip::kNext; }
  Time key() const { return card_.cycles(card_.next.key_hit_cycles); }
  Time translation(std::uint32_t lookups) const;
  Time read(std::uint64_t bytes, bool on_host) const;
  Time write(std::uint64_t bytes, bool on_host) const;

  const CardParams& card_;
  const FabricParams& fabric_;
};

}  // namespace hblsim
