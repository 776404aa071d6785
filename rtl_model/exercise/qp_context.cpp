#include <algorithm>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "rtl_model/exercise/stimulus.h"

namespace hblsim::rtl {
namespace {

constexpr unsigned kQpnBits = 24;
constexpr unsigned kIndexBits = 22;

class ContextStimulus final : public Stimulus {
 public:
  explicit ContextStimulus(const Environment& environment) : Stimulus(environment) {
    params.qp_context.cache_entries =
        kWays * (1 + static_cast<std::uint32_t>(random.pick({0, 63, random.bits(6)})));
    setup_.qp_count = random.pick({low_bits(kQpnBits), random.corner(kQpnBits)});
    first_qpn_ = static_cast<std::uint32_t>(
        random.pick({random.below(setup_.qp_count + 1), setup_.qp_count - 1}) & low_bits(kQpnBits));
    if (random.one_in(3)) lap_qps_ = 260 + random.below(300);
    if (lap_qps_ != 0 && random.one_in(2)) {
      set_stride_ = random.below(kContextSets) | 1;
      params.qp_context.cache_entries = kWays * kContextSets;
    }

    const auto table = [&](std::size_t context_bytes) {
      return random.pick({random.bits(), random.base_that_carries(first_qpn_ * context_bytes)});
    };
    setup_.requester_contexts = table(formats::requester::kBytes);
    constexpr std::uint64_t kApart = std::uint64_t{1} << 32;
    do {
      setup_.responder_contexts = table(formats::responder::kBytes);
    } while (setup_.responder_contexts - setup_.requester_contexts + kApart < 2 * kApart);
  }

  void send(Time at) override {
    const std::uint32_t qpn = choose_qpn();
    points.hit("highest_qpn", qpn == low_bits(kQpnBits) - 1 && qpn < setup_.qp_count);
    points.hit("last_in_table", qpn + 1 == setup_.qp_count);
    points.hit("first_beyond_table", qpn == setup_.qp_count);
    if (lap_qps_ != 0 || one_hot_qp_ ? on_responders_ : random.one_in(3)) {
      prepare<ResponderContext>(qpn, setup_.responder_contexts, responders_);
      return qps.visit_responder(
          qpn, at, [seed = random.bits()](ResponderContext& qp, Time) { change(qp, seed); });
    }

    const Queue queue = prepare<RequesterContext>(qpn, setup_.requester_contexts, requesters_);
    const auto visit = [queue, seed = random.bits()](RequesterContext& qp, Time) {
      if (change(qp, seed)) shape(qp, queue, seed);
    };
    if (random.one_in(2)) return qps.visit(qpn, at, visit);

    const auto pi = static_cast<std::uint32_t>(
        random.pick({random.near(queue.last_index, kIndexBits), random.corner(kIndexBits),
                     random.near(queue.ci + queue.last_index + 1, kIndexBits),
                     random.below(queue.last_index + std::size_t{1})}));
    const auto rung = [this, visit, pi](RequesterContext& qp, QpError error, Time when) {
      points.hit(error == QpError::kNone ? "doorbell_taken" : "doorbell_refused");
      points.hit("doorbell_at_last_index", qp.valid && pi == qp.last_index);
      points.hit("doorbell_past_last_index", qp.valid && pi == qp.last_index + 1);
      points.hit("largest_ring", qp.valid && qp.last_index == low_bits(kIndexBits));
      visit(qp, when);
    };
    const auto asid =
        static_cast<std::uint32_t>(random.one_in(4) ? random.near(queue.asid, 10) : queue.asid);
    qps.seams.requester_context.send(gaudi::DoorbellVisit{qpn, pi, asid, rung}, at);
  }

 private:
  // What a doorbell is aimed at.
  struct Queue {
    std::uint32_t last_index = 0;
    std::uint32_t ci = 0;
    std::uint32_t asid = 0;
  };
  using Queues = std::unordered_map<std::uint32_t, Queue>;

