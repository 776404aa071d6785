// The rings of a traffic file's QPs: all that playing it needs to know of a chip.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "sim/core/port_id.h"
#include "testbench/traffic/buffers.h"

namespace hblsim::stress {

// A CQE of any chip. Gaudi's have no status, opcode, flags or immediate.
struct Cqe {
  bool requester = true;
  std::uint32_t index = 0;
  std::uint64_t tag = 0;
  std::uint32_t data = 0;
  std::uint8_t status = 0;
  std::uint8_t opcode = 0;
  std::uint8_t flags = 0;
  std::uint32_t immediate = 0;
};

struct ArrivedCqe : Cqe {
  PortId where;
  unsigned cq;
  std::uint32_t qpn;
  bool valid;
  bool overflowed;  // it took the place of an entry that was not reported as consumed
};

// Software fills the send ring of each end, and on next also its receive ring.
struct RingId {
  std::size_t end;
  bool receive = false;
};

class Queues {
 public:
  using OnCqe = std::function<void(const ArrivedCqe&)>;

  virtual ~Queues() = default;

  // What a phase does before its work, the remapping of pages aside.
  virtual void prepare(const Phase& phase) = 0;

  virtual bool has_room(RingId ring) const = 0;
  // Message `repeat` of `work`, on the `member`th of its QPs.
  virtual void write(RingId ring, const Work& work, std::size_t member, std::uint64_t repeat) = 0;
  virtual void ring_doorbell(RingId ring) = 0;
  virtual void free_through(RingId ring, std::uint32_t index) = 0;

  virtual const std::vector<bench::SeenEvent>& events(PortId port) = 0;
  // What crosses the wire for a send entry of `end`, headers aside.
  virtual std::uint32_t payload_bytes(std::size_t end,
                                      std::span<const std::uint8_t> entry) const = 0;
};

// These open the ports and connect the QPs.
std::unique_ptr<Queues> gaudi_queues(const Traffic& traffic, Drivers& drivers,
                                     Queues::OnCqe on_cqe);
std::unique_ptr<Queues> next_queues(const Traffic& traffic, Drivers& drivers, Queues::OnCqe on_cqe);

}  // namespace hblsim::stress
