// The imagined `next` chip, driven through its registers and rings.
#include <cstring>
#include <map>
#include <random>

#include "analysis/wqe_tracker.h"
#include "formats/next/registers.h"
#include "sim/gaudi/chip_rules.h"
#include "tests/sim/rig.h"

namespace hblsim::test {
namespace {

namespace hw = formats::next;
namespace regs = hw::regs;
using hw::Opcode;
using hw::Status;
using regs::QpState;

constexpr std::uint32_t kEntries = 1024;
constexpr std::uint32_t kRegionBytes = 1 << 20;
constexpr unsigned kUser = 1;

// One card, with one region, one CQ and one receive queue, all numbered 1.
class Node {
 public:
  static constexpr std::uint32_t kKey = 0x1AB;

  Node(bench::Driver& driver, unsigned its_card, std::uint64_t max_tags = 0)
      : card(its_card),
        region(driver, Memory::kHost, kRegionBytes, card + 1),
        host_(driver.host()) {
    const formats::regs::PortSetup port{.open = 1,
                                        .external = 1,
                                        .mac = port_mac(card, 0),
                                        .ipv4 = port_ipv4(card, 0),
                                        .requester_contexts = host_.take_hbm(1 << 16),
                                        .qp_count = 64};
    host_.write(formats::regs::kPortSetup, port, formats::regs::port_window(0));
    host_.write(regs::kKeyTable, {host_.take_hbm(1 << 16), 64});
    host_.write(regs::kKeySetup, {kKey, 1, 1, 15, 0, kRegionBytes, region.address});

    const std::uint64_t cq = host_.take_ram(4096 * sizeof(hw::Cqe));
    const std::uint64_t pi = host_.take_ram(4);
    host_.write(regs::kCqSetup, {1, kUser, cq, 4096, pi});
    host_.watch(pi, [this, cq, pi] {
      last_cqe_at = now();
      while (cqes.size() != peek<std::uint32_t>(pi))
        cqes.push_back(peek<hw::Cqe>(cq + cqes.size() * sizeof(hw::Cqe)));
    });
    host_.write(regs::kReceiveQueueSetup, {1, kUser, 1, receives_.address, kEntries, 1, 0, max_tags,
                                           tag_ops_.address, kEntries, 1});
  }

  void connect(std::uint32_t qpn, const Node& peer, std::uint32_t mtu_bytes = 1024) {
    Ring& ring = sends_.try_emplace(qpn, new_ring()).first->second;
    for (const QpState state : {QpState::kInit, QpState::kRtr, QpState::kRts}) {
      host_.write(regs::kQpSetup, {.qpn = qpn,
                                   .state = static_cast<std::uint64_t>(state),
                                   .type = static_cast<std::uint64_t>(regs::QpType::kRc),
                                   .user = kUser,
                                   .asid = 1,
                                   .send_address = ring.address,
                                   .send_entries = kEntries,
                                   .signal_all = 1,
                                   .send_cq = 1,
                                   .receive_cq = 1,
                                   .receive_queue = 1,
                                   .access = 15,
                                   .destination_qpn = qpn,
                                   .destination_mac = port_mac(peer.card, 0),
                                   .destination_ipv4 = port_ipv4(peer.card, 0),
                                   .mtu_bytes = mtu_bytes,
                                   .send_psn = 0xFF'FFF0,
                                   .receive_psn = 0xFF'FFF0,
                                   .timeout = 7,
                                   .retry_count = 7,
                                   .rnr_retry = 7,
                                   .min_rnr_timer = 1,
                                   .max_reads_and_atomics = 4});
    }
  }

