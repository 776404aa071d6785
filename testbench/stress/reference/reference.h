// What a traffic file must do to memory, sync objects and queues: no packets, no caches, no time.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "testbench/stress/reference/memory.h"

namespace hblsim::stress::reference {

struct Cqe {
  unsigned line;
  bool certain;  // else it and those after it may be missing
  std::uint32_t index;
  std::uint32_t tag;
  std::optional<std::uint32_t> data;
};

struct QpFailure {
  unsigned card;
  unsigned port;
  std::uint32_t qpn;
  std::uint32_t syndrome;

  auto operator<=>(const QpFailure&) const = default;
};

struct SyncObject {
  std::optional<std::uint32_t> value = 0;
  // Within a phase, writes from different sources give one result only if all of them add.
  std::optional<std::size_t> source;
  bool several_sources = false;
  bool only_adds = true;
};

// What one phase must give.
struct Outcome {
  std::vector<std::vector<Cqe>> requester_cqes;  // by end
  std::vector<std::vector<Cqe>> responder_cqes;
  std::vector<QpFailure> failures;
};

class Reference {
 public:
  using CqName = std::tuple<unsigned, unsigned, unsigned>;  // card, port and number

  // Each of these throws std::invalid_argument, naming the line, if it cannot know the outcome.
  explicit Reference(const Traffic& traffic);
  Outcome run(const Phase& phase);

  const Memory& memory() const { return memory_; }
  // By card and register offset.
  const std::map<std::pair<unsigned, std::uint32_t>, SyncObject>& sync_objects() const {
    return sync_objects_;
  }
  const Coverage& coverage() const { return coverage_; }

 private:
  struct Posted {
    bench::Entries entries;
    unsigned line;
    std::uint64_t number;  // free-running
  };
  struct Qp {
    Encoder encoder;
    std::uint64_t served = 0;  // reads, by an endpoint
    std::uint64_t psns = 0;
    bool failed = false;
    bool deaf = false;  // its responder has failed

    // In the current phase.
    std::vector<Posted> posted;
    std::vector<Posted> requests;  // its peer's rendezvous
  };
  // A send entry that runs, unless the QP fails first.
  struct Step {
    Posted posted;
    Send send;
    std::optional<Receive> receive;  // if it may complete
    bool arrives;
  };
  struct Cq {
    bench::CqOptions options;
    bool translated = false;
    std::uint64_t entries_written = 0;
  };

  void post(const Work& work);
  void ring(const Doorbell& doorbell);
  void serve(std::size_t end);
  std::vector<Step> plan(std::size_t end);
  bool arrives(std::size_t end, const Send& send);
  void perform(std::size_t end, const Step& step, bool certain);
  void signal(std::size_t end, bool requester, const Signal& what, Cqe cqe);
  void write_sync_object(unsigned card, const Signal& what, std::size_t source, bool certain);
  void fail(std::size_t end, std::uint32_t on_gaudi2, std::uint32_t on_gaudi3);
  void report(const End& end, std::uint32_t qpn, std::uint32_t syndrome);
  void cover(std::size_t end, const Step& step);
  Queue queue(std::size_t end) const;
  std::string place(unsigned line) const;
  bool gaudi2() const { return traffic_.chip->chip == Chip::kGaudi2; }

  const Traffic& traffic_;
  Coverage coverage_;
  Memory memory_;
  std::vector<Qp> qps_;
  std::map<CqName, Cq> cqs_;
  std::map<std::pair<unsigned, std::uint32_t>, SyncObject> sync_objects_;

  Outcome outcome_;
  std::vector<Transfer> transfers_;
  std::map<std::size_t, std::size_t> fetch_add_cqes_;  // by transfer
};

}  // namespace hblsim::stress::reference
