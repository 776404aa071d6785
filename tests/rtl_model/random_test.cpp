// Random bits at the blocks' seams, with back-pressure: what no driver or program would produce.
// The scoreboard is the judge, and throws at a mismatch.
#include <random>
#include <set>

#include "formats/gaudi2.h"
#include "formats/gaudi3.h"
#include "tests/rtl_model/blocks_rig.h"

namespace hblsim::test {
namespace {

namespace swqe = formats::swqe;
namespace pte = formats::pte;
using formats::place;

class RandomRtl : public OnEachChip {
 protected:
  RandomRtl() {
    rig.harness.stall = [this] { return below(3) == 0; };
  }

  std::uint32_t below(std::uint64_t limit) { return static_cast<std::uint32_t>(random() % limit); }
  std::uint64_t one_of(std::initializer_list<std::uint64_t> values) {
    return values.begin()[below(values.size())];
  }

  // Mostly legal in each field, so that every check gets its turn to be the first that fails.
  formats::Bytes<swqe::kWideBytes> entry_at(std::uint32_t index) {
    namespace own = formats::gaudi2::swqe;
    formats::Bytes<swqe::kWideBytes> entry;
    for (std::uint8_t& byte : entry) byte = static_cast<std::uint8_t>(random());
    const auto mostly = [&](formats::Field field, std::uint64_t value, unsigned one_in) {
      if (below(one_in) != 0) formats::set(entry, field, value);
    };
    mostly(swqe::kOpcode, one_of({0, 2, 2, 3, 4, 5, 6, 7, 8}), 8);
    mostly(swqe::kSize, one_of({0, 0, 2, 16, 16, 28, 48, 4096, 4096, 4097, 1 << 30, (1 << 30) + 1}),
           50);
    mostly(swqe::kStrideSize, one_of({0, 2, 3, 16, 4096}), 50);
    mostly(swqe::kInline, 0, 2);
    mostly({swqe::kLocalAddress.lsb, 2}, 0, 4);
    mostly({swqe::kRemoteAddress.lsb, 2}, 0, 4);
    if (!gaudi2()) {
      namespace g3 = formats::gaudi3::swqe;
      mostly(g3::kSyncControl, 0, 10);
      mostly(g3::kReadClear, 0, 10);
      mostly(g3::kDownConvert, 0, 2);
      return entry;
    }
    mostly(own::kReserved, 0, 10);
    mostly(own::kSolicited, 0, 10);
    mostly(own::kIndex, index, 20);
    mostly(own::kReduction, 0, 2);
    return entry;
  }

