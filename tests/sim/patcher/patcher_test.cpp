#include <gmock/gmock.h>

#include <deque>

#include "analysis/wqe_tracker.h"
#include "tests/sim/patcher/support.h"

namespace hblsim::test {
namespace {

namespace abi = formats::abi;
namespace field = formats::patcher;
namespace opcode = formats::opcode;
namespace regs = formats::regs;
namespace wq_type = formats::wq_type;
using bench::DescriptorFifo;
using formats::get;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::uint32_t kFp32Elements = 7 << 6;
constexpr std::uint32_t kCqe = 2U << 30;

// One LAG on the first `ports` ports of both cards, with a FIFO for each macro.
struct Lag : Rig {
  explicit Lag(unsigned ports, bench::QpOptions far = {}, const RigOptions& options = {})
      : Rig(Chip::kGaudi3, options) {
    for (unsigned port = 0; port < ports; ++port) {
      ends.push_back({add_collective(a, port, {.wide_entries = far.wide_entries}),
                      add_collective(b, port, far)});
      place_in_lag(ends.back().a, port, ports);
      place_in_lag(ends.back().b, port, ports);
      bench::connect(ends.back().a, ends.back().b);
      if (port % 2 == 1) continue;
      at_a.emplace_back(a.port(port), port + 1 < ports ? 3 : 1);
      at_b.emplace_back(b.port(port), port + 1 < ports ? 3 : 1);
    }
  }

  static void push(std::deque<DescriptorFifo>& fifos, const field::Message& message) {
    for (DescriptorFifo& fifo : fifos) fifo.push(message);
    simulate();
  }
  abi::Descriptor write(std::uint32_t ports, std::uint32_t port_size) const {
    return {.qp = kId,
            .ports = ports,
            .base = source.address,
            .port_size = port_size,
            .signal = kCqe,
            .remote = abi::Descriptor::Remote{target.address}};
  }
  // Only those bytes of the target have changed, and they are the source's.
  void expect_copied(std::ptrdiff_t first, std::ptrdiff_t bytes) const {
    Data expected = target.data;
    std::copy_n(source.data.begin() + first, bytes, expected.begin() + first);
    EXPECT_TRUE(target.now() == expected);
  }

