// next's reliable connections, by the rules of the manual and of the verbs. It spells out its own
// offsets and codes, so that it shares no mistake with formats/ or sim/.
#pragma once

#include <deque>

#include "testbench/stress/reference/reference.h"
#include "testbench/traffic/encoder.h"

namespace hblsim::stress::reference {

class NextReference : public Reference {
 public:
  NextReference(const Traffic& traffic, std::uint64_t capabilities);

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
    std::uint64_t sends_posted = 0;
    std::uint64_t receives_posted = 0;
    std::vector<Entry> sends;      // of this phase
    std::deque<Receive> receives;  // that no message has taken
  };

  void deregister(std::size_t buffer) override;
  void ring(const Doorbell& doorbell) override;
  void post(const Work& work, std::size_t member, std::uint64_t repeat) override;
  void execute() override;

  void run_sends(std::size_t end);
  Status check_locally(std::size_t end, const Request& request);
  Status respond(std::size_t end, const Request& request);
  Status take_receive(std::size_t end, const Request& request);
  void move(std::size_t end, const Request& request, const Sges& remote, bool certain);
  void may_read(std::size_t end, const Request& request);
  // The point of the test plan for the reason why the key does not cover the SGE, or null.
  const char* refusal(std::size_t end, const Sge& sge, unsigned rights) const;
  bool covers(std::size_t end, const Sges& sges, unsigned rights);
  void complete_receive(std::size_t end, ExpectedCqe cqe);
  void raise(std::size_t end, std::uint32_t event, const char* point);
  void cover(std::size_t end, const Request& request);

  std::uint64_t capabilities_;
  std::vector<Qp> qps_;
  std::map<std::uint64_t, std::pair<const Buffer*, bool>> regions_;  // by key; is it registered?
};

}  // namespace hblsim::stress::reference
