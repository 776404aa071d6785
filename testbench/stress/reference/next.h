// next's QPs and keys, by the rules of the manual and of the verbs. It spells out its own
// offsets and codes, so that it shares no mistake with formats/ or sim/.
#pragma once

#include <deque>

#include "testbench/stress/reference/reference.h"
#include "testbench/traffic/encoder.h"

namespace hblsim::stress::reference {

// Values of ibv_access_flags.
enum Right : unsigned {
  kLocalWrite = 1,
  kRemoteWrite = 2,
  kRemoteRead = 4,
  kRemoteAtomic = 8,
  kMwBind = 16,
  kZeroBased = 32
};

class NextReference : public Reference {
 public:
  NextReference(const Traffic& traffic, std::uint64_t capabilities, bool lossy);

  bool knows_receives(std::size_t end) const override { return !lossy_ || is_reliable(end); }

 private:
  struct Sge {
    std::uint64_t address;
    std::uint64_t bytes;
    std::uint64_t key;
  };
  using Sges = std::vector<Sge>;

  struct Entry {
    std::uint64_t field(unsigned offset, unsigned bytes) const;
    Sges sges(std::uint64_t count) const;

    NextEntry raw;
    unsigned line;
    std::uint64_t number;  // free-running
  };
  struct Receive : Entry {
    bool prompt;  // it is in the ring before any message of this phase can arrive
    bool from_earlier_phase = false;
  };
  struct Request : Entry {
    explicit Request(const Entry& entry);

    std::uint64_t opcode;
    bool is_inline;
    Sges local;
    std::uint64_t bytes = 0;
    Sge remote;
  };
  struct Qp {
    bool failed = false;
    bool sends_failed = false;  // an unreliable QP then still receives
    std::uint64_t sends_posted = 0;
    std::uint64_t receives_posted = 0;
    std::vector<Entry> sends;      // of this phase
    std::deque<Receive> receives;  // that no message has taken
  };
  // A region, or a window, which has no bytes while it is not bound.
  struct Key {
    std::uint64_t value;
    unsigned card;
    std::uint64_t asid;
    unsigned window_type = 0;
    bool registered = true;
    std::uint64_t rights = 0;
    std::uint64_t start = 0;    // as entries name its first byte
    std::uint64_t address = 0;  // of that byte
    std::uint64_t bytes = 0;
    std::uint64_t region = 0;  // of a window, by key
    std::size_t bound_by = 0;
    // Of a window in this phase.
    std::set<std::size_t> users{};
    bool changed = false;
    bool read = false;
  };

  bool is_reliable(std::size_t end) const {
    return static_cast<unsigned>(traffic_.ends[end].type) == 2;
  }
  bool is_datagram(std::size_t end) const {
    return static_cast<unsigned>(traffic_.ends[end].type) == 4;
  }

  // These are in next_keys.cpp.
  void make_keys();
  void reregister(const Registration& terms) override;
  void deregister(std::size_t buffer) override;
  void require_no_windows(const Key& region) const;
  // The key of the end's card that has this entry of the table, whatever its last byte; or null.
  Key* entry_of(std::size_t end, std::uint64_t key);
  void use_window(std::size_t end, std::uint64_t key, bool changes, bool reads = false);
  bool bind(std::size_t end, const Request& request);
  bool invalidate(std::size_t end, std::uint64_t key, bool remote);
  // The point of the test plan for the reason why the key does not cover the SGE, or null.
  const char* refusal(std::size_t end, const Sge& sge, unsigned rights);
  bool covers(std::size_t end, const Sges& sges, unsigned rights);
  // With the addresses of the memory, for those of their keys.
  Sges translated(std::size_t end, Sges sges);

  void ring(const Doorbell& doorbell) override;
  void post(const Work& work, std::size_t member, std::uint64_t repeat) override;
  void execute() override;

  void run_sends(std::size_t end);
  Status check_locally(std::size_t end, const Request& request);
  Status respond(std::size_t end, const Request& request);
  void deliver_unreliably(std::size_t end, std::size_t peer, const Request& request);
  void spoil_receives(std::size_t end, std::size_t peer, const Request& request);
  Status take_receive(std::size_t end, std::size_t peer, const Request& request,
                      Status failure = kSuccess);
  Sges write_grh(std::size_t end, std::size_t peer, const Request& request, Sges buffers,
                 bool certain);
  void move(std::size_t end, std::size_t peer, const Request& request, const Sges& remote,
            bool certain);
  void may_read(std::size_t end, const Request& request);
  void complete_receive(std::size_t end, ExpectedCqe cqe);
  void raise(std::size_t end, std::uint32_t event, const char* point);
  void cover(std::size_t end, const Request& request);

  std::uint64_t capabilities_;
  std::vector<Qp> qps_;
  bool lossy_;
  std::map<std::uint64_t, Key> keys_;           // by entry
  std::map<std::size_t, std::size_t> senders_;  // of this phase's datagrams, by receiver
};

}  // namespace hblsim::stress::reference
