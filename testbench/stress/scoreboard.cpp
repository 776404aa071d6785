#include "testbench/stress/scoreboard.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "sim/config/quantity.h"
#include "sim/fabric/cluster.h"
#include "testbench/stress/reference/reference.h"

namespace hblsim::stress {
namespace {

namespace regs = formats::regs;
using reference::ExpectedCqe;
using reference::QpFailure;
using regs::PortCounters;

bool has_link_faults(const Cluster& cluster) {
  return std::ranges::any_of(cluster.fault_counts(), [](const FaultCount& fault) {
    return Fault::parse(fault.spec).on_link();
  });
}

class Scoreboard {
 public:
  Scoreboard(const Traffic& traffic, Player& player, const Cluster& cluster,
             const CardParams& params)
      : traffic_(traffic),
        player_(player),
        cluster_(cluster),
        reference_(reference::Reference::make(traffic, params.next.capabilities(),
                                              has_link_faults(cluster))),
        events_read_(traffic.ports.size()) {
    player.on_cqe = [this](const ArrivedCqe& cqe) { check_cqe(cqe); };
    if (traffic.on_next())
      player.on_sent = [this](PortId where, const Packet& packet) {
        check_ip_header(where, packet);
      };
  }
  ~Scoreboard() {
    player_.on_cqe = {};
    player_.on_sent = {};
  }
  Scoreboard(const Scoreboard&) = delete;
  Scoreboard& operator=(const Scoreboard&) = delete;

  std::optional<Failure> run(const Phase& phase, Time deadline) {
    expected_ = reference_->run(phase);
    cqes_seen_.assign(2 * traffic_.ends.size(), 0);
    const bool ended = player_.play(phase, Player::Ending::kQuiet, deadline);
    // An error comes first, since it would explain the rest.
    check_events(ended);
    if (!ended) fail("hang", "the cards are still busy after {}", format_duration(now()));
    check_all_completed();
    check_memory();
    check_sync_objects();
    check_mmu_faults();
    return failure_ ? failure_ : check_bytes(player_.messages(), cluster_);
  }

  const Coverage& coverage() const { return reference_->coverage(); }

 private:
  template <class... Args>
  void fail(const char* check, fmt::format_string<Args...> format, Args&&... args) {
    if (!failure_) failure_ = {check, fmt::format(format, std::forward<Args>(args)...)};
  }

  std::string side(std::size_t end, bool requester) const {
    return fmt::format("{} CQE of QP '{}'", requester ? "requester" : "responder",
                       traffic_.ends[end].name);
  }

  void check_ip_header(PortId where, const Packet& packet) {
    const auto end = player_.end_at(where, packet.source_qpn);
    if (!end || packet.kind != PacketKind::kStandard) return;
    const End& self = traffic_.ends[*end];
    if (packet.dscp == self.options.dscp && packet.hop_limit == self.hop_limit) return;
    fail("header", "a frame of QP '{}' has DSCP {} and hop limit {}, not {} and {}", self.name,
         packet.dscp, packet.hop_limit, self.options.dscp, self.hop_limit);
  }

  void check_cqe(const ArrivedCqe& cqe) {
    const auto place = [&] { return fmt::format("{} CQ {}", to_string(cqe.where), cqe.cq); };
    if (cqe.overflowed) return fail("cq", "{}: a CQE took the place of an unconsumed one", place());
    if (!cqe.valid) return fail("cq", "{}: the index covers an entry that is not valid", place());
    const auto end = player_.end_at(cqe.where, cqe.qpn);
    if (!end || traffic_.ends[*end].options.cq != cqe.cq) {
      return fail("completion", "{}: a CQE names QP number {}, which has no place there", place(),
                  cqe.qpn);
    }

    if (!cqe.requester && !reference_->knows_receives(*end)) return;
    std::vector<ExpectedCqe>& all = expected_.cqes(*end, cqe.requester);
    std::size_t& next = cqes_seen_[2 * *end + (cqe.requester ? 1 : 0)];
    while (next < all.size() && all[next].silent && all[next].index != cqe.index) ++next;
    if (next >= all.size()) {
      return fail("completion", "a {} is one too many: index {}, tag {:#x}",
                  side(*end, cqe.requester), cqe.index, cqe.tag);
    }
    if (cqe.status == reference::kRetriesExceeded && all[next].may_time_out && frames_were_lost()) {
      for (std::size_t i = next; i < all.size(); ++i) {
        all[i].status = i == next ? reference::kRetriesExceeded : reference::kFlushed;
        all[i].silent = all[i].may_time_out = false;
      }
    }
    compare(*end, all[next++], cqe);
  }

