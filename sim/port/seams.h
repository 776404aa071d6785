// The requests that cross the seams between a port's engines.
#pragma once

#include <cstdint>
#include <functional>
#include <variant>
#include <vector>

#include "formats/queues.h"
#include "formats/registers.h"
#include "sim/core/seam.h"
#include "sim/gaudi/chip_rules.h"
#include "sim/memory/dma.h"

namespace hblsim::nic {

// ---- doorbell_fifo

struct FifoEntry {
  unsigned fifo;
  std::uint32_t generation;  // of the FIFO's setup; an entry from before a reset is dropped
  formats::Bytes<formats::cc_message::kBytes> message;
  Time arrived{0};
};

// ---- qp_context

// A read-modify-write. `visit` does the modifying, and no other access comes in between.
template <class Context>
struct Visit {
  std::uint32_t qpn;
  std::function<void(Context&, Time)> visit;
};

// The same, after the block has checked the doorbell and, if it is good, taken its index.
struct DoorbellVisit {
  std::uint32_t qpn;
  std::uint32_t pi;
  std::uint32_t asid;
  std::function<void(RequesterContext&, QpError, Time)> visit;
};

using RequesterRequest = std::variant<Visit<RequesterContext>, DoorbellVisit>;

// ---- scheduler

struct Runnable {
  std::uint32_t qpn;
  std::uint8_t priority;
};

// ---- wqe_fetch

// Asks for up to `available` entries from `index` on. The answer has at least one.
struct FetchRequest {
  std::uint32_t qpn;
  std::uint32_t asid;
  QueueFacts queue;
  std::uint32_t index;
  std::uint32_t available;
  std::function<void(std::vector<SendWork>, Time)> done;
};

// ---- tx

struct Turn {
  std::uint32_t qpn;
  std::vector<SendWork> entries;
};

// ---- cq_writer

struct CqAppend {
  std::uint32_t cq;
  Completion completion;
  // A full ring refuses the entry, and the caller keeps it. `pi` is the ring's index afterwards.
  std::function<void(bool taken, std::uint32_t pi, Time)> done;
};
struct CqSetup {
  std::uint32_t cq;
  formats::regs::Ring ring;
};
using CqRequest = std::variant<CqAppend, CqConsumed, CqSetup>;

// ---- event_queue

struct Event {
  formats::eqe::Type type;
  std::uint32_t subject;
  std::uint32_t data;
};

// Each is named for the engine that it leads into.
struct Seams {
  Seam<FifoEntry> doorbell_fifo;
  Seam<RequesterRequest> requester_context;
  Seam<Visit<ResponderContext>> responder_context;
  Seam<Runnable> scheduler;
  Seam<FetchRequest> wqe_fetch;
  Seam<Turn> tx;
  Seam<PacketPtr> rx;
  Seam<MmuRequest> mmu;
  Seam<CqRequest> cq_writer;
  Seam<Event> event_queue;
};

}  // namespace hblsim::nic