  std::mt19937_64 random{1};
  BlockRig rig{
      {"all"}, {{"qp_context.cache_entries=8", "mmu.tlb_entries=8"}}, Memory::kHost, GetParam()};
};
INSTANTIATE_TEST_SUITE_P(Blocks, RandomRtl, testing::Values(Chip::kGaudi2, Chip::kGaudi3),
                         chip_name);

TEST_P(RandomRtl, send_entries_meet_every_check) {
  std::set<QpError> errors;
  unsigned answers = 0;
  for (unsigned round = 0; round < 200; ++round) {
    // More at once than the block has room for.
    for (std::uint32_t qpn = 0; qpn < 12; ++qpn) {
      const QueueFacts queue{rig.qps.rules.ring(32),
                             static_cast<std::uint8_t>(one_of({0, 1, 1, 1, 2, 3})),
                             static_cast<std::uint8_t>(below(8)),
                             below(4) != 0,
                             below(4) != 0,
                             !gaudi2() && below(6) == 0};
      const std::uint32_t first = below(32);
      for (std::uint32_t index = first; index < std::min(first + 16, 32U); ++index) {
        const auto entry = entry_at(index);
        rig.space.write(rig.qps.rings.send_entry(qpn, queue, index),
                        std::span(entry).first(queue.send_entry_bytes()));
      }
      const auto done = [&](const std::vector<SendWork>& entries, Time) {
        ++answers;
        for (const SendWork& work : entries) errors.insert(work.error);
      };
      rig.qps.seams.wqe_fetch.send({qpn, rig.space.asid(), queue, first, 1 + below(24), done},
                                   now());
    }
    simulate();
  }
  EXPECT_EQ(answers, 200 * 12);
  for (auto error = static_cast<unsigned>(QpError::kRendezvousOnWrongWq);
       error <= static_cast<unsigned>(QpError::kPlainConversion); ++error) {
    const auto each = static_cast<QpError>(error);
    // On Gaudi3 the syndrome of the barred opcode is lower.
    const bool hidden = !gaudi2() && each == QpError::kRendezvousOnWrongWq;
    EXPECT_EQ(errors.contains(each), rig.qps.rules.checks().on(each) && !hidden) << describe(each);
  }
}

TEST_P(RandomRtl, walks_of_random_tables_end_as_the_rules_say) {
  // A tree for each ASID and layout, whose entries are a mix of tables, leaves and rubbish.
  constexpr unsigned kAsids = 3;
  constexpr unsigned kTableBytes = 8192;
  bench::Host& host = rig.a.host();
  const auto grow = [&](const formats::PageTableLayout& layout, std::uint64_t table,
                        std::uint64_t address) {
    for (unsigned hop = 0; hop < layout.hops; ++hop) {
      const std::uint64_t slot = table + layout.index(layout.spread(address), hop) * pte::kBytes;
      formats::Bytes<pte::kBytes> old{};
      host.peek(slot, old);
      std::uint64_t entry = formats::get(old, {0, 64});
      if (entry == 0) {
        const bool leaf = hop + 1 == layout.hops ? below(8) != 0 : below(hop < 2 ? 200 : 12) == 0;
        entry = host.take_hbm(kTableBytes) | place(pte::kPresent, below(hop < 2 ? 200 : 20) != 0) |
                place(pte::kLast, leaf) | place(pte::kReadOnly, below(4) == 0);
        host.poke(slot, formats::bytes_of(entry));
      }
      table = place(pte::kFrame, formats::get(entry, pte::kFrame));
    }
  };

  for (const std::uint64_t page_bytes : {4096, 65536}) {
    host.write(formats::regs::kMmuSetup, {page_bytes});
    std::vector<VirtualAddress> places;
    for (std::uint32_t asid = 2; asid < 2 + kAsids; ++asid) {
      const formats::regs::PageTableRoots roots{host.take_hbm(kTableBytes),
                                                host.take_hbm(kTableBytes)};
      host.write(formats::regs::kPageTableRoots, roots, 0, asid);
      rig.qps.port.seams.mmu.send(formats::regs::Invalidate{asid, 0, ~std::uint64_t{0}}, now());
      for (unsigned n = 0; n < 100; ++n) {
        const bool device = below(3) == 0;
        const std::uint64_t address =
            device ? rig.params.chip->device_virtual.base +
                         random() % one_of({1ULL << 33, rig.params.chip->device_virtual.bytes})
                   : (random() & 0x0300'0300'C360'FFFF) + below(3) * page_bytes;
        grow(rig.qps.port.card.spaces.layout(address), device ? roots.device : roots.host, address);
        places.push_back({asid, address});
      }
    }

    std::array<unsigned, 2> outcomes{};
    for (unsigned n = 0; n < 5000; ++n) {
      const VirtualAddress near = places[(n / 20 + below(6) * 100) % places.size()];
      const std::uint32_t asid = below(10) == 0 ? 2 + below(kAsids + 1) : near.asid;
      if (below(20) == 0) {
        rig.qps.port.seams.mmu.send(
            formats::regs::Invalidate{asid, near.address, one_of({0, 1, 1 << 22})}, now());
      }
      const auto done = [&](Translation result, Time) { ++outcomes[result.bytes != 0]; };
      rig.qps.port.seams.mmu.send(
          TranslateRequest{asid, near.address ^ below(4096), below(2) == 0, done}, now());
    }
    simulate();
    EXPECT_EQ(outcomes[0] + outcomes[1], 5000);
    EXPECT_GT(std::min(outcomes[0], outcomes[1]), 1000);
  }
}

TEST_P(RandomRtl, contexts_keep_every_update_through_evictions) {
  std::map<std::uint32_t, std::uint32_t> visits;
  std::set<QpError> errors;
  for (unsigned n = 0; n < 5000; ++n) {
    const std::uint32_t qpn = below(20) == 0 ? BlockRig::kQps + below(2) : below(24);
    rig.qps.visit(qpn, now(), [&, qpn](RequesterContext& qp, Time) {
      EXPECT_EQ(qp.remote_key, qpn < BlockRig::kQps ? visits[qpn]++ : 0);
      ++qp.remote_key;
      qp.valid = below(8) != 0;
      qp.trust = below(8) == 0 ? 2 : 0;
      qp.wq_type = static_cast<std::uint8_t>(below(4));
      qp.last_index = 15;
      qp.asid = below(8) == 0 ? 2 : 1;
      qp.ci = static_cast<std::uint32_t>(one_of({0, 1, (1 << 22) - 1}));
    });
    const auto rung = [&](RequesterContext&, QpError error, Time) { errors.insert(error); };
    rig.qps.seams.requester_context.send(gaudi::DoorbellVisit{below(24), below(18), 1, rung},
                                         now());
    rig.qps.visit_responder(below(24), now(), [](ResponderContext& qp, Time) { ++qp.local_key; });
  }
  simulate();
  EXPECT_EQ(errors.size(), gaudi2() ? 5 : 6);
  EXPECT_GT(rig.qps.port.counters.context_misses, 5000);
}

TEST_P(RandomRtl, an_idle_card_runs_no_clock) {
  const std::uint64_t before = rig.harness.cycles();
  rig.a.space().invalidate(0, 4096);
  simulate(1s);
  EXPECT_EQ(rig.harness.cycles(), before);

  // A miss waits some 90 cycles for HBM, and is clocked for 8 or so.
  rig.harness.stall = {};
  rig.qps.visit(1, now(), [](RequesterContext&, Time) {});
  simulate(1s);
  EXPECT_GT(rig.harness.cycles(), before);
  EXPECT_LT(rig.harness.cycles(), before + 10);
}

}  // namespace
}  // namespace hblsim::test
