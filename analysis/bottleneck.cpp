#include "analysis/bottleneck.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <set>

#include "sim/config/quantity.h"
#include "sim/fabric/cluster.h"

namespace hblsim {
namespace {

using formats::regs::PortCounters;

constexpr double kSaturated = 0.75;
// A server that is nearly as busy as a window is full has filled it.
constexpr double kNearly = 0.93;
constexpr double kNotable = 0.05;

bool in_switch(const Load& load) {
  return load.resource == "switch_port" || load.resource == "trunk";
}

std::string describe(const Load& load) {
  return fmt::format("{} of {} is {:.1f}% {}", load.resource, load.place, 100 * load.utilisation,
                     load.state());
}

const Budget::Line& stage_of(const Budget& budget, Stage stage) {
  return budget.stages[static_cast<std::size_t>(stage)];
}

// A piece of the mean WQE's time, and what sets it.
struct Delay {
  Stage stage;
  std::string_view cause;
  std::string_view words;
  double ns;
};

std::vector<Delay> delays(const Evidence& evidence) {
  const CardParams& card = evidence.card;
  const Waits& waits = evidence.waits;
  const auto line = [&](Stage stage) -> const Budget::Line& {
    return stage_of(evidence.budget, stage);
  };
  std::vector<Delay> all;
  // Not every WQE has every stage, so the stage's own time is the limit.
  const auto memory = [&](Stage stage, double on_host, int crossings, int hbm_accesses) {
    const double most = line(stage).mean_service_ns();
    all.push_back({stage, "pcie_latency", "crossing PCIe",
                   std::min(on_host * crossings * to_ns(card.pcie.latency), most)});
    all.push_back({stage, "hbm_latency", "waiting for HBM",
                   std::min((1 - on_host) * hbm_accesses * to_ns(card.hbm.latency), most)});
  };
  memory(Stage::kDoorbell, 1, 1, 0);
  memory(Stage::kWqeFetch, waits.fetches_from_host.value(), 2, 1);
  memory(Stage::kPayloadRead, waits.reads_from_host.value(), 2, 1);
  memory(Stage::kRemoteWrite, waits.writes_to_host.value(), 0, 1);
  memory(Stage::kCqe, 1, 3, 0);

  const std::string_view context =
      card.chip->chip == Chip::kNext ? "qp_context" : "requester_context";
  all.push_back({Stage::kContext, context, "finding QP contexts", line(Stage::kContext).mean_ns()});
  all.push_back({Stage::kContext, "doorbell_fifo", "in the doorbell FIFO",
                 to_ns(card.cycles(card.doorbell_fifo.cycles))});
  if (evidence.budget.shows(kPatcherStage))
    all.push_back({Stage::kPatcher, "patcher", "in the patcher", line(Stage::kPatcher).mean_ns()});
  const std::string_view translating = "translating addresses";
  all.push_back({Stage::kTranslation, "mmu", translating, line(Stage::kTranslation).mean_ns()});
  all.push_back({Stage::kWqeFetch, "mmu", translating, line(Stage::kWqeFetch).mean_waiting_ns()});

  const unsigned key_cycles = card.chip->chip == Chip::kNext ? card.next.key_hit_cycles : 0;
  all.push_back({Stage::kRemoteWrite, "mmu", translating,
                 to_ns(card.cycles(card.mmu.hit_cycles + key_cycles))});

  // An ACK is so short that its time is all flight, and a request's flight is as long.
  const double flight_ns = line(Stage::kAck).mean_service_ns();
  all.push_back({Stage::kAck, "link_latency", "in MACs, cables and switches", 2 * flight_ns});
  // A window holds packets and not whole messages, so this lies beyond every window's stages.
  all.push_back({Stage::kCqe, "wire", "going onto the wire",
                 std::max(line(Stage::kWire).mean_service_ns() - flight_ns, 0.0)});
  return all;
}

// A window, and the stages for which work holds it.
struct Holder {
  std::string_view window;
  Stage first, last;
};
constexpr auto kHolders = std::to_array<Holder>({
    {"rx_slices", Stage::kRemoteWrite, Stage::kRemoteWrite},
    {"tx_buffer", Stage::kTranslation, Stage::kPayloadRead},
    {"tx_slices", Stage::kTranslation, Stage::kPayloadRead},
    {"scheduler_turns", Stage::kWqeFetch, Stage::kWqeFetch},
    {"qp_turn", Stage::kWqeFetch, Stage::kWqeFetch},
    {"doorbell_fifo", Stage::kContext, Stage::kContext},
});

class Inquiry {
 public:
  explicit Inquiry(const Evidence& evidence) : evidence_(evidence), delays_(delays(evidence)) {}

