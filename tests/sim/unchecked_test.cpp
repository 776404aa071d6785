// What a chip lets pass, because its driver leaves the check off.
#include "sim/gaudi/chip_rules.h"
#include "tests/sim/rig.h"

namespace hblsim::test {
namespace {

namespace opcode = formats::opcode;
namespace reduction = formats::reduction;
namespace rwqe = formats::rwqe;

HBLSIM_SUITE(Unchecked, chips_under_test());

// Two wide QPs, and a write of 64 bytes between them for a test to change.
struct Ends {
  explicit Ends(Chip chip) : rig(chip) {}

  void send(const std::function<void(bench::Entries&)>& change = [](bench::Entries&) {}) {
    bench::Entries entries = a.encode_next(work);
    change(entries);
    a.post(entries);
    a.flush();
    simulate();
    EXPECT_EQ(a.requester_cqes.size(), ++sent);
    EXPECT_TRUE(a.port.events.empty());
  }
  void expect_copied(std::size_t bytes) {
    std::copy_n(source.data.begin(), bytes, target.data.begin());
    EXPECT_EQ(target.now(), target.data);
  }

  Rig rig;
  Connection both = rig.connect({.wide_entries = true, .mtu_bytes = 1024});
  Qp& a = both.a;
  Buffer source{rig.a, Memory::kHost, 8192};
  Buffer target{rig.b, Memory::kDevice, 8192, 2};
  WorkRequest work{
      .local = source.address, .remote = target.address, .size = 64, .remote_cqe = true};
  std::size_t sent = 0;
};

TEST_P(Unchecked, an_empty_write_signals_both_ends) {
  Ends ends(GetParam());
  ends.work.size = 0;
  ends.work.stride = {{16}, {4}, 16};
  for (const unsigned code : {opcode::kWrite, opcode::kStride}) {
    ends.work.opcode = code;
    ends.send();
  }
  ends.expect_copied(0);
  EXPECT_EQ(ends.both.b.responder_cqes.size(), 2U);
  EXPECT_EQ(ends.rig.log.warnings(), 0U);
}

TEST_P(Unchecked, short_inline_data_and_a_part_of_one_run_arrive) {
  Ends ends(GetParam());
  ends.work.size = 5;
  ends.work.inline_data.assign(ends.source.data.begin(), ends.source.data.begin() + 48);
  ends.send();
  ends.expect_copied(5);
  ends.work.inline_data.clear();
  ends.work.opcode = opcode::kStride;
  ends.work.stride = {{200}, {2}, 100};
  ends.work.size = 63;
  ends.send();
  ends.expect_copied(63);
  EXPECT_EQ(ends.rig.log.warnings(), 0U);
}

TEST_P(Unchecked, stray_bits_change_nothing) {
  Ends ends(GetParam());
  ends.send([](bench::Entries& entries) {
    if (gaudi2()) return formats::set(entries.send, formats::gaudi2::swqe::kReductionType, 7);
    formats::set(entries.receive, rwqe::kIndex, 9);
  });
  ends.expect_copied(64);
}

TEST_P(Unchecked, a_message_may_exceed_1_gib) {
  const SendWork work = ChipRules::of(GetParam())
                            .decode_send(bench::encode(GetParam(), {.size = 0xFFFF'FFFF}, 0).send,
                                         {.wq_type = formats::wq_type::kWrite}, 0);
  EXPECT_EQ(work.error, QpError::kNone);
  EXPECT_EQ(psn_span(work.verb, work.wire_bytes, 1024), 1U << 22);
}

// Runs of 600 bytes, so that a packet ends within one.
TEST_P(Unchecked, a_stride_write_widens_each_run_in_place) {
  Ends ends(GetParam());
  ends.rig.b.space().write(ends.target.address, Data(8192));
  std::vector<std::uint16_t> halves(4096);
  std::vector<std::uint32_t> expected(2048);
  for (std::uint32_t i = 0; i < halves.size(); ++i)
    halves[i] = static_cast<std::uint16_t>(0x3F80 + i);
  for (std::uint32_t run = 0; run < 3; ++run) {
    for (std::uint32_t i = 0; i < 300; ++i)
      expected[500 * run + i] = std::uint32_t{halves[1000 * run + i]} << 16;
  }
  ends.rig.a.space().write(ends.source.address,
                           {reinterpret_cast<const std::uint8_t*>(halves.data()), 8192});
  ends.work.opcode = opcode::kStride;
  ends.work.stride = {{2000}, {3}, 600};
  ends.work.size = 1800;
  ends.work.reduction = {reduction::Type::kBf16ToFp32, reduction::Operation::kAdd};
  ends.send();
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(expected.data());
  EXPECT_EQ(ends.target.now(), Data(bytes, bytes + 8192));
}

TEST_P(Unchecked, work_with_no_known_outcome_completes_with_a_warning) {
  Ends ends(GetParam());
  const WorkRequest good = ends.work;
  const auto expect_warning = [&](const char* text) {
    ends.rig.logged.clear();
    ends.send();
    EXPECT_NE(ends.rig.logged.find(text), std::string::npos) << ends.rig.logged;
    EXPECT_NE(ends.rig.logged.find("the chip does not check this"), std::string::npos);
    ends.work = good;
  };
  ends.work.size = 3000;
  ends.work.inline_data.assign(48, 1);
  expect_warning("inline data has 16 bytes of room");
  ends.work.opcode = opcode::kStride;
  expect_warning("the stride size is 0");
  ends.work.size = 6;
  ends.work.reduction = {reduction::Type::kFp32};
  expect_warning("not a whole number of elements");
  if (gaudi2()) return;
  ends.work.size = 62;
  ends.work.down_convert = reduction::DownConvert::kToFp16;
  expect_warning("down-conversion needs");
  ends.work.remote += 1;
  ends.work.reduction = {reduction::Type::kFp16ToFp32};
  expect_warning("widening needs");
  ends.a.write_requester_field(formats::requester::kEncapEnable, 1);
  expect_warning("encapsulation has no header");
}

TEST_P(Unchecked, a_senseless_acknowledgement_is_dropped_and_the_qp_goes_on) {
  Ends ends(GetParam());
  for (const std::uint8_t syndrome : {std::uint8_t{0x7F}, std::uint8_t{kAckSyndrome}}) {
    PacketPtr ack = make_packet();
    ack->kind = PacketKind::kAck;
    ack->destination_qpn = ends.a.qpn;
    ack->psn = 9;
    ack->syndrome = syndrome;
    ends.rig.inject(0, std::move(ack));
    simulate();
  }
  ends.send();
  ends.expect_copied(64);
  EXPECT_EQ(ends.rig.log.warnings(), 2U);
}

TEST_P(Unchecked, a_wide_write_rendezvous_has_the_chips_own_size) {
  Rig rig(GetParam());
  const auto [sender, receiver] = rig.connect({.entries = gaudi2() ? 32U : 16U,
                                               .wq_type = formats::wq_type::kRendezvous,
                                               .wide_entries = true},
                                              {.wide_entries = true});
  const Buffer source(rig.a, Memory::kHost, 3000);
  const Buffer target(rig.b, Memory::kHost, 3000, 2);
  run(sender, {.local = source.address, .size = 3000});
  run(receiver,
      {.opcode = opcode::kWriteRendezvous, .remote = target.address, .size = gaudi2() ? 48U : 28U});
  EXPECT_EQ(target.now(), source.data);
  EXPECT_EQ(sender.requester_cqes.size() + receiver.requester_cqes.size(), 2U);
}

}  // namespace
}  // namespace hblsim::test
