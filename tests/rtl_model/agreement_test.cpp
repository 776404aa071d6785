// How many cycles the model's engines take, against the RTL. docs/reference/rtl.md has the means
// that it prints.
#include <cmath>

#include "tests/rtl_model/blocks_rig.h"

namespace hblsim::test {
namespace {

constexpr unsigned kRequests = 512;

// Makes request number `i`, and calls `done` with the time of its answer.
using Ask = std::function<void(unsigned i, const Done& done)>;

struct Workload {
  std::string name;
  unsigned burst;  // requests made at the same moment, which queue behind each other
  std::function<Ask(BlockRig&)> prepare;
  RigOptions options = {};
  Memory wq_memory = Memory::kHost;
};

// From request to answer, on average, over a second pass with the caches as the first left them.
double mean_cycles(const Workload& load, const std::vector<std::string>& blocks) {
  return in_child([&] {
    BlockRig rig(blocks, load.options, load.wq_memory);
    const Ask ask = load.prepare(rig);
    const Time cycle = rig.params.cycles(1);
    const auto wait_for_a_late_edge = [cycle] { simulate(20'000 * cycle - now() % cycle); };
    wait_for_a_late_edge();
    Time total{0};
    unsigned answers = 0;
    for (unsigned first = 0; first < 2 * kRequests; first += load.burst) {
      if (first == kRequests) total = {};
      for (unsigned i = first; i < first + load.burst; ++i) {
        ask(i, [&, asked = now()](Time at) {
          total += at - asked;
          ++answers;
        });
      }
      wait_for_a_late_edge();
    }
    EXPECT_EQ(answers, 2 * kRequests);
    EXPECT_EQ(rig.harness.cycles() > 0, !blocks.empty());
    return to_ns(total) / to_ns(cycle) / kRequests;
  });
}

void expect_agreement(const std::string& block, const std::vector<Workload>& loads) {
  double sum = 0;
  for (const Workload& load : loads) {
    const double model = mean_cycles(load, {});
    const double rtl = mean_cycles(load, {block});
    const double error = std::abs(model - rtl) / rtl;
    fmt::print("| `{}` | {} | {:.1f} | {:.1f} | {:.1f}% |\n", block, load.name, model, rtl,
               100 * error);
    EXPECT_LE(error, 0.15) << load.name;
    sum += error;
  }
  const double mean = sum / static_cast<double>(loads.size());
  fmt::print("| `{}` | **mean** | | | **{:.1f}%** |\n", block, 100 * mean);
  EXPECT_LE(mean, 0.05);
}

// A fixed scramble, so that hits and misses mix.
unsigned scattered(unsigned i) { return (i * 2654435761U >> 7) * 2654435761U >> 16; }

TEST(Agreement, qp_context) {
  const auto requesters = [](unsigned (*qpn)(unsigned)) {
    return [qpn](BlockRig& rig) -> Ask {
      return [&rig, qpn](unsigned i, const Done& done) {
        rig.qps.visit(qpn(i), now(), [done](RequesterContext&, Time at) { done(at); });
      };
    };
  };
  const auto responders = [](BlockRig& rig) -> Ask {
    return [&rig](unsigned i, const Done& done) {
      rig.qps.visit_responder(scattered(i) % 400, now(),
                              [done](ResponderContext&, Time at) { done(at); });
    };
  };
  const auto doorbells = [](BlockRig& rig) -> Ask {
    return [&rig](unsigned i, const Done& done) {
      rig.qps.seams.requester_context.send(
          gaudi::DoorbellVisit{i % 8, i, 1,
                               [done](RequesterContext&, QpError, Time at) { done(at); }},
          now());
    };
  };
  const auto few = requesters([](unsigned i) { return i % 64; });
  const auto too_many = requesters([](unsigned i) { return i % 512; });
  const auto mixed = requesters([](unsigned i) { return scattered(i) % 400; });
  expect_agreement("qp_context", {{"hits", 1, few},
                                  {"doorbells", 1, doorbells},
                                  {"misses with write-back", 1, too_many},
                                  {"400 responders at random", 1, responders},
                                  {"hits, 32 at once", 32, few},
                                  {"400 requesters at random, 32 at once", 32, mixed}});
}

TEST(Agreement, wqe_fetch) {
  const auto runs_of = [](std::uint32_t entries) {
    return [entries](BlockRig& rig) -> Ask {
      return [&rig, entries](unsigned i, const Done& done) {
        const QueueFacts queue{rig.qps.rules.ring(BlockRig::kRingEntries),
                               formats::wq_type::kWrite};
        rig.qps.seams.wqe_fetch.send(
            {i % 8, rig.space.asid(), queue, scattered(i) % BlockRig::kRingEntries, entries,
             [done](const std::vector<SendWork>&, Time at) { done(at); }},
            now());
      };
    };
  };
  expect_agreement(
      "wqe_fetch",
      {{"1 entry, host ring", 1, runs_of(1)},
       {"16 entries, host ring", 1, runs_of(16)},
       {"1 entry, HBM ring", 1, runs_of(1), {}, Memory::kDevice},
       {"16 entries, HBM ring", 1, runs_of(16), {}, Memory::kDevice},
       {"16 entries, HBM ring, 8 at once", 8, runs_of(16), {}, Memory::kDevice},
       {"16 entries, PCIe at 10 Gb/s, 8 at once", 8, runs_of(16), {{"pcie.rate_gbps=10"}}}});
}

TEST(Agreement, mmu) {
  enum class Before : std::uint8_t { kNothing, kUnmap, kInvalidate };
  const auto pages = [](Memory kind, unsigned count, unsigned step, Before before = {}) {
    return [=](BlockRig& rig) -> Ask {
      const std::uint64_t bytes = std::uint64_t{count} * step * 4096;
      const std::uint64_t base = rig.space.allocate(kind, bytes);
      if (before == Before::kUnmap) rig.space.unmap(base);
      return [=, &rig](unsigned i, const Done& done) {
        if (before == Before::kInvalidate) rig.space.invalidate(base, bytes);
        rig.qps.port.seams.mmu.send(
            TranslateRequest{rig.space.asid(), base + std::uint64_t{i % count} * step * 4096, false,
                             [done](Translation, Time at) { done(at); }},
            now());
      };
    };
  };
  expect_agreement(
      "mmu",
      {{"hits", 1, pages(Memory::kHost, 32, 1)},
       {"hits on huge pages", 1, pages(Memory::kHugeHost, 4, 512)},
       {"misses with the line cached", 1, pages(Memory::kHost, 128, 1)},
       {"misses that read a line", 1, pages(Memory::kHost, 128, 16)},
       {"faults", 1, pages(Memory::kHost, 32, 1, Before::kUnmap)},
       {"invalidation, then a host walk", 1, pages(Memory::kHost, 1, 1, Before::kInvalidate)},
       {"invalidation, then an HBM walk", 1, pages(Memory::kDevice, 1, 1, Before::kInvalidate)},
       {"a stream of 512 pages, 32 at once", 32, pages(Memory::kHost, 512, 1)}});
}

TEST(Agreement, cq_writer) {
  const auto appends = [](std::uint32_t entries, bool consume) {
    return [=](BlockRig& rig) -> Ask {
      constexpr std::uint32_t kCq = 5;
      const std::uint64_t ring = rig.a.host().take_ram(16 * entries + 4);
      rig.qps.seams.cq_writer.send(nic::CqSetup{kCq, {1, 0, ring, entries, ring + 16 * entries}},
                                   now());
      return [=, &rig](unsigned i, const Done& done) {
        if (consume) rig.qps.seams.cq_writer.send(CqConsumed{kCq, i}, now());
        rig.qps.seams.cq_writer.send(
            gaudi::CqAppend{kCq, {1, true, i}, [done](bool, std::uint32_t, Time at) { done(at); }},
            now());
      };
    };
  };
  expect_agreement("cq_writer", {{"single CQEs", 1, appends(1024, false)},
                                 {"after a consumer index", 1, appends(4, true)},
                                 {"a full ring", 1, appends(4, false)},
                                 {"32 at once", 32, appends(1024, false)},
                                 {"a full ring, 32 at once", 32, appends(4, false)},
                                 {"with consumer indices, 32 at once", 32, appends(4, true)}});
}

}  // namespace
}  // namespace hblsim::test