  // Numbers that differ in one bit show a tag that is too short, and crowd one set.
  std::uint32_t choose_qpn() {
    std::uint64_t qpn = 0;
    if (lap_qps_ != 0) {
      points.hit("many_qps",
                 sent_ >= lap_qps_ && first_qpn_ < setup_.qp_count && first_qpn_ >= lap_qps_);
      const std::uint32_t step = sent_++ % lap_qps_;
      const std::uint32_t set = step / (kWays + 1) * set_stride_ % kContextSets;
      qpn = first_qpn_ - (set_stride_ == 0 ? step : set + step % (kWays + 1) * kContextSets);
    } else if (one_hot_qp_ && !recent_.empty() && !random.one_in(64)) {
      qpn = recent_.back();
    } else if (recent_.size() > random.below(48) && !random.one_in(30)) {
      qpn = random.one_in(4) ? recent_.back() : random.among(recent_);
    } else {
      const std::uint64_t other = recent_.empty() ? first_qpn_ : random.among(recent_);
      qpn = random.pick({first_qpn_, first_qpn_ ^ random.one_bit(kQpnBits),
                         other ^ random.one_bit(kQpnBits), other - 64 * random.below(8),
                         random.near(setup_.qp_count, kQpnBits)});
      if (recent_.size() == 64) recent_.erase(recent_.begin());
      recent_.push_back(qpn & low_bits(kQpnBits));
    }
    return static_cast<std::uint32_t>(qpn & low_bits(kQpnBits));
  }

  // Gives the context random bits in memory, the first time that it is used.
  template <class Context>
  Queue prepare(std::uint32_t qpn, std::uint64_t table, Queues& queues) {
    const auto [known, fresh] = queues.try_emplace(qpn);
    Queue& queue = known->second;
    if (!fresh || qpn >= setup_.qp_count) return queue;
    queue = {static_cast<std::uint32_t>(random.corner(kIndexBits)),
             static_cast<std::uint32_t>(random.corner(kIndexBits)), random.below(1024)};
    typename Context::Raw raw;
    random.fill(raw);
    if constexpr (std::is_same_v<Context, RequesterContext>) {
      RequesterContext qp = RequesterContext::decode(raw);
      shape(qp, queue, random.bits());
      if (!random.one_in(8)) raw = qp.encode();
    }
    qps.port.card.bus.hbm().bytes().write(table + qpn * raw.size(), raw);
    points.add_address(table, qpn * raw.size(), 8);
    return queue;
  }

  // A design that writes back only what has changed must notice a single bit. Returns whether all
  // bits are new. The seed was drawn with the request, so that the block's timing has no say.
  template <class Context>
  static bool change(Context& qp, std::uint64_t seed) {
    std::minstd_rand draw(static_cast<std::uint32_t>(seed));
    typename Context::Raw raw = qp.encode();
    const auto kind = seed >> 62;
    if (kind == 1) raw[draw() % raw.size()] ^= static_cast<std::uint8_t>(1U << (seed >> 32) % 8);
    if (kind >= 2)
      std::ranges::generate(raw, [&] { return static_cast<std::uint8_t>(draw() >> 8); });
    qp = Context::decode(raw);
    return kind >= 2;
  }

  // Mostly good in each field, so that every check gets its turn to be the first that fails.
  static void shape(RequesterContext& qp, const Queue& queue, std::uint64_t chance) {
    qp.valid = (chance >> 40) % 8 != 0;
    if ((chance >> 44) % 4 != 0) qp.trust = 0;
    qp.last_index = queue.last_index;
    qp.ci = queue.ci;
    qp.asid = queue.asid;
  }

  formats::regs::PortSetup& setup_ = qps.port.setup;
  std::uint32_t first_qpn_ = 0;
  std::vector<std::uint64_t> recent_;
  Queues requesters_;
  Queues responders_;
  // If not 0, one cache gets so many QPs in turn: more than it is likely to hold.
  std::uint32_t lap_qps_ = 0;
  // If not 0, the lap overfills one set after another, while those in between are still empty.
  std::uint32_t set_stride_ = 0;
  // Many updates of one QP can pass its stalled write.
  bool one_hot_qp_ = random.one_in(6);
  bool on_responders_ = random.one_in(2);  // in a lap, or with a hot QP
  std::uint32_t sent_ = 0;
};

}  // namespace

std::unique_ptr<Stimulus> qp_context_stimulus(const Environment& environment) {
  return std::make_unique<ContextStimulus>(environment);
}

}  // namespace hblsim::rtl
