// The seams between a port's engines, each named for the engine that it leads into, and the
// requests that cross them.
//
// A `Rings` parameter is a chip's account of its rings in memory (gaudi/rings.h, next/rings.h). It
// names three types: `Queue`, a send ring; `SendWork`, an entry of one, decoded; and `Completion`.
#pragma once

#include <cstdint>
#include <functional>
#include <variant>
#include <vector>

#include "formats/queues.h"
#include "formats/registers.h"
#include "sim/core/seam.h"
#include "sim/memory/dma.h"
#include "sim/port/ring.h"

namespace hblsim::nic {

struct FifoEntry {
  unsigned fifo;             // on `next`, the user whose page it was stored to
  std::uint32_t generation;  // of the FIFO's setup; an entry from before a reset is dropped
  formats::Bytes<formats::cc_message::kBytes> message;
  Time arrived{0};
};

// A read-modify-write of a QP context. `visit` does the modifying, and no other access comes in
// between.
template <class Context>
struct Visit {
  std::uint32_t qpn;
  std::function<void(Context&, Time)> visit;
};

struct Runnable {
  std::uint32_t qpn;
  std::uint8_t priority;
};

// Asks for up to `available` entries from `index` on. The answer has at least one.
template <class Rings>
struct BasicFetchRequest {
  std::uint32_t qpn;
  std::uint32_t asid;
  typename Rings::Queue queue;
  std::uint32_t index;
  std::uint32_t available;
  std::function<void(std::vector<typename Rings::SendWork>, Time)> done;
};

template <class Rings>
struct BasicTurn {
  std::uint32_t qpn;
  std::vector<typename Rings::SendWork> entries;
  Time began{0};
};

template <class Rings>
struct BasicCqAppend {
  std::uint32_t cq;
  typename Rings::Completion completion;
  // A full ring refuses the entry, and the caller keeps it. `pi` is the ring's index afterwards.
  std::function<void(bool taken, std::uint32_t pi, Time)> done;
};
struct CqSetup {
  std::uint32_t cq;
  formats::regs::Ring ring;
};
template <class Rings>
using BasicCqRequest = std::variant<BasicCqAppend<Rings>, CqConsumed, CqSetup>;

struct Event {
  formats::eqe::Type type;
  std::uint32_t subject;
  std::uint32_t data;
};

struct CommonSeams {
  Seam<FifoEntry> doorbell_fifo;
  Seam<Runnable> scheduler;
  Seam<PacketPtr> rx;
  Seam<MmuRequest> mmu;
  Seam<Event> event_queue;
};

// Those that carry a chip's own entries. The chip adds the seams into its QP contexts.
template <class Rings>
struct RingSeams {
  Seam<BasicFetchRequest<Rings>> wqe_fetch;
  Seam<BasicTurn<Rings>> tx;
  Seam<BasicCqRequest<Rings>> cq_writer;
};

}  // namespace hblsim::nic
