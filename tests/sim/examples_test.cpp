// Worked examples, byte for byte. Their bytes follow from the published bit layouts.
// QP 1 writes to QP 2 on port 8, with 16-entry rings.
#include <cstring>

#include "tests/sim/rig.h"

namespace hblsim::test {
namespace {

namespace regs = formats::regs;

constexpr unsigned kPort = 8;
constexpr std::uint64_t kLocal = 0x0001'0016'0000'1000;
constexpr std::uint64_t kRemote = 0x0001'0016'0020'0000;

struct Example {
  explicit Example(Chip chip, std::uint8_t type_of_a = formats::wq_type::kWrite)
      : rig(chip),
        a(rig.a.add_qp(kPort, {.entries = type_of_a == formats::wq_type::kWrite ? 16U : 32U,
                               .wq_type = type_of_a})),
        b(second_qp(rig.b)) {
    bench::connect(a, b);
    // Device memory behind both addresses, so that it can reduce.
    for (bench::Driver* driver : {&rig.a, &rig.b}) {
      driver->space().map(Memory::kHost, kLocal, driver->host().take_hbm(0x3000), 0x3000);
      driver->space().map(Memory::kHost, kRemote, driver->host().take_hbm(0x3000), 0x3000);
      driver->space().invalidate(0, 0);
    }
    for (std::size_t i = 0; i < payload.size(); ++i)
      payload[i] = static_cast<std::uint8_t>(i % 251 + 1);
    rig.a.space().write(kLocal, payload);
  }

  static Qp& second_qp(bench::Driver& driver) {
    driver.add_qp(kPort);
    return driver.add_qp(kPort);
  }

  // Moves the ring on to entry `index` without a doorbell.
  void start_at(std::uint32_t index) {
    a.requester.local_pi = a.requester.execution_index = a.requester.ci = index;
    a.write_contexts();
    a.on_cqe = [this](const bench::SeenCqe& cqe) { a.requester_cqes.push_back(cqe); };
  }

  static void post(Qp& qp, std::uint32_t slot, std::string_view swqe, std::string_view rwqe,
                   std::string_view doorbell) {
    const regs::WqArrays& arrays = qp.port.wq_arrays;
    qp.port.space.write(qp.send_entry_address(slot), hex(swqe));
    qp.port.space.write(arrays.receive_base + qp.qpn * arrays.receive_stride + 16 * slot,
                        hex(rwqe));
    // As two 32-bit stores, the way the vendor's tests ring.
    const Data bytes = hex(doorbell);
    qp.port.store(regs::fifo_slot(0), std::span(bytes).first(4));
    qp.port.store(regs::fifo_slot(0) + 4, std::span(bytes).last(4));
    simulate();
  }

  // Adds 256 floats of 0.5 to 256 floats of i.
  void expect_fp32_add(const std::function<void()>& act) {
    std::vector<float> source(256, 0.5F);
    std::vector<float> sums(256);
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] = static_cast<float>(i);
    rig.a.space().write(kLocal, {reinterpret_cast<std::uint8_t*>(source.data()), 1024});
    rig.b.space().write(kRemote, {reinterpret_cast<std::uint8_t*>(sums.data()), 1024});
    act();
    std::memcpy(sums.data(), rig.b.space().read(kRemote, 1024).data(), 1024);
    for (std::size_t i = 0; i < sums.size(); ++i) ASSERT_EQ(sums[i], static_cast<float>(i) + 0.5F);
    EXPECT_TRUE(a.requester_cqes.empty() && b.responder_cqes.empty());
  }

  void expect_write(std::string_view responder_cqe, std::string_view requester_cqe) {
    EXPECT_EQ(rig.b.space().read(kRemote, 0x3000), payload);
    EXPECT_EQ(rig.total(&Counters::data_packets), 2U);
    ASSERT_EQ(b.responder_cqes.size(), 1U);
    ASSERT_EQ(a.requester_cqes.size(), 1U);
    EXPECT_EQ(to_data(b.responder_cqes[0].raw), hex(responder_cqe));
    EXPECT_EQ(to_data(a.requester_cqes[0].raw), hex(requester_cqe));
  }

