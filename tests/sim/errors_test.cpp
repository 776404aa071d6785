// What goes wrong. The syndromes are those that the vendor's driver and tests decode.
#include <set>

#include "tests/sim/rig.h"

namespace hblsim::test {
namespace {

namespace opcode = formats::opcode;
namespace regs = formats::regs;
namespace swqe = formats::swqe;
namespace rwqe = formats::rwqe;
namespace g2 = formats::gaudi2::swqe;
namespace g3 = formats::gaudi3::swqe;
namespace wq_type = formats::wq_type;
using formats::Field;
using formats::eqe::Type;
using namespace formats::reduction;

HBLSIM_SUITE(Errors, chips_under_test());

constexpr std::uint32_t kNo = 0xFFFF;  // this chip has no such error
constexpr std::uint32_t kTooLarge = (1U << 30) + 1;
constexpr Reduction kWiden{formats::reduction::Type::kBf16ToFp32, Operation::kAdd};

// A fresh pair of QPs, and a good write between them for a case to spoil.
struct Trial {
  void send() const { run(a, work); }
  void send_with(Field field, std::uint64_t value, bool in_receive_entry = false) const {
    bench::Entries entries = a.encode_next(work);
    formats::set(in_receive_entry ? std::span<std::uint8_t>(entries.receive) : entries.send, field,
                 value);
    a.post(entries);
    a.flush();
  }
  Trial& stride(std::uint32_t run_bytes = 8) {
    work.opcode = opcode::kStride;
    work.stride = {{16}, {100}, run_bytes};
    return *this;
  }
  Trial& as(unsigned code, std::uint32_t size) {
    work.opcode = code;
    work.size = size;
    return *this;
  }
  // Lets a rendezvous sender or a read endpoint run its first entry, whose second half is there.
  Trial& filled() {
    bench::Entries entries = a.encode_next(work);
    a.port.space.write(a.send_entry_address(0), std::span(entries.send).first(32));
    a.write_requester_field(formats::requester::kRemotePi, 1);
    return *this;
  }
  void forge_ack(std::uint32_t psn, std::uint8_t syndrome) const {
    PacketPtr ack = make_packet();
    ack->kind = PacketKind::kAck;
    ack->destination_qpn = a.qpn;
    ack->psn = psn;
    ack->syndrome = syndrome;
    inject(std::move(ack));
  }

  Qp& a;
  Qp& b;
  WorkRequest work;
  std::function<void(PacketPtr)> inject;
};

// Under the driver's checks, and under those of hblsim 0.1.
struct Syndrome {
  // NOLINTNEXTLINE(google-explicit-constructor): most are the same under both
  constexpr Syndrome(std::uint32_t both) : now(both), legacy(both) {}
  constexpr Syndrome(std::uint32_t driver, std::uint32_t before) : now(driver), legacy(before) {}