  std::vector<Suspect> suspects() const {
    std::vector<Suspect> others = causes(Stage::kDoorbell, Stage::kCqe, "a WQE's path");
    const double unexplained = share_of(evidence_.waits.in_flight) * (1 - busiest_share());
    for (Suspect& cause : others) cause.share *= unexplained;
    for (const Load& load : evidence_.loads) {
      if (load.kind == Load::Kind::kServer) others.push_back(blame(load));
    }
    std::ranges::stable_sort(others, std::greater<>(), &Suspect::share);

    std::vector<Suspect> all = recovery();
    std::ranges::move(through_misses(limit(others)), std::back_inserter(all));
    std::ranges::copy_if(others, std::back_inserter(all),
                         [](const Suspect& other) { return other.share >= kNotable; });
    std::set<std::string_view> seen;
    std::erase_if(all, [&](const Suspect& each) { return !seen.insert(each.name).second; });
    add_collisions(all);
    for (Suspect& each : all) {
      if (each.name != "none" && !each.reason.starts_with(fmt::format("{} of ", each.name))) {
        each.reason.insert(0, fmt::format("{}: ", each.name));
      }
    }
    return all;
  }

 private:
  double share_of(Time time) const {
    return std::min(to_ns(time) / std::max(to_ns(evidence_.active_time), 1.0), 1.0);
  }
  std::uint64_t total(std::uint64_t PortCounters::*counter) const {
    return evidence_.cluster.total(counter);
  }
  const Load* busiest(std::string_view resource) const {
    const auto found = std::ranges::find(evidence_.loads, resource, &Load::resource);
    return found != evidence_.loads.end() ? &*found : nullptr;
  }
  const Load* busiest_server() const {
    const auto found = std::ranges::find(evidence_.loads, Load::Kind::kServer, &Load::kind);
    if (found == evidence_.loads.end()) return nullptr;
    // A switch that passes one sender's stream on is as busy as that sender's wire.
    const Load* const wire = busiest("wire");
    const bool follows =
        in_switch(*found) && wire != nullptr && wire->utilisation >= kNearly * found->utilisation;
    return follows ? wire : &*found;
  }
  double busiest_share() const {
    return busiest_server() != nullptr ? busiest_server()->utilisation : 0;
  }

  Suspect blame(const Load& load) const {
    Suspect suspect{load.resource, describe(load), load.utilisation};
    if (!in_switch(load)) return suspect;
    if (const std::uint64_t pauses = evidence_.cluster.switch_counters().pauses_sent) {
      suspect.reason += fmt::format(", and the switches paused senders {} times", pauses);
    }
    return suspect;
  }

  // Hashing can put several flows on one trunk, and leave others beside it idle.
  void add_collisions(std::vector<Suspect>& all) const {
    const auto trunk = std::ranges::find(all, kTrunk, &Suspect::name);
    if (trunk == all.end()) return;
    double trunks = 0;
    for (const Switch& each : evidence_.cluster.network().switches()) {
      for (const auto& port : each.ports()) trunks += port->far_end() != nullptr ? 1 : 0;
    }
    double mean = 0;
    for (const Load& load : evidence_.loads)
      mean += load.resource == "trunk" ? load.utilisation / trunks : 0;
    if (mean >= kSaturated * trunk->share) return;
    trunk->reason += fmt::format("; the mean trunk is {:.1f}% busy", 100 * mean);
    all.insert(trunk + 1, {"ecmp", trunk->reason, trunk->share - mean});
  }