  Rig rig;
  Qp& a;
  Qp& b;
  Data payload = Data(0x3000);
};

HBLSIM_SUITE(Gaudi2Example, only(Chip::kGaudi2));
HBLSIM_SUITE(Gaudi3Example, only(Chip::kGaudi3));

TEST_P(Gaudi2Example, A_linear_write) {
  Example example(GetParam());
  example.start_at(5);
  Example::post(example.a, 5,
                "02050080 00300000 00100000 16000100 00002000 16000100 0500feca 00000080",
                "02050000 00000080 00300000 05002211", "06000000 01000008");
  example.expect_write("02000080 00000000 0500feca 00300000",
                       "01000081 05000000 05002211 00000000");
  EXPECT_EQ(example.a.port.fifo_ci(), 0U);
  example.a.port.doorbell(1, 6);
  simulate();
  EXPECT_EQ(example.a.port.fifo_ci(), 1U);
}

TEST_P(Gaudi2Example, A_consumer_index_frees_exactly_six_entries) {
  Rig rig(GetParam());
  rig.a.port(0, {.cq_entries = 8}).set_consuming(false);
  Qp& qp = rig.connect({.entries = 32}).a;
  for (int i = 0; i < 20; ++i) run(qp, {.opcode = formats::opcode::kNop});
  EXPECT_EQ(qp.requester_cqes.size(), 8U);
  qp.port.store(regs::cq_slot(2), hex("02000000 06000000"));
  simulate();
  EXPECT_EQ(qp.requester_cqes.size(), 14U);
}

TEST_P(Gaudi2Example, B_fp32_add_with_sync_objects) {
  Example example(GetParam());
  example.start_at(15);
  example.expect_fp32_add([&] {
    Example::post(example.a, 15,
                  "020f0f80 00040000 00100000 16000100 00002000 16000100 01000080 24001044",
                  "020f0080 2000104c 00040000 00000000", "00000000 01000008");
  });
  EXPECT_EQ(example.rig.b.host().read<std::uint32_t>(regs::kSyncWindow + 0x410'0000 + 4 * 9), 1U);
  EXPECT_EQ(example.rig.a.host().read<std::uint32_t>(regs::kSyncWindow + 0x410'0000 + 4 * 8), 1U);
}

TEST_P(Gaudi2Example, C_write_rendezvous) {
  Example example(GetParam(), formats::wq_type::kRendezvous);
  Qp& sender = example.a;
  Qp& receiver = example.b;
  Example::post(sender, 0,
                "02000080 00300000 00100000 16000100 00000000 00000000 00000000 00000000",
                "02000000 00000080 00300000 00000000", "01000000 01000008");
  EXPECT_EQ(example.rig.total(&Counters::data_packets), 0U);
  Example::post(receiver, 0,
                "050000c0 10000000 00000000 00000000 00002000 16000100 0000feca 00000080",
                "05000000 00000080 10000000 00000000", "01000000 02000008");

  EXPECT_EQ(example.rig.a.space().read(sender.send_entry_address(0), 32),
            hex("02000080 00300000 00100000 16000100 00002000 16000100 0000feca 00000080"));
  EXPECT_EQ(example.rig.b.space().read(kRemote, 0x3000), example.payload);
  ASSERT_EQ(receiver.responder_cqes.size(), 1U);
  EXPECT_EQ(receiver.responder_cqes[0].tag, 0xCAFE0000);
  EXPECT_EQ(receiver.requester_cqes.size(), 1U);
  EXPECT_EQ(sender.requester_cqes.size(), 1U);
  EXPECT_EQ(sender.responder_cqes.size(), 0U);
}

TEST_P(Gaudi3Example, D_linear_write_on_the_second_lap) {
  Example example(GetParam());
  example.start_at(21);
  Example::post(example.a, 5,
                "02000080 00300000 00100000 16000100 00002000 16000100 1500feca 00000080",
                "02050000 00000080 00300000 15002211", "16000000 01000008");
  example.expect_write("02000080 00000000 1500feca 00300000",
                       "01000081 15000000 15002211 00000000");
  EXPECT_EQ(example.a.port.fifo_ci(), 2U);
}

TEST_P(Gaudi3Example, E_compressed_fp32_add_with_sync_objects) {
  Example example(GetParam());
  example.start_at(15);
  example.expect_fp32_add([&] {
    Example::post(example.a, 15,
                  "0200c1a1 00040000 00100000 16000100 00002000 16000100 00000000 09400060",
                  "020f0000 08400060 00040000 00000000", "10000000 01000008");
  });
  constexpr std::uint64_t kManager1 = regs::kSyncWindow + 0x1E38'0000 + 0x40'0000;
  EXPECT_EQ(example.rig.b.host().read<std::uint32_t>(kManager1 + 4 * 9), 1U);
  EXPECT_EQ(example.rig.a.host().read<std::uint32_t>(kManager1 + 4 * 8), 1U);
}

TEST_P(Gaudi2Example, F_event_for_an_empty_read) {
  Example example(GetParam());
  run(example.a, {.opcode = formats::opcode::kReadRendezvous, .local = kLocal, .remote = kRemote});
  ASSERT_EQ(example.a.port.events.size(), 1U);
  EXPECT_EQ(to_data(example.a.port.events[0].raw), hex("02000080 01000000 87000000 00000000"));
}

TEST_P(Gaudi2Example, F_congestion_message_sets_the_window_to_64) {
  Rig rig(GetParam());
  Qp& qp = rig.connect({.mtu_bytes = 1024, .timeout = 0, .window = 1}, kPort).a;
  qp.port.write(regs::kFifo, {1, 1, 1, regs::kKernelAsid, rig.a.host().take_ram(4)}, 1);
  const Data message = hex("00000000 40000000 00000000 01000004");
  for (unsigned offset = 0; offset < 16; offset += 4) {
    qp.port.store(regs::fifo_slot(1) + offset, std::span(message).subspan(offset, 4));
  }
  // Nothing is acknowledged, so exactly one window goes out.
  rig.bench.cluster().set_link({1, kPort}, false);
  const Buffer source(rig.a, Memory::kDevice, 100 << 10);
  run(qp, {.local = source.address, .size = 100 << 10});
  EXPECT_EQ(rig.total(&Counters::data_packets), 64U);
}

}  // namespace
}  // namespace hblsim::test