  std::uint32_t now;
  std::uint32_t legacy;
};
constexpr Syndrome was(std::uint32_t syndrome) { return {kNo, syndrome}; }
constexpr Syndrome added(std::uint32_t syndrome) { return {syndrome, kNo}; }

struct Case {
  const char* what;
  Syndrome gaudi2;
  Syndrome gaudi3;
  std::function<void(Trial&)> cause;
  bench::QpOptions a = {};
  bench::QpOptions b = {};
  bool at_responder = false;
};

const bench::QpOptions kWide{.wide_entries = true};
const bench::QpOptions kRoomy{.entries = 32};
const bench::QpOptions kSender{.entries = 32, .wq_type = wq_type::kRendezvous};
const bench::QpOptions kWideSender{.wq_type = wq_type::kRendezvous, .wide_entries = true};
const bench::QpOptions kEndpoint{.wq_type = wq_type::kRead};

// clang-format off
const std::vector<Case>& cases() {
  using namespace formats::requester;
  static const std::vector<Case> all{
  {"bad AETH syndrome", was(0x04), was(0x308), [](Trial& t) { t.forge_ack(0, 0x7F); }},
  {"raw QP", 0x0A, 0x210, [](Trial& t) { t.b.responder.raw_transport = true; t.b.write_contexts(); t.send(); }, {.timeout = 0}, {}, true},
  {"one end reset", was(0x0F), was(0x315), [](Trial& t) { t.b.responder.expected_psn = 9; t.b.write_contexts(); t.send(); }},
  {"wrong key", 0x10, 0x217, [](Trial& t) { t.a.write_requester_field(kRemoteKey, 7); t.send(); }, {.timeout = 0}, {}, true},
  {"RWQE index", 0x11, was(0x319), [](Trial& t) { t.send_with(rwqe::kIndex, 1, true); }},
  {"RWQE opcode", 0x12, 0x31A, [](Trial& t) { t.send_with(rwqe::kOpcode, 1, true); }},
  {"RWQE opcode, sender", 0x13, 0x31B, [](Trial& t) { t.filled().send_with(rwqe::kOpcode, 5, true); }, kSender},
  {"RWQE size 0", was(0x15), kNo, [](Trial& t) { t.send_with(rwqe::kSize, 0, true); }},
  {"stride RWQE size 0", was(0x16), kNo, [](Trial& t) { t.stride().send_with(rwqe::kSize, 0, true); }, kWide},
  {"RWQE too large", was(0x17), was(0x31F), [](Trial& t) { t.send_with(rwqe::kSize, kTooLarge, true); }},
  {"stride RWQE too large", was(0x18), was(0x320), [](Trial& t) { t.stride().send_with(rwqe::kSize, kTooLarge, true); }, kWide},
  {"no answer", 0x40, 0x342, [](Trial& t) { t.b.responder.valid = false; t.b.write_contexts(); t.send(); }},
  {"doorbell, invalid QP", 0x41, 0x000, [](Trial& t) { t.a.write_requester_field(kValid, 0); t.send(); }},
  {"doorbell, other ASID", kNo, 0x001, [](Trial& t) { t.a.write_requester_field(kAsid, 2); t.send(); }},
  {"doorbell, secured QP", 0x42, 0x002, [](Trial& t) { t.a.write_requester_field(kTrust, 1); t.send(); }},
  {"doorbell, bad PI", 0x43, 0x003, [](Trial& t) { t.a.port.doorbell(t.a.qpn, t.a.port.chip.chip == Chip::kGaudi2 ? 16 : 17); }},
  {"doorbell, read WQ", 0x44, 0x004, [](Trial& t) { t.send(); }, kEndpoint},
  {"congestion message, invalid QP", 0x41, 0x100, [](Trial& t) {
     t.a.write_requester_field(kValid, 0);
     t.a.port.write(regs::kFifo, {1, 1, 1, regs::kKernelAsid, t.a.port.host.take_ram(4)}, 1);
     t.a.port.store(regs::fifo_slot(1) + 8, formats::bytes_of(std::uint64_t{t.a.qpn} << 32)); }},
  {"cleared while queued", 0x45, 0x2C0, [](Trial& t) {
     t.a.write_requester_field(kBurst, 1);
     t.a.write_requester_field(kPacingTime, 60000);
     t.a.post(t.work);
     t.a.post(t.work);
     t.a.flush();
     simulate(50us);
     t.a.write_requester_field(kValid, 0); }},
  {"rendezvous from a sender", 0x46, 0x281, [](Trial& t) { t.as(opcode::kWriteRendezvous, 16).filled().send(); }, kSender},
  {"ACK, invalid QP", 0x47, 0x340, [](Trial& t) { t.a.write_requester_field(kValid, 0); t.forge_ack(0, kAckSyndrome); }},
  {"NAKs without end", 0x48, 0x341, [](Trial& t) {
     t.b.responder.valid = false;
     t.b.write_contexts();
     t.send();
     for (int naks = 0; naks < 255; ++naks) {
       EXPECT_TRUE(t.a.port.events.empty() || t.a.port.events.back().subject != t.a.qpn);
       t.forge_ack(0, kSequenceNak);
       simulate();
     } }, {.timeout = 0}},
  {"rendezvous, invalid QP", 0x49, 0x380, [](Trial& t) { t.b.write_requester_field(kValid, 0); t.as(opcode::kWriteRendezvous, 16).send(); }, {.timeout = 0}, kSender, true},
  {"rendezvous, wrong type", 0x4A, 0x381, [](Trial& t) { t.as(opcode::kReadRendezvous, 8).send(); }, {.timeout = 0}, kSender, true},
  {"rendezvous past the ring", 0x4B, kNo, [](Trial& t) {
     t.a.requester.log_peer_ring = 5;
     t.a.requester.remote_pi = t.a.requester.remote_ci = 16;
     t.a.write_contexts();
     t.as(opcode::kWriteRendezvous, 16).send(); }, {.timeout = 0}, {.wq_type = wq_type::kRendezvous}, true},
  {"raw send", 0x80, 0x280, [](Trial& t) { t.as(opcode::kSend, 64).send(); }},
  {"QoS update", 0x80, kNo, [](Trial& t) { t.as(opcode::kQosUpdate, 64).send(); }},
  {"opcode 9", 0x80, 0x280, [](Trial& t) { t.as(9, 4).send(); }},
  {"raw send, sender", 0x81, 0x281, [](Trial& t) { t.as(opcode::kSend, 64).filled().send(); }, kSender},
  {"raw send, endpoint", 0x82, 0x282, [](Trial& t) { t.as(opcode::kSend, 64).filled(); }, kEndpoint},
  {"write size 0", was(0x84), kNo, [](Trial& t) { t.as(opcode::kWrite, 0).send(); }},
  {"stride size 0", was(0x85), kNo, [](Trial& t) { t.stride().send_with(swqe::kSize, 0); }, kWide},
  {"rendezvous size 0", 0x87, added(0x287), [](Trial& t) { t.as(opcode::kReadRendezvous, 0).send(); }},
  {"write too large", was(0x88), was(0x288), [](Trial& t) { t.as(opcode::kWrite, kTooLarge).send(); }},
  {"stride too large", was(0x89), was(0x289), [](Trial& t) { t.stride().send_with(swqe::kSize, kTooLarge); }, kWide},
  {"peer ring too small", 0x8A, 0x28A, [](Trial& t) { t.as(opcode::kWriteRendezvous, 16).send(); }, {}, {.entries = 2}},
  {"write rendezvous size", 0x8B, 0x28B, [](Trial& t) { t.as(opcode::kWriteRendezvous, 8).send(); }, {}, kRoomy},
  {"read size", was(0x8C), was(0x28C), [](Trial& t) { t.as(opcode::kReadRendezvous, kTooLarge).send(); }, {}, kRoomy},
  {"inline size", was(0x8D), was(0x28D), [](Trial& t) { t.as(opcode::kWrite, 16).send_with(swqe::kInline, 1); }, kWide},
  {"stride, narrow WQ", 0x8F, 0x28E, [](Trial& t) { t.stride().send(); }},
  {"reserved bit", 0x90, kNo, [](Trial& t) { t.send_with(g2::kReserved, 1); }},
  {"SWQE index", 0x91, kNo, [](Trial& t) { t.send_with(g2::kIndex, 1); }},
  {"size below stride size", was(0x92), was(0x290), [](Trial& t) { t.stride(65).send(); }, kWide},
  {"widening misaligned", 0x93, was(0x291), [](Trial& t) { t.work.reduction = kWiden; t.work.remote += 2; t.send(); }},
  {"widening a stride", was(0x94), was(0x292), [](Trial& t) { t.work.reduction = kWiden; t.stride().send(); }, kWide},
  {"opcode above 15", {0xA1, 0xB1}, 0x2BB, [](Trial& t) { t.as(16, 64).send(); }},
  {"reduction not enabled", was(0xB4), kNo, [](Trial& t) { t.send_with(g2::kReductionType, 7); }},
  {"inline read", {0xA5, 0xB5}, 0x2B8, [](Trial& t) { t.as(opcode::kReadRendezvous, 16).send_with(swqe::kInline, 1); }, {}, kRoomy},
  {"inline stride", {0xAB, 0xBA}, was(0x283), [](Trial& t) { t.stride().send_with(swqe::kInline, 1); }, kWide},
  {"undefined data type", {0xAB, 0xBA}, 0x2BC, [](Trial& t) { t.work.reduction = {formats::reduction::Type{9}}; t.send(); }},
  {"half an element", was(0xBB), was(0x2BD), [](Trial& t) { t.work.reduction = {formats::reduction::Type::kFp32}; t.as(opcode::kWrite, 6).send(); }},
  {"stride size field 0", was(0xBB), was(0x2BD), [](Trial& t) { t.stride(0).send(); }, kWide},
  {"solicited event", {0xAD, 0xBC}, kNo, [](Trial& t) { t.send_with(g2::kSolicited, 1); }},
  {"empty tunnel", {0xAF, 0xBE}, was(0x2BE), [](Trial& t) { t.a.write_requester_field(kEncapEnable, 1); t.send(); }},
  {"conversion misaligned", kNo, was(0x298), [](Trial& t) { t.work.down_convert = DownConvert::kToFp16; t.work.local += 2; t.send(); }},
  {"fetch-add size", kNo, 0x2B9, [](Trial& t) { t.as(opcode::kFetchAdd, 4).send(); }},
  {"fetch-add misaligned", kNo, 0x2BA, [](Trial& t) { t.work.remote += 1; t.as(opcode::kFetchAdd, 0).send(); }},
  {"read-clear", kNo, 0x2BC, [](Trial& t) { t.send_with(g3::kReadClear, 1); }},
  {"dual stride", added(0x80), kNo, [](Trial& t) { t.stride().as(opcode::kDualStride, 64).send(); }, kWide},
  {"stride from a sender", kNo, added(0x281), [](Trial& t) { t.stride().filled().send(); }, kWideSender},
  {"peer ring of 16", added(0x8A), kNo, [](Trial& t) { t.as(opcode::kWriteRendezvous, 16).send(); }},
  {"peer ring of 8", added(0x8A), added(0x28A), [](Trial& t) { t.as(opcode::kReadRendezvous, 8).send(); }, {}, {.entries = 8}},
  {"wide write rendezvous size", added(0x8B), added(0x28B), [](Trial& t) { t.as(opcode::kWriteRendezvous, 16).send(); }, kWide, kRoomy},
  {"widening a NOP", 0x94, 0x292, [](Trial& t) { t.work.reduction = kWiden; t.as(opcode::kNop, 0).send(); }},
  {"plain, stride", kNo, 0x296, [](Trial& t) { t.a.write_requester_field(kPlain, 1); t.stride().send(); }, kWide},
  {"plain, conversion", kNo, 0x297, [](Trial& t) { t.a.write_requester_field(kPlain, 1); t.work.down_convert = DownConvert::kToBf16; t.send(); }},
  {"plain responder, fetch-add", kNo, 0x207, [](Trial& t) { t.b.responder.plain = true; t.b.write_contexts(); t.as(opcode::kFetchAdd, 0).send(); }, {.timeout = 0}, {}, true},
  };
  return all;
}
// clang-format on

// Returns how many different syndromes were raised.
std::size_t raise_each(Chip chip, bool legacy) {
  Rig rig(chip, {.settings = {legacy ? "nic.legacy_checks=true" : "nic.legacy_checks=false"}});
  for (bench::Driver* driver : {&rig.a, &rig.b}) driver->port(0, {.qps = 128});
  const Buffer source(rig.a, Memory::kHost, 4096);
  const Buffer target(rig.b, Memory::kDevice, 4096);
  const WorkRequest good{.local = source.address, .remote = target.address, .size = 64};
  Qp& bystander = rig.connect().a;
  std::set<std::uint32_t> raised;

  for (const Case& each : cases()) {
    const Syndrome syndrome = chip == Chip::kGaudi2 ? each.gaudi2 : each.gaudi3;
    const std::uint32_t expected = legacy ? syndrome.legacy : syndrome.now;
    if (expected == kNo) continue;
    SCOPED_TRACE(each.what);
    const Connection ends = rig.connect(each.a, each.b);
    const bench::Port& failing = each.at_responder ? ends.b.port : ends.a.port;
    const std::size_t before = ends.a.port.events.size() + ends.b.port.events.size();
    rig.logged.clear();
    Trial trial{ends.a, ends.b, good, [&](PacketPtr packet) { rig.inject(0, std::move(packet)); }};
    each.cause(trial);
    simulate();

    EXPECT_EQ(ends.a.port.events.size() + ends.b.port.events.size(), before + 1) << rig.logged;
    if (failing.events.empty()) continue;
    EXPECT_EQ(failing.events.back().type, Type::kQpError);
    EXPECT_EQ(failing.events.back().subject, ends.a.qpn);
    EXPECT_EQ(failing.events.back().data, expected);
    EXPECT_NE(rig.logged.find("syndrome"), std::string::npos);
    raised.insert(expected);

    bystander.requester_cqes.clear();
    run(bystander, good);
    EXPECT_EQ(bystander.requester_cqes.size(), 1U);
  }
  return raised.size();
}

TEST_P(Errors, each_syndrome_gives_one_event_and_other_qps_carry_on) {
  EXPECT_EQ(raise_each(GetParam(), false), gaudi2() ? 33U : 32U);
}

TEST_P(Errors, legacy_checks_give_each_syndrome_of_release_0_1) {
  EXPECT_EQ(raise_each(GetParam(), true), gaudi2() ? 48U : 43U + 3);
}

TEST_P(Errors, a_failed_qp_stops_and_reports_once) {
  Rig rig(GetParam());
  Qp& qp = rig.connect().a;
  const Buffer source(rig.a, Memory::kHost, 64);
  const Buffer target(rig.b, Memory::kHost, 64, 2);
  qp.post({.opcode = opcode::kSend, .size = 64});
  for (int i = 0; i < 2; ++i)
    run(qp, {.local = source.address, .remote = target.address, .size = 64});
  EXPECT_EQ(target.now(), target.data);
  EXPECT_EQ(qp.port.events.size(), 1U);
  EXPECT_TRUE(qp.requester_cqes.empty());
}

TEST_P(Errors, a_wrong_key_changes_no_byte_and_the_requester_times_out) {
  Rig rig(GetParam());
  const auto [a, b] = rig.connect({.key = 1}, {.key = 2});
  a.write_requester_field(formats::requester::kRemoteKey, 3);
  const Buffer source(rig.a, Memory::kHost, 64);
  const Buffer target(rig.b, Memory::kHost, 64, 2);
  run(a, {.local = source.address, .remote = target.address, .size = 64});
  EXPECT_EQ(target.now(), target.data);
  EXPECT_EQ(syndromes(b.port), std::vector<std::uint32_t>{gaudi2() ? 0x10U : 0x217U});
  EXPECT_EQ(syndromes(a.port), std::vector<std::uint32_t>{gaudi2() ? 0x40U : 0x342U});
}

TEST_P(Errors, a_request_that_comes_before_rtr_is_only_resent) {
  Rig rig(GetParam());
  Qp& a = rig.a.add_qp(0);
  Qp& b = rig.b.add_qp(0);
  a.connect(b);
  const Buffer source(rig.a, Memory::kHost, 64);
  const Buffer target(rig.b, Memory::kHost, 64, 2);
  a.post({.local = source.address, .remote = target.address, .size = 64});
  a.flush();
  simulate(1ms);
  b.connect(a);
  simulate();
  EXPECT_EQ(target.now(), source.data);
  EXPECT_EQ(rig.total(&Counters::retransmitted_packets), 1U);
  EXPECT_TRUE(a.port.events.empty() && b.port.events.empty());
}

TEST_P(Errors, an_rwqe_that_is_too_long_blocks_completions_and_says_so) {
  Rig rig(GetParam());
  Qp& qp = rig.connect().a;
  const Buffer source(rig.a, Memory::kHost, 64);
  const Buffer target(rig.b, Memory::kHost, 64);
  bench::Entries entries =
      qp.encode_next({.local = source.address, .remote = target.address, .size = 64});
  formats::set(entries.receive, rwqe::kSize, 9000);
  qp.post(entries);
  qp.flush();
  simulate();
  EXPECT_TRUE(qp.requester_cqes.empty() && qp.port.events.empty());
  ASSERT_EQ(rig.waiting_qps(0).size(), 1U);
  EXPECT_NE(rig.waiting_qps(0)[0].find("RWQE's size"), std::string::npos);
}

TEST_P(Errors, a_full_cq_stalls_pauses_the_link_and_loses_nothing) {
  Rig rig(GetParam(), {.settings = {"cq_writer.backlog_entries=8"}});
  rig.b.port(0, {.cq_entries = 4}).set_consuming(false);
  const auto [a, b] = rig.connect({.entries = 256});
  const Buffer source(rig.a, Memory::kDevice, 200 << 13);
  const Buffer target(rig.b, Memory::kDevice, 200 << 13, 2);
  for (std::uint32_t i = 0; i < 200; ++i) {
    a.post({.local = source.address + (i << 13),
            .remote = target.address + (i << 13),
            .size = 8192,
            .remote_cqe = true,
            .remote_tag = i});
  }
  a.flush();
  simulate(1ms);
  EXPECT_EQ(b.responder_cqes.size(), 4U);
  ASSERT_EQ(b.port.events.size(), 1U);
  EXPECT_EQ(b.port.events[0].type, Type::kCqError);
  EXPECT_EQ(b.port.events[0].subject, 2U);
  EXPECT_EQ(b.port.events[0].data, 4U);
  EXPECT_EQ(rig.bench.cluster().counters({1, 0}).tx.pause_frames, 1U);
  EXPECT_LT(rig.total(&Counters::data_packets), 100U);

  b.port.set_consuming(true);
  simulate();
  EXPECT_EQ(target.now(), source.data);
  ASSERT_EQ(b.responder_cqes.size(), 200U);
  for (std::uint32_t i = 0; i < 200; ++i) EXPECT_EQ(b.responder_cqes[i].tag, i);
  EXPECT_EQ(rig.total(&Counters::rx_buffer_drops) + rig.total(&Counters::retransmitted_packets),
            0U);
}

TEST_P(Errors, disabling_a_full_cq_frees_the_port) {
  Rig rig(GetParam(), {.settings = {"cq_writer.backlog_entries=2"}});
  rig.b.port(0, {.cq_entries = 4}).set_consuming(false);
  const auto [a, b] = rig.connect({.entries = 128, .timeout = 0});
  const Buffer source(rig.a, Memory::kDevice, 8);
  const Buffer target(rig.b, Memory::kDevice, 8);
  for (int i = 0; i < 100; ++i) {
    run(a, {.local = source.address, .remote = target.address, .size = 8, .remote_cqe = true});
  }
  EXPECT_LT(a.requester_cqes.size(), 100U);
  b.port.write(regs::kCq, {}, bench::Port::kCq);
  simulate();
  EXPECT_EQ(a.requester_cqes.size(), 100U);
}

TEST_P(Errors, the_65th_waiting_doorbell_overruns_the_fifo) {
  Rig rig(GetParam(), {.faults = {"stall.doorbell_fifo,nth=1,for=1ms"}});
  Qp& qp = rig.connect().a;
  for (int i = 1; i <= 65; ++i) {
    EXPECT_TRUE(qp.port.events.empty());
    qp.port.store(regs::fifo_slot(0), formats::bytes_of(std::uint64_t{qp.qpn} << 32));
    simulate(5us);
  }
  simulate();
  ASSERT_EQ(qp.port.events.size(), 1U);
  EXPECT_EQ(qp.port.events[0].type, Type::kFifoOverrun);
  EXPECT_EQ(qp.port.events[0].subject, 0U);
  EXPECT_EQ(qp.port.fifo_ci(), gaudi2() ? 63U : 128U);
}

TEST_P(Errors, a_transfer_outlives_a_link_that_goes_down_and_up) {
  Rig rig(GetParam(), {.faults = {"stall.event_queue=1,for=3us"}});
  const auto [a, b] = rig.connect({.timeout = 5});
  const Buffer source(rig.a, Memory::kDevice, 1 << 20);
  const Buffer target(rig.b, Memory::kDevice, 1 << 20, 2);
  a.post({.local = source.address, .remote = target.address, .size = 1 << 20});
  a.flush();
  simulate(20us);
  rig.bench.cluster().set_link({0, 0}, false);
  simulate(1ms);
  EXPECT_TRUE(a.requester_cqes.empty());
  rig.bench.cluster().set_link({0, 0}, true);
  simulate();
  EXPECT_EQ(target.now(), source.data);
  EXPECT_EQ(a.requester_cqes.size(), 1U);
  for (const bench::Port* port : {&a.port, &b.port}) {
    ASSERT_EQ(port->events.size(), 2U);
    EXPECT_EQ(port->events[0].type, Type::kLinkChange);
    EXPECT_EQ(port->events[0].data, 0U);
    EXPECT_EQ(port->events[1].data, 1U);
  }
}

TEST_P(Errors, two_asids_map_one_address_apart_and_invalidating_one_spares_the_other) {
  Rig rig(GetParam());
  constexpr std::uint64_t kShared = 0xFFF0'0002'0000'0000;
  const Buffer source(rig.a, Memory::kDevice, 128);
  const Connection first = rig.connect();
  const Connection second = rig.connect();
  second.b.responder.asid = 2;
  second.b.write_contexts();
  const std::array pages{rig.b.host().take_ram(4096), rig.b.host().take_ram(4096)};
  for (const std::uint32_t asid : {1, 2})
    rig.b.space(asid).map(Memory::kHost, kShared, pages[asid - 1], 4096);
  const auto write_both = [&](std::uint32_t offset) {
    run(first.a, {.local = source.address, .remote = kShared + offset, .size = 64});
    run(second.a, {.local = source.address + 64, .remote = kShared + offset, .size = 64});
  };
  const auto found = [&](unsigned page, std::uint32_t offset) {
    Data bytes(64);
    rig.b.host().peek(pages[page] + offset, bytes);
    return bytes;
  };
  const Data low(source.data.begin(), source.data.begin() + 64);
  const Data high(source.data.begin() + 64, source.data.end());
  write_both(0);
  EXPECT_EQ(found(0, 0), low);
  EXPECT_EQ(found(1, 0), high);

  // With both tables emptied, only a surviving TLB entry can translate.
  for (const std::uint32_t asid : {1, 2}) rig.b.space(asid).unmap(kShared);
  rig.b.space(1).invalidate(kShared, 4096);
  write_both(64);
  EXPECT_EQ(found(0, 64), Data(64));
  EXPECT_EQ(found(1, 64), high);
  EXPECT_EQ(rig.total(&Counters::mmu_faults), 1U);
  const auto fault = rig.b.host().read<regs::Fault>(regs::kFault.at());
  EXPECT_EQ(fault.asid, 1U);
  EXPECT_EQ(fault.address, kShared + 64);
}

TEST_P(Errors, a_faulting_page_reads_as_zeros_and_a_read_only_one_drops_writes) {
  Rig rig(GetParam());
  Qp& qp = rig.connect().a;
  const Buffer source(rig.a, Memory::kHost, 4096);
  Buffer target(rig.b, Memory::kHost, 8192, 2);
  run(qp, {.local = source.address, .remote = target.address, .size = 8192});
  target.data = source.data;
  target.data.resize(8192);
  EXPECT_EQ(target.now(), target.data);

  constexpr std::uint64_t kReadOnly = 0xFFF0'0002'0000'0000;
  rig.b.space().map(Memory::kHost, kReadOnly, rig.b.host().take_ram(4096), 4096, true);
  rig.b.space().invalidate(0, 0);
  run(qp, {.local = source.address, .remote = kReadOnly, .size = 64});
  EXPECT_EQ(rig.b.space().read(kReadOnly, 64), Data(64));
  EXPECT_EQ(rig.total(&Counters::mmu_faults), 2U);
  EXPECT_EQ(qp.requester_cqes.size(), 2U);
  EXPECT_NE(rig.logged.find("MMU fault"), std::string::npos);
}

TEST_P(Errors, the_card_refuses_accesses_outside_its_map) {
  Rig rig(GetParam());
  bench::Host& host = rig.a.host();
  const Data bytes(16);
  const std::uint64_t slot = regs::port_window(0) + regs::fifo_slot(0);
  EXPECT_THROW(host.write_registers(slot, bytes), std::invalid_argument);
  EXPECT_THROW(host.write_registers(slot + 4, std::span(bytes).first(8)), std::invalid_argument);
  EXPECT_THROW(host.write_registers(regs::port_window(0) + regs::kCq.at(), bytes),
               std::invalid_argument);
  EXPECT_THROW(host.write_registers(regs::port_window(24), bytes), std::invalid_argument);
  EXPECT_THROW(host.write_registers(regs::kHbmWindow + rig.params.chip->hbm.bytes - 8, bytes),
               std::invalid_argument);
}

}  // namespace
}  // namespace hblsim::test
