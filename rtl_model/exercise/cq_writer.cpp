#include <array>

#include "rtl_model/exercise/stimulus.h"
#include "sim/port/ring_writer.h"

namespace hblsim::rtl {
namespace {

constexpr unsigned kLargestLogRing = 30;

class CqStimulus final : public Stimulus {
 public:
  using Stimulus::Stimulus;

  void while_idle() override {
    const bool settable = resets && alone.device.instance.has("first_index_i");
    const std::uint32_t first = word(32);
    alone.first_index = settable && !last && !random.one_in(4) ? first : 0;
  }

  void send(Time at) override {
    if (last && resets && !random.one_in(50)) return count_up(at);
    if (random.one_in(40)) busy_cq_ = word(5);
    const auto cq = static_cast<std::uint32_t>(
        random.pick({busy_cq_, busy_cq_, busy_cq_, busy_cq_ ^ random.one_bit(5), random.bits(5)}));
    if (last && resets && cq == kCountingCq) return count_up(at);
    if (random.one_in(rings_[cq].enabled() ? 25 : 2)) {
      const std::uint64_t entries =
          random.pick({random.one_bit(4), random.one_bit(kLargestLogRing + 1)});
      return set_up(cq, !random.one_in(12), random.one_in(20) ? 0 : entries, at);
    }
    if (random.one_in(rings_[cq].full() ? 2 : 5)) return consume(cq, at);
    append(cq, at);
  }

 private:
  static constexpr std::uint32_t kCountingCq = 21;

  std::uint32_t word(unsigned width) { return static_cast<std::uint32_t>(random.corner(width)); }

  // Without first_index_i, this is the only way to a large index.
  void count_up(Time at) {
    nic::CqRing& ring = rings_[kCountingCq];
    if (!ring.enabled()) return set_up(kCountingCq, true, random.pick({256, 1 << 20}), at);
    if (!ring.full()) return append(kCountingCq, at);
    ring.ci = ring.pi;
    qps.seams.cq_writer.send(CqConsumed{kCountingCq, ring.ci}, at);
  }

  void set_up(std::uint32_t cq, bool enabled, std::uint64_t entries, Time at) {
    const std::uint64_t early_slot = (alone.first_index + random.below(4)) & (entries - 1);
    const formats::regs::Ring ring{
        enabled ? 1U : 0U, word(10),
        random.pick({random.bits(), random.base_that_carries(early_slot * formats::cqe::kBytes)}),
        entries, random.bits()};
    rings_[cq] = {{ring, alone.first_index}, alone.first_index};
    qps.seams.cq_writer.send(nic::CqSetup{cq, ring}, at);
  }

  void consume(std::uint32_t cq, Time at) {
    nic::CqRing& ring = rings_[cq];
    const std::uint64_t entries = ring.ring.entries;
    const std::uint64_t unread =
        random.pick({0, 0, entries - random.below(4), random.near(entries, 32), random.corner(32)});
    ring.ci = static_cast<std::uint32_t>(ring.pi - unread);
    qps.seams.cq_writer.send(CqConsumed{cq, ring.ci}, at);
  }

  void append(std::uint32_t cq, Time at) {
    const Completion completion{word(24), random.one_in(2), word(32), word(32), word(32)};
    qps.seams.cq_writer.send(gaudi::CqAppend{cq, completion, [](bool, std::uint32_t, Time) {}}, at);

    nic::CqRing& ring = rings_[cq];
    if (!ring.enabled()) return points.hit("disabled");
    if (ring.full()) return points.hit("full");
    const std::uint64_t base = ring.ring.address;
    points.add_address(base, ring.next_address(formats::cqe::kBytes) - base, 5);
    points.hit("consumer_ahead", static_cast<std::int32_t>(ring.pi - ring.ci) < 0);
    ++ring.pi;
    points.hit("highest_cq", cq == rings_.size() - 1);
    points.hit("smallest_ring", ring.ring.entries == 1);
    points.hit("largest_ring", ring.ring.entries == 1U << kLargestLogRing);
    points.hit("last_free_slot", ring.full());
    points.hit("index_past_16_bits", last && ring.pi == 1U << 16);
    points.hit("index_wrap", ring.pi == 0);
  }

  std::array<nic::CqRing, formats::regs::kCqs> rings_;
  std::uint32_t busy_cq_ = word(5);
};

}  // namespace

std::unique_ptr<Stimulus> cq_writer_stimulus(const Environment& environment) {
  return std::make_unique<CqStimulus>(environment);
}

}  // namespace hblsim::rtl