  // The causes of those stages' delays, largest first, each with its share of them.
  std::vector<Suspect> causes(Stage first, Stage last, std::string_view what) const {
    std::vector<Delay> sums;
    double all_ns = 0;
    for (const Delay& delay : delays_) {
      if (delay.stage < first || delay.stage > last || delay.ns <= 0) continue;
      const auto sum = std::ranges::find(sums, delay.cause, &Delay::cause);
      sum == sums.end() ? sums.push_back(delay) : void(sum->ns += delay.ns);
      all_ns += delay.ns;
    }
    std::ranges::stable_sort(sums, std::greater<>(), &Delay::ns);
    std::vector<Suspect> all;
    all.reserve(sums.size());
    for (const Delay& sum : sums) {
      all.push_back(
          {sum.cause,
           fmt::format("{} of {} is spent {}", format_duration(Time{std::llround(sum.ns) * 1000}),
                       what, sum.words),
           sum.ns / all_ns});
    }
    return all;
  }

  // Resending, if it took a notable part of some port's time, and why packets were lost.
  std::vector<Suspect> recovery() const {
    const auto [port, length] = evidence_.waits.longest_recovery();
    const double share = share_of(length);
    if (share < kNotable) return {};
    const std::string cost = fmt::format(
        "{} spent {:.1f}% of the time on {} resent packets and {} timeouts", to_string(port),
        100 * share, evidence_.cluster.counters(port).retransmitted_packets,
        evidence_.cluster.counters(port).timeouts);
    if (total(&PortCounters::receiver_not_ready) != 0) {
      return {{"receive_buffers", "receivers posted them too late, so " + cost, share}};
    }
    const std::uint64_t overflows = evidence_.cluster.switch_counters().buffer_drops;
    const auto output = std::ranges::find_if(evidence_.loads, in_switch);
    if (overflows != 0 && output != evidence_.loads.end()) {
      return {{output->resource,
               fmt::format("{}, and the switches dropped {} frames, so {}", describe(*output),
                           overflows, cost),
               share}};
    }
    // A receiver that drops frames is slow for a reason of its own.
    if (total(&PortCounters::rx_buffer_drops) != 0) return {};
    return {{kLoss, cost, share}};
  }

  // A window and the delay that it must cover limit the rate alike. The window is named first only
  // if it has been made smaller than usual by more than the delay has been made longer.
  std::vector<Suspect> behind(const Load& window, const Holder& holder) const {
    std::vector<Suspect> all = causes(holder.first, holder.last, "each stay in it");
    Suspect itself{window.resource, describe(window), window.utilisation};
    if (all.empty() || all.front().name == itself.name) return {itself};
    itself.reason += ", and " + all.front().reason;
    for (Suspect& cause : all) {
      cause.reason.insert(0, describe(window) + ", and ");
      cause.share *= window.utilisation;
    }
    const Remedies& remedies = evidence_.remedies;
    const bool too_small = remedies.handicap(window.resource) > remedies.handicap(all.front().name);
    all.insert(all.begin() + (too_small ? 0 : 1), itself);
    all.resize(2);
    return all;
  }

  // A cache's misses wait for memory. Which of the two comes first is decided as for a window.
  std::vector<Suspect> through_misses(std::vector<Suspect> all) const {
    const Suspect cache = all.front();
    const bool is_mmu = cache.name == "mmu";
    if (!is_mmu && !cache.name.ends_with("_context")) return all;
    const Waits& waits = evidence_.waits;
    const bool on_host = is_mmu && waits.reads_from_host.hits + waits.writes_to_host.hits != 0;
    const Suspect memory{
        on_host ? "pcie_latency" : "hbm_latency",
        cache.reason + (on_host ? "; each miss crosses PCIe" : "; each miss waits for HBM"),
        cache.share};
    const Remedies& remedies = evidence_.remedies;
    const bool first =
        remedies.handicap(memory.name) > std::max(remedies.handicap(cache.name), 1.0);
    all.insert(all.begin() + (first ? 0 : 1), memory);
    return all;
  }