  void send(std::uint32_t qpn, hw::SendWqe entry, std::uint32_t offset, std::uint32_t bytes,
            std::uint8_t sges = 2) {
    entry.sge_count = sges;
    const std::uint32_t first = bytes / sges;
    entry.sges = {{{offset, first, kKey}, {offset + first, bytes - first, kKey}}};
    post(sends_.at(qpn), hw::doorbell::Kind::kSend, qpn, entry);
  }
  void receive(std::uint64_t wr_id, std::uint32_t offset, std::uint32_t bytes) {
    post(receives_, hw::doorbell::Kind::kReceive, 1,
         hw::ReceiveWqe{.wr_id = wr_id, .sge_count = 1, .sges = {{{offset, bytes, kKey}}}});
  }
  void add_tag(std::uint32_t wr_id, std::uint64_t tag, std::uint32_t offset, std::uint32_t bytes) {
    post(tag_ops_, hw::doorbell::Kind::kTagOps, 1,
         hw::TagOp{.sge_count = 1,
                   .handle = wr_id,
                   .receive_wr_id = wr_id,
                   .tag = tag,
                   .mask = ~0ULL,
                   .sges = {{{offset, bytes, kKey}}}});
  }
  void set_first_entrys_flags(std::uint32_t qpn, std::uint8_t flags) {
    host_.poke(sends_.at(qpn).address + offsetof(hw::SendWqe, flags), formats::bytes_of(flags));
  }
  void write(const regs::QpSetup& setup) { host_.write(regs::kQpSetup, setup); }
  void reset(std::uint32_t qpn) { host_.write(regs::kQpSetup, {.qpn = qpn}); }
  void revoke_key() { host_.write(regs::kKeySetup, {kKey}); }

  const unsigned card;
  Buffer region;
  std::vector<hw::Cqe> cqes;
  Time last_cqe_at{0};

 private:
  struct Ring {
    std::uint64_t address;
    std::uint32_t pi = 0;
  };

  Ring new_ring() { return {host_.take_ram(kEntries * 256)}; }

  template <class T>
  T peek(std::uint64_t address) {
    T value{};
    host_.peek(address, {reinterpret_cast<std::uint8_t*>(&value), sizeof value});
    return value;
  }

  template <class Entry>
  void post(Ring& ring, hw::doorbell::Kind kind, std::uint32_t number, const Entry& entry) {
    using formats::place;
    host_.poke(ring.address + ring.pi++ * sizeof entry, formats::bytes_of(entry));
    const std::uint64_t doorbell = place(hw::doorbell::kIndex, ring.pi) |
                                   place(hw::doorbell::kKind, static_cast<unsigned>(kind)) |
                                   place(hw::doorbell::kNumber, number);
    host_.write_registers(regs::doorbell_page(kUser), formats::bytes_of(doorbell));
  }