  std::vector<Connection> ends;
  std::deque<DescriptorFifo> at_a;
  std::deque<DescriptorFifo> at_b;
  const Buffer source{a, Memory::kDevice, 40000, 1};
  const Buffer target{b, Memory::kDevice, 40000, 2};
};

struct SeenWqes : Probe {
  void wqe(PortId where, std::uint32_t, std::uint32_t, Raw swqe, Time) override {
    by_port[where.port] = to_data(swqe);
  }
  std::map<unsigned, Data> by_port;
};

TEST(Patcher, each_port_gets_the_slice_of_its_rank_and_lag_index) {
  Lag rig(3);
  SeenWqes seen;
  rig.probes.add(seen);
  Lag::push(rig.at_a, abi::set_ranks(kId, {0, 2, 7}));
  Lag::push(rig.at_a, abi::set_last_rank(kId, 0b100));
  abi::Descriptor write = rig.write(0b111, 333);
  write.reduction = kFp32Elements;
  write.port_residue = 1;
  write.rank_stride = 1000;
  write.rank_residue = 5;
  Lag::push(rig.at_a, abi::encode(write));

  constexpr std::array<std::pair<std::uint64_t, std::uint64_t>, 3> kSlices{
      {{0, 4 * 333}, {4 * (2000 + 333), 4 * 333}, {4 * (7000 + 666), 4 * (333 + 1 + 5)}}};
  for (unsigned port = 0; port < 3; ++port) {
    const Data& entry = seen.by_port.at(port);
    EXPECT_EQ(get(entry, formats::swqe::kLocalAddress), rig.source.address + kSlices[port].first);
    EXPECT_EQ(get(entry, formats::swqe::kRemoteAddress), rig.target.address + kSlices[port].first);
    EXPECT_EQ(get(entry, formats::swqe::kSize), kSlices[port].second);
    ASSERT_EQ(rig.ends[port].a.requester_cqes.size(), 1U);
    EXPECT_EQ(rig.ends[port].a.requester_cqes[0].qpn, kId + (port == 1 ? 8192 : 0));
  }
}

TEST(Patcher, ignoring_rank_and_lag_packs_the_enabled_ports) {
  Lag rig(4);
  Lag::push(rig.at_a, abi::set_ranks(kId, {5, 5, 5, 5}));
  abi::Descriptor write = rig.write(0b1010, 3);
  write.unit = field::unit::k256Bytes;
  write.rank_stride = 10;
  write.ignore_rank = write.ignore_lag = true;
  write.remote = {rig.target.address, 0xABC, kCqe};
  Lag::push(rig.at_a, abi::encode(write));
  rig.expect_copied(0, 2 * 3 * 256);
  for (unsigned port = 0; port < 4; ++port) {
    EXPECT_EQ(rig.ends[port].a.requester_cqes.size(), port % 2);
    ASSERT_EQ(rig.ends[port].b.responder_cqes.size(), port % 2);
  }
  EXPECT_EQ(rig.ends[3].b.responder_cqes[0].tag, 0xABCU);
}

TEST(Patcher, a_fifo_feeds_only_the_ports_of_its_mask) {
  Lag rig(2);
  DescriptorFifo own(rig.a.port(1));
  own.push(abi::encode(rig.write(0b11, 100)));
  simulate();
  rig.expect_copied(100, 100);
}

void expect_rendezvous(bool wide) {
  Lag rig(3, {.wq_type = wq_type::kRendezvous, .wide_entries = wide});
  const Buffer sent(rig.b, Memory::kDevice, 40 * 1000, 3);
  // More than two laps of the rings, with either half first.
  for (std::uint64_t i = 0; i < 40; ++i) {
    abi::Descriptor half{.qp = kId,
                         .ports = 0b111,
                         .base = sent.address + 1000 * i,
                         .port_size = 333,
                         .port_residue = 1,
                         .signal = abi::increment_signal(1, 5)};
    const field::Message send = abi::encode(half);
    half.opcode = opcode::kWriteRendezvous;
    half.base = rig.source.address + 1000 * i;
    if (i % 2 == 0) Lag::push(rig.at_b, send);
    Lag::push(rig.at_a, abi::encode(half));
    if (i % 2 == 1) Lag::push(rig.at_b, send);
  }
  EXPECT_TRUE(rig.source.now() == sent.data);
  EXPECT_EQ(rig.a.sync_object(5), 40U * 3 * 2);
  EXPECT_EQ(rig.b.sync_object(5), 40U * 3);
  EXPECT_EQ(rig.logged, "");
}
TEST(Patcher, a_receive_signals_twice_for_each_port_and_a_send_once) { expect_rendezvous(false); }
TEST(Patcher, a_rendezvous_works_in_wide_entries) { expect_rendezvous(true); }

TEST(Patcher, reads_are_numbered_apart_from_the_writes_between_them) {
  Lag rig(2, {.wq_type = wq_type::kRead});
  const Buffer served(rig.b, Memory::kDevice, 4000, 3);
  const Buffer landed(rig.a, Memory::kDevice, 4000, 4);
  for (std::uint64_t i = 0; i < 20; ++i) {
    abi::Descriptor read = rig.write(0b11, 100);
    Lag::push(rig.at_a, abi::encode(read));
    read.opcode = opcode::kReadRendezvous;
    read.base = served.address + 200 * i;
    read.remote = {landed.address + 200 * i, 0, abi::increment_signal(1, 2)};
    Lag::push(rig.at_a, abi::encode(read));
  }
  EXPECT_TRUE(landed.now() == served.data);
  EXPECT_EQ(rig.a.sync_object(2), 40U);
}

TEST(Patcher, the_consumer_index_comes_after_each_half_of_the_fifo) {
  Lag rig(1);
  DescriptorFifo& fifo = rig.at_a[0];
  std::vector<std::uint32_t> indices;
  const field::Message write = abi::encode(rig.write(1, 8));
  for (const field::Message& message : {write, write, abi::pad(8), abi::pad(31), write}) {
    Lag::push(rig.at_a, message);
    indices.push_back(fifo.consumer_index());
  }
  EXPECT_THAT(indices, ElementsAre(0, 0, 32, 32, 75));
}

TEST(Patcher, sync_objects_count_the_halves_in_turn) {
  Lag rig(1);
  const unsigned fifo = rig.at_a[0].number;
  rig.a.port(0).write(regs::kPatcherFifo, {512, 0, bench::sync_object_address(Chip::kGaudi3, 8), 2},
                      fifo);
  rig.at_a[0].push(abi::pad(3 * 64 + 1));
  simulate();
  EXPECT_EQ(rig.a.sync_object(8), 2U);
  EXPECT_EQ(rig.a.sync_object(9), 1U);
  EXPECT_EQ(rig.at_a[0].consumer_index(), 0U);
}

void store_words(Lag& rig, const field::Message& message, unsigned words) {
  for (unsigned i = 0; i < words; ++i) {
    const auto word = i < 13 ? get<std::uint32_t>(message, {32 * i, 32}) : 0;
    rig.a.port(0).store(regs::fifo_slot(rig.at_a[0].number), formats::bytes_of(word));
  }
}

TEST(Patcher, a_full_fifo_loses_whole_messages) {
  Lag rig(1, {}, {.faults = {"stall.patcher=100%,for=20us"}});
  for (int i = 0; i < 7; ++i) store_words(rig, abi::encode(rig.write(1, 8)), 12);
  simulate();
  EXPECT_EQ(rig.ends[0].a.requester_cqes.size(), 256U / 48);
  EXPECT_EQ(std::ranges::count(rig.a.port(0).events, formats::eqe::Type::kFifoOverrun,
                               &bench::SeenEvent::type),
            2);
}

TEST(Patcher, a_fifo_that_is_set_up_again_drops_what_waits_in_it) {
  Lag rig(1, {}, {.faults = {"stall.patcher=100%,for=20us"}});
  for (int i = 0; i < 3; ++i) rig.at_a[0].push(abi::encode(rig.write(1, 8)));
  simulate(5us);
  rig.a.port(0).write(regs::kFifo, {}, rig.at_a[0].number);
  simulate();
  EXPECT_EQ(rig.ends[0].a.requester_cqes.size(), 1U);
}

TEST(Patcher, half_a_message_and_an_unknown_command_are_named) {
  Lag rig(1);
  const field::Message write = abi::encode(rig.write(1, 8));
  store_words(rig, abi::set_ranks(kId, {}), 5);
  simulate();
  EXPECT_THAT(rig.waiting_qps(0), ElementsAre("hbl_0 port 1 FIFO 2 has 5 of a message's 13 words"));
  store_words(rig, {}, 8);
  store_words(rig, abi::begin_message(11, kId), 1);
  store_words(rig, write, 12);
  simulate();
  EXPECT_THAT(rig.logged, HasSubstr("FIFO 2 has command 11, which is the context mode's"));
  EXPECT_THAT(rig.waiting_qps(0), ElementsAre(HasSubstr("has stopped")));
  EXPECT_EQ(rig.total(&Counters::wqes), 0U);
}

TEST(Patcher, only_the_owner_of_a_connected_qp_may_use_it) {
  Lag rig(2);
  abi::Descriptor write = rig.write(0b01, 8);
  write.qp = kId - 1;
  Lag::push(rig.at_a, abi::set_ranks(kId - 1, {}));
  EXPECT_THAT(syndromes(rig.a.port(0)), ElementsAre());
  Lag::push(rig.at_a, abi::encode(write));

  DescriptorFifo stranger(rig.a.port(0), 0, 9);
  stranger.push(abi::encode(rig.write(0b01, 8)));
  rig.ends[1].a.write_requester_field(formats::requester::kTrust, 1);
  Lag::push(rig.at_a, abi::encode(rig.write(0b10, 8)));
  EXPECT_THAT(syndromes(rig.a.port(0)), ElementsAre(0x080, 0x081));
  EXPECT_THAT(syndromes(rig.a.port(1)), ElementsAre(0x082));
  rig.expect_copied(0, 0);
}

TEST(Patcher, what_is_not_public_is_refused_by_name) {
  struct Case {
    const char* name;
    std::vector<std::pair<formats::Field, std::uint64_t>> changes;
  };
  const std::vector<Case> cases{
      {"command 4 (variable sizes)", {{field::kCommand, 4}, {field::kVariablePorts, 1}}},
      {"command 6 (strides)", {{field::kCommand, 6}}},
      {"command 2 with an opcode other", {{field::kCommand, 2}, {field::kOpcode, 6}}},
      {"command 3 with an opcode other", {{field::kOpcode, 5}}},
      {"command 3 with widening", {{field::kReduction, 0xD << 6 | 1}}},
      {"a send on a QP that is not SEND_RDV", {{field::kCommand, 2}}},
      {"strategy 1", {{field::kStrategy, 1}}},
      {"unit 3", {{field::kUnit, 3}}},
      {"an element of an undefined type", {{field::kReductionType, 9}}},
      {"a residue with ignore-LAG", {{field::kIgnoreLag, 1}, {field::kPortResidue, 1}}},
      {"set to the local tag", {{field::kLocalSignal, 1U << 30 | 1U << 28}}},
      {"a size of 0", {{field::kPortSize, 0}}},
      {"overflows", {{field::kPortSize, 0xFF'FFFF}, {field::kPortResidue, 1}, {field::kUnit, 2}}},
      {"overflows", {{field::kRemoteBase, ~std::uint64_t{3}}}},
  };
  Lag rig(1);
  for (const Case& each : cases) {
    field::Message message = abi::encode(rig.write(1, 8));
    for (const auto& [where, value] : each.changes) formats::set(message, where, value);
    rig.logged.clear();
    rig.ends[0].a.write_contexts();
    store_words(rig, message, field::words_in(message));
    simulate();
    EXPECT_THAT(rig.logged, HasSubstr(each.name));
  }
  EXPECT_EQ(syndromes(rig.a.port(0)), std::vector<std::uint32_t>(cases.size(), 0x0BF));
  rig.expect_copied(0, 0);
}

TEST(Patcher, a_full_wq_is_refused_and_not_overwritten) {
  Lag rig(1, {.wq_type = wq_type::kRendezvous});
  const field::Message send =
      abi::encode({.qp = kId, .ports = 1, .base = rig.target.address, .port_size = 8});
  for (int i = 0; i < 16; ++i) Lag::push(rig.at_b, send);
  EXPECT_EQ(rig.logged, "");
  Lag::push(rig.at_b, send);
  EXPECT_THAT(rig.logged, HasSubstr("syndrome 0xbf: a descriptor for a full WQ"));
}

TEST(Patcher, its_stage_of_the_budget_is_the_sum_of_its_parameters) {
  struct Last : WqeSink {
    void take(const WqeRecord& wqe) override { record = wqe; }
    WqeRecord record;
  } last;
  Lag rig(1, {}, {.settings = {"patcher.message_cycles=100"}});
  WqeTracker tracker(rig.params, rig.fabric, rig.probes);
  tracker.add(last);
  for (int i = 0; i < 2; ++i) Lag::push(rig.at_a, abi::encode(rig.write(1, 8)));

  const CardParams& p = rig.params;
  const double cycles = 100 + 2.0 * p.qp_context.hit_cycles + 2.0 * p.mmu.hit_cycles;
  const StageTime stage = last.record.stages[kPatcherStage];
  EXPECT_NEAR(to_ns(stage.total()), cycles * 1e3 / p.clock_mhz + to_ns(p.hbm.latency), 0.1);
  EXPECT_LT(stage.waiting, 1ns);
  EXPECT_EQ(last.record.stages[0].total(), p.pcie.latency);
}

TEST(Patcher, gaudi2_has_none) {
  Rig rig(Chip::kGaudi2);
  EXPECT_THROW(DescriptorFifo(rig.a.port(0)), std::invalid_argument);
}

}  // namespace
}  // namespace hblsim::test
