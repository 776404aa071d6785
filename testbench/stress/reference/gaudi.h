#pragma once

#include "testbench/stress/reference/entry.h"
#include "testbench/stress/reference/reference.h"
#include "testbench/traffic/encoder.h"

namespace hblsim::stress::reference {

class GaudiReference : public Reference {
 public:
  explicit GaudiReference(const Traffic& traffic);

 private:
  struct Posted {
    bench::Entries entries;
    unsigned line;
    std::uint64_t number;  // free-running
  };
  struct Qp {
    GaudiEncoder encoder;
    std::uint64_t served = 0;  // reads, by an endpoint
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
  struct SyncObject {
    std::optional<std::uint32_t> value = 0;
    // Within a phase, writes from different sources give one result only if all of them add.
    std::optional<std::size_t> source;
    bool several_sources = false;
    bool only_adds = true;
  };

  void ring(const Doorbell& doorbell) override;
  void post(const Work& work, std::size_t member, std::uint64_t repeat) override;
  void execute() override;
  void finish(const Memory::Found& found) override;

  void serve(std::size_t end);
  std::vector<Step> plan(std::size_t end);
  bool arrives(std::size_t end, const Send& send);
  void perform(std::size_t end, const Step& step, bool certain);
  Transfer transfer_of(std::size_t end, const Step& step, bool certain) const;
  void signal(std::size_t end, const Signal& what, const ExpectedCqe& cqe);
  void write_sync_object(unsigned card, const Signal& what, std::size_t source, bool certain);
  void fail(std::size_t end, std::uint32_t on_gaudi2, std::uint32_t on_gaudi3);
  void report(const End& end, std::uint32_t qpn, std::uint32_t syndrome);
  void cover(std::size_t end, const Step& step);
  void cover_descriptor(const Work& work, const Split& split, std::size_t member);
  Queue queue(std::size_t end) const;
  bool gaudi2() const { return traffic_.chip->chip == Chip::kGaudi2; }

  std::vector<Qp> qps_;
  std::map<std::pair<unsigned, std::uint32_t>, SyncObject> sync_objects_;
  // By transfer: the end, and the place among its requester's CQEs.
  std::map<std::size_t, std::pair<std::size_t, std::size_t>> fetch_add_cqes_;
};

}  // namespace hblsim::stress::reference