  void compare(std::size_t end, const ExpectedCqe& wanted, const Cqe& cqe) {
    const auto field = [&](const char* name, std::uint64_t expected, std::uint64_t actual) {
      if (expected == actual) return;
      fail("completion", "line {}: the {} has {} {:#x}, not {:#x}", wanted.line,
           side(end, cqe.requester), name, actual, expected);
    };
    field("index", wanted.index, cqe.index);
    field("tag", wanted.tag, cqe.tag);
    field("status", wanted.status, cqe.status);
    if (wanted.status != reference::kSuccess) return;
    if (wanted.silent) {
      fail("completion", "line {}: a {} came unasked", wanted.line, side(end, cqe.requester));
    }
    field("opcode", wanted.opcode, cqe.opcode);
    field("flags", wanted.flags, cqe.flags);
    field("immediate", wanted.immediate, cqe.immediate);
    if (wanted.data_known) field("data", wanted.data, cqe.data);
  }

  // A frame that comes out of order is as good as lost.
  bool frames_were_lost() const {
    const auto loses = [](const FaultCount& fault) {
      return fault.strikes != 0 && Fault::parse(fault.spec).on_link();
    };
    return std::ranges::any_of(cluster_.fault_counts(), loses) ||
           cluster_.total(&PortCounters::rx_buffer_drops) != 0 ||
           cluster_.switch_counters().buffer_drops != 0;
  }

  void check_all_completed() {
    for (std::size_t i = 0; i < cqes_seen_.size(); ++i) {
      const std::vector<ExpectedCqe>& all = expected_.queues[i];
      const auto unseen = all.begin() + static_cast<std::ptrdiff_t>(cqes_seen_[i]);
      const auto missing = std::ranges::find(unseen, all.end(), false, &ExpectedCqe::silent);
      if (missing == all.end() || !missing->certain) continue;
      fail("completion", "line {}: a {} never came ({} of {} did)", missing->line,
           side(i / 2, i % 2 == 1),
           std::ranges::count(all.begin(), unseen, false, &ExpectedCqe::silent),
           std::ranges::count(all, false, &ExpectedCqe::silent));
    }
  }

  void check_events(bool all_are_in) {
    using Type = formats::eqe::Type;
    std::vector<QpFailure>& awaited = expected_.failures;
    for (std::size_t i = 0; i < traffic_.ports.size(); ++i) {
      const PortPlan& plan = traffic_.ports[i];
      const auto& events = player_.queues().events({plan.card, plan.number});
      while (events_read_[i] < events.size()) {
        const bench::SeenEvent& event = events[events_read_[i]++];
        if (event.type == Type::kCqError || event.type == Type::kLinkChange) continue;
        if (event.type != Type::kQpError) {
          return fail("event", "{}: an event of type {}", to_string(PortId{plan.card, plan.number}),
                      static_cast<unsigned>(event.type));
        }
        const QpFailure seen{plan.card, plan.number, event.subject, event.data};
        const auto found = std::ranges::find(awaited, seen);
        if (found == awaited.end()) return wrong_syndrome(seen);
        awaited.erase(found);
      }
    }
    if (awaited.empty() || !all_are_in) return;
    fail("syndrome", "{} did not fail with {} {:#04x}", name(awaited[0]), cause(),
         awaited[0].syndrome);
  }

  const char* cause() const { return traffic_.on_next() ? "event" : "syndrome"; }
  std::string name(const QpFailure& qp) const {
    if (const auto end = player_.end_at({qp.card, qp.port}, qp.qpn)) {
      return fmt::format("QP '{}'", traffic_.ends[*end].name);
    }
    return fmt::format("QP number {} of {}", qp.qpn, to_string(PortId{qp.card, qp.port}));
  }

  void wrong_syndrome(const QpFailure& seen) {
    std::string instead = "and should not have";
    for (const QpFailure& other : expected_.failures) {
      if (name(other) == name(seen)) instead = fmt::format("not {:#04x}", other.syndrome);
    }
    fail("syndrome", "{} failed with {} {:#04x}, {}", name(seen), cause(), seen.syndrome, instead);
  }

  void check_memory() {
    for (std::size_t buffer = 0; buffer < traffic_.buffers.size() && !failure_; ++buffer) {
      const std::vector<std::uint8_t> actual = player_.buffers().read(buffer);
      const std::vector<reference::Cell>& cells = reference_->memory().cells(buffer);
      for (std::size_t i = 0; i < cells.size(); ++i) {
        if (cells[i].allows(actual[i])) continue;
        return fail("memory", "byte {} of buffer '{}' is {:#04x}, not {:#04x}; {}", i,
                    traffic_.buffers[buffer].name, actual[i], cells[i].value,
                    cells[i].line == 0 ? "no line writes it"
                                       : fmt::format("line {} writes it", unsigned{cells[i].line}));
      }
    }
  }

  void check_sync_objects() {
    for (const auto& [where, value] : expected_.sync_objects) {
      const auto actual =
          player_.driver(where.first).host().read<std::uint32_t>(regs::kSyncWindow + where.second);
      if (actual == value) continue;
      fail("sync", "sync object {:#x} of card {} holds {}, not {}", where.second, where.first,
           actual, value);
    }
  }

