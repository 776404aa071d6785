#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "sim/core/fifo.h"
#include "testbench/traffic/queues.h"

namespace hblsim::stress {

// Follows each send entry from its arrival to its completion: its CQE, or if it has none, the
// moment when the card was done with it.
class Messages {
 public:
  struct Failure {
    unsigned line;
    std::uint8_t status;
  };

  explicit Messages(const Traffic& traffic);

  // The steps of one entry. A read endpoint's entries are never posted.
  void post(std::size_t end, unsigned line, Time arrival);
  void begin(std::size_t end, std::uint32_t index, std::uint32_t payload_bytes);
  void retire(std::size_t end, std::uint32_t index, Time at);
  // A requester's CQE, which also speaks for the entries before its own.
  void complete(std::size_t end, const Cqe& cqe);
  // No CQE will come for the entries that have retired.
  void complete_silent();

  // For each message that succeeds: how long it waited for a slot in the ring, and took in all.
  std::function<void(Time slot_wait, Time total)> on_success;
  // Not where a port in RTL sends them, since it does not say which entry it begins.
  bool sizes_are_known = true;

  std::uint64_t completed_bytes() const { return completed_bytes_; }
  // Of the messages that the card has begun and that have not succeeded. Any part may have arrived.
  std::uint64_t open_bytes() const { return begun_bytes_ - completed_bytes_; }

  std::uint64_t failures() const { return failures_; }
  const std::optional<Failure>& first_failure() const { return first_failure_; }

 private:
  struct Posted {
    unsigned line;
    Time arrival;
    Time at;
  };
  struct Retired {
    std::optional<Posted> posted;
    std::uint32_t index;
    std::uint32_t bytes;
    Time at;
  };
  struct Ring {
    std::vector<std::uint32_t> bytes;  // by slot, of the entries that have begun
    Fifo<Posted> posted;
    Fifo<Retired> retired;
  };

  std::uint32_t& bytes_at(std::size_t end, std::uint32_t index);
  void succeed(const Retired& entry, Time at);

  const Traffic& traffic_;
  std::vector<Ring> rings_;
  std::uint64_t begun_bytes_ = 0;
  std::uint64_t completed_bytes_ = 0;
  std::uint64_t failures_ = 0;
  std::optional<Failure> first_failure_;
};

}  // namespace hblsim::stress
