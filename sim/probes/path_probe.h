// The milestones inside a port that a WQE passes, beyond those that Probe sees at the card's edges.
#pragma once

#include <cstdint>

#include "sim/core/packet.h"

namespace hblsim {

class PathProbe {
 public:
  // A read of work queue entries.
  struct Entries {
    std::size_t count;
    std::size_t bytes;
    bool on_host;
  };

  virtual ~PathProbe() = default;

  // A doorbell has reached the card, and is not one that only gives it receive buffers.
  virtual void posted(PortId /*where*/, Time /*at*/) {}
  // A doorbell that reached the card at `arrived` and left its FIFO at `dequeued` has set the PI.
  virtual void rung(PortId /*where*/, std::uint32_t /*qpn*/, std::uint32_t /*pi*/, Time /*arrived*/,
                    Time /*dequeued*/, Time /*at*/) {}
  // The same for a descriptor, of which the patcher has made `written`.
  virtual void patched(PortId /*where*/, std::uint32_t /*qpn*/, std::uint32_t /*pi*/,
                       Entries /*written*/, Time /*arrived*/, Time /*dequeued*/, Time /*at*/) {}
  // The entries that the QP's turn asked for at `asked` have been read and checked.
  virtual void fetched(PortId /*where*/, std::uint32_t /*qpn*/, Entries /*entries*/, Time /*asked*/,
                       Time /*at*/) {}
  // A packet has its payload, and waits for the wire.
  virtual void buffered(PortId /*where*/, const Packet& /*packet*/) {}
  // Payload is going out for the first time, until `end`, whether or not the link is up.
  virtual void transmitted(PortId /*where*/, Time /*end*/) {}
  // A request has been executed, or a read's data has reached memory.
  virtual void executed(PortId /*where*/, const Packet& /*packet*/, Time /*at*/) {}
  virtual void acknowledged(PortId /*where*/, std::uint32_t /*qpn*/,
                            std::uint32_t /*first_unacked_psn*/, Time /*at*/) {}
  // Comes just before Probe::retired. A chip that reads no entry to retire one gives none.
  virtual void retiring(PortId /*where*/, std::uint32_t /*qpn*/, Entries /*entries*/,
                        bool /*wants_cqe*/) {}
  // Comes instead of `retiring`, for a WQE that completes with an error.
  virtual void failed(PortId /*where*/, std::uint32_t /*qpn*/, std::uint32_t /*index*/) {}
  // A requester's CQE and the index that announces it have left the card.
  virtual void completed(PortId /*where*/, std::uint32_t /*qpn*/, std::uint32_t /*index*/,
                         Time /*at*/) {}
  // The driver has made the QP invalid, so its unfinished work will never finish.
  virtual void closed(PortId /*where*/, std::uint32_t /*qpn*/) {}
};

}  // namespace hblsim
