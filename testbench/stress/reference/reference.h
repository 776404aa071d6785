// What a traffic file must do to memory, sync objects and queues: no packets, no caches, no time.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "testbench/stress/reference/memory.h"
#include "testbench/traffic/queues.h"

namespace hblsim::stress::reference {

// Values of ibv_wc_status.
enum Status : std::uint8_t {
  kSuccess = 0,
  kLocalLength = 1,
  kLocalQpOperation = 2,
  kLocalProtection = 4,
  kFlushed = 5,
  kWindowBind = 6,
  kLocalAccess = 8,
  kRemoteInvalidRequest = 9,
  kRemoteAccess = 10,
  kRemoteOperation = 11,
  kRetriesExceeded = 12,
  kRnrRetriesExceeded = 13,
};

// Of one that reports a failure, only the index, the tag and the status count.
struct ExpectedCqe : Cqe {
  unsigned line = 0;
  bool certain = true;  // else it and those after it may be missing
  bool data_known = true;
  bool silent = false;  // it comes only if the entry fails
  // If frames are lost, the entry may fail with kRetriesExceeded, and the rest are flushed.
  bool may_time_out = false;
};

// An error event. On next, `syndrome` is its ibv_event_type.
struct QpFailure {
  unsigned card;
  unsigned port;
  std::uint32_t qpn;
  std::uint32_t syndrome;

  auto operator<=>(const QpFailure&) const = default;
};

// What one phase must give.
struct Outcome {
  std::vector<ExpectedCqe>& cqes(std::size_t end, bool requester) {
    return queues[2 * end + (requester ? 1 : 0)];
  }

  std::vector<std::vector<ExpectedCqe>> queues;  // by end: its responder's, then its requester's
  std::vector<QpFailure> failures;
  // All that are known so far, by card and register offset.
  std::map<std::pair<unsigned, std::uint32_t>, std::uint32_t> sync_objects;
};

// Follows the phases, the CQs and the memory. A chip's subclass says what its entries do.
class Reference {
 public:
  // These two throw std::invalid_argument, naming the line, if they cannot know the outcome.
  // `capabilities` are next's. Links that are `lossy` may lose, repeat or reorder frames.
  static std::unique_ptr<Reference> make(const Traffic& traffic, std::uint64_t capabilities,
                                         bool lossy = false);
  Outcome run(const Phase& phase);

  virtual ~Reference() = default;
  // False if any of the end's receives may complete, or none.
  virtual bool knows_receives(std::size_t /*end*/) const { return true; }
  const Memory& memory() const { return memory_; }
  const Coverage& coverage() const { return coverage_; }

 protected:
  explicit Reference(const Traffic& traffic);

  // The steps of a phase, in order. execute() fills in `outcome_` and `transfers_`, and finish()
  // gets what each atomic among those found.
  virtual void reregister(const Registration& /*terms*/) {}
  virtual void deregister(std::size_t /*buffer*/) {}
  virtual void ring(const Doorbell& doorbell) = 0;
  virtual void post(const Work& work, std::size_t member, std::uint64_t repeat) = 0;
  virtual void execute() = 0;
  virtual void finish(const Memory::Found& /*found*/) {}

  // Nothing comes of it if the end's CQ is disabled.
  void expect(std::size_t end, const ExpectedCqe& cqe);
  void hit(std::string_view point, bool holds = true) {
    if (holds) ++coverage_[std::string(point)];
  }
  // The points of a send entry that runs: its `number` in the ring, which is free-running, and the
  // PSNs that it takes.
  void cover_entry(std::size_t end, std::uint64_t number, std::uint64_t packets);
  void cover_size(std::size_t end, std::uint64_t bytes, std::uint64_t wire_bytes);
  std::string place(unsigned line) const;

  const Traffic& traffic_;
  Coverage coverage_;
  Outcome outcome_;
  std::vector<Transfer> transfers_;

 private:
  struct Cq {
    bench::CqOptions options;
    bool translated = false;
    std::uint64_t entries_written = 0;
  };

  Memory memory_;
  std::map<std::tuple<unsigned, unsigned, unsigned>, Cq> cqs_;  // by card, port and number
  std::vector<std::uint64_t> psns_;                             // that each end has used
};

}  // namespace hblsim::stress::reference