  // Whether packets fill a window while they wait for the wire, and not for their payload.
  bool paused(const Holder& holder) const {
    const auto line = [&](Stage stage) -> const Budget::Line& {
      return stage_of(evidence_.budget, stage);
    };
    return holder.last == Stage::kPayloadRead &&
           line(Stage::kWire).mean_waiting_ns() >
               line(Stage::kTranslation).mean_ns() + line(Stage::kPayloadRead).mean_ns();
  }

  // What is behind a pause, in a run so short or uneven that it is not saturated over the whole.
  std::vector<Suspect> downstream(const Load& window) const {
    const Load* const receiver = busiest(kHolders[0].window);
    std::vector<Suspect> all = receiver != nullptr && receiver->utilisation > busiest_share()
                                   ? behind(*receiver, kHolders[0])
                                   : std::vector{blame(*busiest_server())};
    all.front().reason += fmt::format("; so {}", describe(window));
    return all;
  }

  // `others` has the largest share first.
  std::vector<Suspect> limit(const std::vector<Suspect>& others) const {
    const double storing = share_of(evidence_.waits.longest_storing());
    if (busiest("cpu") == nullptr && storing >= kNearly && storing >= busiest_share()) {
      return {
          {"offered_load", "the testbench stores to a port as fast as `store` allows", storing}};
    }
    const Budget::Line& wqes = evidence_.budget.total;
    // With no queue behind it, a full window holds nothing up.
    const bool queues = wqes.mean_waiting_ns() >= wqes.mean_service_ns();
    const auto holder = std::ranges::find_if(kHolders, [&](const Holder& each) {
      const Load* const window = busiest(each.window);
      return queues && window != nullptr && window->utilisation >= kSaturated;
    });
    const Load* const window = holder != kHolders.end() ? busiest(holder->window) : nullptr;
    if (busiest_share() >=
        std::max(kSaturated, window != nullptr ? kNearly * window->utilisation : 0)) {
      return {blame(*busiest_server())};
    }
    if (queues && total(&PortCounters::cq_stalls) != 0) {
      return {{"cq_consumer",
               fmt::format("CQs were full {} times, as their entries were taken too late",
                           total(&PortCounters::cq_stalls)),
               1}};
    }
    if (window != nullptr) return paused(*holder) ? downstream(*window) : behind(*window, *holder);
    if (queues && evidence_.waits.turns_after_ack.value() >= kSaturated) {
      std::vector<Suspect> all = causes(Stage::kWqeFetch, Stage::kAck, "each round trip");
      for (Suspect& cause : all) {
        cause.reason.insert(0, "congestion windows are full, and ");
      }
      if (!all.empty()) return {all.front()};
    }
    // Computation between transfers leaves every resource idle.
    const double under_way = share_of(evidence_.waits.in_flight);
    if (queues && busiest_share() >= kSaturated * under_way) {
      Suspect suspect = blame(*busiest_server());
      suspect.reason +=
          fmt::format("; WQEs are under way for only {:.1f}% of the time", 100 * under_way);
      return {suspect};
    }
    if (queues) {
      const auto& stages = evidence_.budget.stages;
      const auto longest = std::ranges::max_element(stages, {}, &Budget::Line::mean_waiting_ns);
      return {
          {"none", fmt::format("no resource is saturated over the whole run; WQEs wait most in {}",
                               kStageNames[longest - stages.begin()])}};
    }
    const Load* const cpu = busiest("cpu");
    const double idle =
        1 - share_of(evidence_.waits.in_flight) - (cpu != nullptr ? cpu->utilisation : 0);
    if (evidence_.paced || others.empty() || idle > others.front().share) {
      return {{"offered_load", "WQEs seldom wait, so the rate is that at which work is posted", 1}};
    }
    Suspect first = others.front();
    first.reason += ", and WQEs seldom queue";
    return {first};
  }

  const Evidence& evidence_;
  std::vector<Delay> delays_;
};

}  // namespace

std::vector<Suspect> find_suspects(const Evidence& evidence) {
  if (evidence.budget.total.count() == 0) return {{"none", "no WQE completed"}};
  return Inquiry(evidence).suspects();
}

}  // namespace hblsim