  void check_mmu_faults() {
    std::map<unsigned, reference::Faults> by_card = reference_->memory().faults();
    for (const PortPlan& port : traffic_.ports) by_card[port.card];
    for (const auto& [card, faults] : by_card) {
      bench::Host& host = player_.driver(card).host();
      const auto fault = host.read<regs::Fault>(regs::kFault.at());
      host.write(regs::kFault, {});
      if (fault.valid == 0 && faults.certain) fail("mmu", "card {} reported no MMU fault", card);
      if (fault.valid == 0 || faults.pages.contains({fault.asid, fault.address / 4096})) continue;
      fail("mmu", "card {} reported an MMU fault at {:#x} of ASID {}, which should not be one",
           card, fault.address, fault.asid);
    }
  }

  const Traffic& traffic_;
  Player& player_;
  const Cluster& cluster_;
  std::unique_ptr<reference::Reference> reference_;
  reference::Outcome expected_;
  std::vector<std::size_t> cqes_seen_;  // for each of the outcome's queues
  std::vector<std::size_t> events_read_;
  std::optional<Failure> failure_;
};

// The points that depend on timing, and so only the cards can tell.
void add_observed(const Traffic& traffic, const Cluster& cluster, const CardParams& params,
                  Coverage& coverage) {
  constexpr std::pair<const char*, std::uint64_t PortCounters::*> kCounted[] = {
      {"cq.full", &PortCounters::cq_stalls},
      {"link.retransmission", &PortCounters::retransmitted_packets},
      {"link.timeout", &PortCounters::timeouts},
      {"link.sequence_error", &PortCounters::out_of_sequence_psns},
      {"link.duplicate", &PortCounters::duplicate_psns},
      {"link.corruption", &PortCounters::rx_checksum_errors},
      {"link.down", &PortCounters::link_toggles},
      {"receive.not_ready", &PortCounters::receiver_not_ready}};
  for (const auto& [point, counter] : kCounted) coverage[point] += cluster.total(counter);
  coverage["link.corruption"] += cluster.switch_counters().checksum_drops;
  coverage["link.switch"] += cluster.switch_counters().forwarded_frames;
  for (const FaultCount& fault : cluster.fault_counts()) {
    if (fault.spec.starts_with("stall."))
      coverage[fault.spec.substr(0, fault.spec.find_first_of("=,"))] += fault.strikes;
  }

  // A miss is an eviction's only if no invalidation or first use explains it.
  const bool invalidates = std::ranges::any_of(traffic.phases, [&](const Phase& phase) {
    return !phase.remaps.empty() || !phase.invalidations.empty() ||
           (!phase.cqs.empty() && &phase != &traffic.phases.front());
  });
  for (const Phase& phase : traffic.phases) coverage["ring.resized"] += phase.resizes.size();
  if (cluster.total(&PortCounters::key_misses) >
      traffic.buffers.size() + traffic.windows.size() + coverage["key.unknown"])
    ++coverage["key.eviction"];
  for (const PortPlan& port : traffic.ports) {
    const PortCounters& counters = cluster.counters({port.card, port.number});
    const auto qps = static_cast<std::uint64_t>(std::ranges::count_if(
        traffic.ends, [&](const End& end) { return &traffic.port_of(end) == &port; }));
    coverage["link.pause"] += counters.tx.pause_frames;
    if (counters.context_misses > 2 * qps + traffic.phases.size()) ++coverage["context.eviction"];
    if (!invalidates && counters.tlb_misses > counters.mmu_faults + params.mmu.tlb_entries)
      ++coverage["mmu.eviction"];
  }
}

}  // namespace

void require_predictable(const Traffic& traffic, const CardParams& params) {
  const auto reference = reference::Reference::make(traffic, params.next.capabilities());
  for (const Phase& phase : traffic.phases) reference->run(phase);
}

std::optional<Failure> check_bytes(const Messages& messages, const Cluster& cluster) {
  if (!messages.sizes_are_known) return std::nullopt;
  const std::uint64_t counted = cluster.total(&PortCounters::payload_bytes);
  const std::uint64_t completed = messages.completed_bytes();
  if (counted >= completed && counted - completed <= messages.open_bytes()) return std::nullopt;
  return Failure{"bytes", fmt::format("the cards count {} bytes of payload, but the completed "
                                      "messages have {}, and those in flight {}",
                                      counted, completed, messages.open_bytes())};
}

Checked play_and_check(const Traffic& traffic, Player& player, const Cluster& cluster,
                       const CardParams& params, Time deadline) {
  Scoreboard scoreboard(traffic, player, cluster, params);
  for (const Phase& phase : traffic.phases) {
    if (auto failure = scoreboard.run(phase, deadline)) return {std::move(failure)};
  }
  Coverage coverage = scoreboard.coverage();
  add_observed(traffic, cluster, params, coverage);
  std::erase_if(coverage, [](const auto& point) { return point.second == 0; });
  return {std::nullopt, std::move(coverage)};
}

}  // namespace hblsim::stress