  bench::Host& host_;
  Ring receives_ = new_ring();
  Ring tag_ops_ = new_ring();
  std::map<std::uint32_t, Ring> sends_;
};

RigOptions lossy(unsigned seed) {
  return {.faults = {"link.drop=5%", "link.duplicate=5%", "link.reorder=5%", "link.corrupt=5%",
                     "stall.all=2%,for=1us"},
          .seed = seed};
}

// Each operation has its own 4 KiB at both ends, but for the atomics, which share a counter a QP.
void mix_operations(unsigned seed) {
  Rig rig(Chip::kNext, lossy(seed));
  Node a(rig.a, 0);
  Node b(rig.b, 1);
  constexpr std::uint32_t kQps = 4;
  for (std::uint32_t qpn = 2; qpn < 2 + kQps; ++qpn) {
    a.connect(qpn, b);
    b.connect(qpn, a);
  }
  std::mt19937 random(seed);
  std::uint32_t sends = 0;
  std::map<std::uint32_t, std::vector<std::uint64_t>> posted;
  for (std::uint32_t n = 1; n <= 200; ++n) {
    const std::uint32_t at = n * 4096;
    const auto bytes = static_cast<std::uint32_t>(random() % 4097);
    const auto opcode = static_cast<Opcode>(random() % 7);
    // One QP takes all the receive entries, so that their order is known.
    const bool receives = opcode >= Opcode::kWriteImmediate && opcode <= Opcode::kSendImmediate;
    const auto qpn = static_cast<std::uint32_t>(receives ? 2 : 2 + random() % kQps);
    hw::SendWqe entry{.opcode = opcode, .wr_id = n, .remote_address = at, .remote_key = Node::kKey};
    if (opcode > Opcode::kRead) {
      std::uint64_t counter = 0;
      entry.remote_address = 8 * qpn;
      std::memcpy(&counter, &b.region.data[entry.remote_address], 8);
      std::memcpy(&a.region.data[at], &counter, 8);
      entry.atomic = {counter, opcode == Opcode::kFetchAdd ? 1 : counter + 1};
      ++counter;
      std::memcpy(&b.region.data[entry.remote_address], &counter, 8);
    } else if (opcode == Opcode::kRead) {
      std::memcpy(&a.region.data[at], &b.region.data[at], bytes);
    } else {
      std::memcpy(&b.region.data[at], &a.region.data[at], bytes);
    }
    a.send(qpn, entry, at, opcode > Opcode::kRead ? 8 : bytes);
    posted[qpn].push_back(n);
    if (!receives) continue;
    // Now and then the buffer comes late, which draws an RNR NAK.
    if (random() % 8 == 0) simulate(100us);
    b.receive(sends++, at, 4096);
  }
  simulate();

  EXPECT_TRUE(a.region.now() == a.region.data);
  EXPECT_TRUE(b.region.now() == b.region.data);
  std::map<std::uint32_t, std::vector<std::uint64_t>> completed;
  for (const hw::Cqe& cqe : a.cqes)
    completed[cqe.qpn].push_back(cqe.status == Status::kSuccess ? cqe.wr_id : 0);
  EXPECT_EQ(completed, posted) << rig.logged;
  ASSERT_EQ(b.cqes.size(), sends);
  for (std::uint32_t n = 0; n < sends; ++n) EXPECT_EQ(b.cqes[n].wr_id, n);
  EXPECT_GT(rig.total(&Counters::retransmitted_packets), 20U);
}

// Three tags, each wanted twenty times, by eager and rendezvous messages.
void match_tags(unsigned seed) {
  Rig rig(Chip::kNext, lossy(seed));
  Node a(rig.a, 0);
  Node b(rig.b, 1, 64);
  a.connect(2, b);
  b.connect(2, a);
  for (std::uint32_t n = 0; n < 60; ++n) b.add_tag(n, n % 3, n * 4096, 4096);
  simulate();

  std::mt19937 random(seed);
  std::array<std::uint32_t, 3> used{};
  std::vector<std::uint64_t> expected;
  for (std::uint32_t n = 0; n < 60; ++n) {
    auto tag = static_cast<std::uint8_t>(random() % 3);
    while (used[tag] == 20) tag = static_cast<std::uint8_t>((tag + 1) % 3);
    const std::uint32_t entry = 3 * used[tag]++ + tag;
    const std::uint32_t at = n * 4096;
    const auto bytes = static_cast<std::uint32_t>(100 + random() % 3000);
    const bool eager = random() % 2 == 0;
    const Data headers = hex(fmt::format("{:02x}000000 00000000 {:016x} {:016x} {:08x} {:08x}",
                                         eager ? 3 : 1, tag, at + 16, Node::kKey, bytes));
    a.region.space.write(a.region.address + at, headers);
    std::ranges::copy(headers, a.region.data.begin() + at);
    std::memcpy(&b.region.data[entry * 4096], &a.region.data[at + 16], bytes);
    if (!eager) a.receive(n, kRegionBytes - 64, 64);
    a.send(2, {.opcode = Opcode::kSend}, at, eager ? 16 + bytes : 32);
    expected.push_back(entry);
  }
  simulate();

  std::vector<std::uint64_t> matched;
  unsigned valid = 0;
  for (const hw::Cqe& cqe : b.cqes) {
    if ((cqe.flags & hw::cqe_flag::kMatch) != 0) matched.push_back(cqe.wr_id);
    if ((cqe.flags & hw::cqe_flag::kDataValid) != 0) ++valid;
  }
  EXPECT_EQ(matched, expected) << rig.logged;
  EXPECT_EQ(valid, 60U);
  EXPECT_GT(rig.total(&Counters::retransmitted_packets), 5U);
  EXPECT_TRUE(b.region.now() == b.region.data);
}

void for_seeds(void (*check)(unsigned)) {
  for (unsigned seed = 1; seed <= 5; ++seed) {
    SCOPED_TRACE(seed);
    in_child([&] {
      check(seed);
      return 0.0;
    });
  }
}

TEST(NextCard, every_operation_survives_a_lossy_network_and_an_atomic_executes_once) {
  for_seeds(mix_operations);
}

TEST(NextCard, tags_match_in_order_on_a_lossy_network) { for_seeds(match_tags); }

TEST(NextCard, a_shared_queue_gets_its_entry_back_when_a_qp_is_reset_in_mid_message) {
  Rig rig(Chip::kNext, {.faults = {"link.drop,nth=2,frames=requests"}});
  Node a(rig.a, 0);
  Node b(rig.b, 1);
  a.connect(2, b);
  b.connect(2, a);
  b.receive(7, 0, 4096);
  a.send(2, {.opcode = Opcode::kSend}, 0, 2048);
  simulate(100us);
  b.reset(2);
  simulate();
  ASSERT_EQ(b.cqes.size(), 1U);
  EXPECT_EQ(b.cqes[0].wr_id, 7U);
  EXPECT_EQ(b.cqes[0].status, Status::kFlushed);
}

// One write, whose first transmission is lost; `meddle` runs before it is sent again.
void expect_resent_whole(const std::function<void(Rig&, Node&)>& meddle) {
  Rig rig(Chip::kNext, {.faults = {"link.drop,nth=1,frames=requests"}});
  Node a(rig.a, 0);
  Node b(rig.b, 1);
  a.connect(2, b);
  b.connect(2, a);
  a.send(2, {.opcode = Opcode::kWrite, .remote_key = Node::kKey}, 0, 1024);
  simulate(100us);
  meddle(rig, a);
  simulate();
  ASSERT_EQ(a.cqes.size(), 1U);
  EXPECT_EQ(a.cqes[0].status, Status::kSuccess);
  std::copy_n(a.region.data.begin(), 1024, b.region.data.begin());
  EXPECT_TRUE(b.region.now() == b.region.data);
}

TEST(NextCard, an_entry_that_turns_inline_is_resent_from_its_buffers) {
  expect_resent_whole([](Rig&, Node& a) { a.set_first_entrys_flags(2, hw::send_flag::kInline); });
}

TEST(NextCard, a_connected_qp_does_not_go_back_to_init) {
  expect_resent_whole([](Rig&, Node& a) {
    a.write({.qpn = 2, .state = static_cast<std::uint64_t>(QpState::kInit)});
  });
}

struct Records : WqeSink {
  void take(const WqeRecord& wqe) override { all.push_back(wqe); }
  std::vector<WqeRecord> all;
};

// The service times are closed forms of the parameters, so they must explain all of an idle card's.
TEST(NextCard, an_idle_card_with_warm_caches_has_no_waiting_in_its_latency_budget) {
  Rig rig(Chip::kNext);
  WqeTracker tracker(rig.params, rig.fabric, rig.probes);
  Records records;
  tracker.add(records);
  Node a(rig.a, 0);
  Node b(rig.b, 1);
  a.connect(2, b);
  b.connect(2, a);
  const std::vector<std::string_view> names{"write", "write_imm",    "send",     "send_imm",
                                            "read",  "compare_swap", "fetch_add"};
  for (unsigned opcode = 0; opcode < names.size(); ++opcode) {
    Time posted{0};
    for (int round = 0; round < 2; ++round) {
      b.receive(0, 0, 4096);
      simulate();
      posted = now();
      a.send(2, {.opcode = static_cast<Opcode>(opcode), .remote_key = Node::kKey}, 0, 8, 1);
      simulate();
    }
    ASSERT_EQ(records.all.size(), 2 * (opcode + 1));
    const WqeRecord& wqe = records.all.back();
    EXPECT_EQ(wqe.operation, names[opcode]);
    EXPECT_EQ(wqe.start, posted);
    EXPECT_EQ(wqe.end, a.last_cqe_at);
    for (std::size_t i = 0; i < kStages; ++i) {
      EXPECT_LT(to_ns(wqe.stages[i].waiting), 1) << kStageNames[i] << " of " << names[opcode];
    }
  }
}

TEST(NextCard, a_read_counts_its_payload_once_whatever_is_lost) {
  Rig rig(Chip::kNext, lossy(1));
  Node a(rig.a, 0);
  Node b(rig.b, 1);
  a.connect(2, b);
  b.connect(2, a);
  for (int n = 0; n < 50; ++n)
    a.send(2, {.opcode = Opcode::kRead, .remote_key = Node::kKey}, 0, 8000);
  simulate();
  EXPECT_EQ(std::ranges::count(a.cqes, Status::kSuccess, &hw::Cqe::status), 50);
  EXPECT_GT(rig.total(&Counters::retransmitted_packets), 20U);
  EXPECT_EQ(rig.total(&Counters::payload_bytes), 50 * 8000);
  EXPECT_EQ(rig.total(&Counters::data_packets), 50 * (1 + 8));
}

TEST(NextCard, a_cq_that_is_made_anew_gets_none_of_the_old_ones_entries) {
  Rig rig(Chip::kNext, {.faults = {"stall.cq_writer=100%,for=1ms"}});
  Node a(rig.a, 0);
  Node b(rig.b, 1);
  a.connect(2, b);
  b.connect(2, a);
  for (int n = 0; n < 3; ++n) a.send(2, {.remote_key = Node::kKey}, 0, 8);
  simulate(100us);
  EXPECT_EQ(rig.total(&Counters::wqes), 3);
  rig.a.host().write(regs::kCqSetup,
                     {1, kUser, rig.a.host().take_ram(4096), 16, rig.a.host().take_ram(4)});
  simulate();
  EXPECT_EQ(rig.total(&Counters::cqes), 0);
  a.send(2, {.remote_key = Node::kKey}, 0, 8);
  simulate();
  EXPECT_EQ(rig.total(&Counters::cqes), 1);
}

TEST(NextCard, has_no_gaudi_rules) {
  EXPECT_THROW(ChipRules::of(Chip::kNext), std::invalid_argument);
}

TEST(NextCard, a_bad_key_changes_no_byte_and_flushes_what_follows) {
  Rig rig(Chip::kNext);
  Node a(rig.a, 0);
  Node b(rig.b, 1);
  const std::array<hw::SendWqe, 3> strays{{
      {.opcode = Opcode::kWrite, .remote_key = Node::kKey + 1},
      {.opcode = Opcode::kWrite, .remote_address = kRegionBytes - 2047, .remote_key = Node::kKey},
      {.opcode = Opcode::kWrite, .remote_key = Node::kKey},  // stale by then
  }};
  for (std::uint32_t n = 0; n < strays.size(); ++n) {
    if (n == 2) b.revoke_key();
    a.connect(2 + n, b);
    b.connect(2 + n, a);
    a.send(2 + n, strays[n], 0, 2048);
    a.send(2 + n, {.opcode = Opcode::kWrite, .remote_key = Node::kKey}, 0, 8);
    simulate();
    ASSERT_EQ(a.cqes.size(), 2 * n + 2);
    EXPECT_EQ(a.cqes[2 * n].status, Status::kRemoteAccess);
    EXPECT_EQ(a.cqes[2 * n + 1].status, Status::kFlushed);
  }
  EXPECT_TRUE(b.region.now() == b.region.data);
}

}  // namespace
}  // namespace hblsim::test
