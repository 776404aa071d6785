// Each operation's effect on memory and its completions.
#include <bit>
#include <cstring>

#include "tests/sim/rig.h"

namespace hblsim::test {
namespace {

namespace opcode = formats::opcode;
namespace regs = formats::regs;
namespace wq_type = formats::wq_type;
using namespace formats::reduction;

HBLSIM_SUITE(Operations, chips_under_test());
HBLSIM_SUITE(Gaudi3Operations, only(Chip::kGaudi3));

template <class T>
std::uint64_t array_in(bench::Driver& driver, Memory kind, const std::vector<T>& values) {
  const std::uint64_t address = driver.space().allocate(kind, values.size() * sizeof(T));
  driver.space().write(
      address, {reinterpret_cast<const std::uint8_t*>(values.data()), values.size() * sizeof(T)});
  return address;
}

template <class T>
std::vector<T> array_at(bench::Driver& driver, std::uint64_t address, std::size_t count) {
  std::vector<T> values(count);
  std::memcpy(values.data(), driver.space().read(address, count * sizeof(T)).data(),
              count * sizeof(T));
  return values;
}

TEST_P(Operations, writes_of_sizes_around_the_mtu_cross_page_edges_in_every_kind_of_memory) {
  Rig rig(GetParam());
  std::uint64_t packets = 0;
  for (const std::uint32_t mtu : {1024U, 8192U}) {
    Qp& qp = rig.connect({.mtu_bytes = mtu}).a;
    for (const Memory from : {Memory::kHost, Memory::kHugeHost, Memory::kDevice}) {
      for (const Memory to : {Memory::kHost, Memory::kDevice}) {
        for (const std::uint32_t size : {1U, mtu - 1, mtu, mtu + 1, 3 * mtu + 7}) {
          const Buffer source(rig.a, from, 8 * 4096, size);
          Buffer target(rig.b, to, 8 * 4096, size + 1);
          run(qp, {.local = source.address + 4095, .remote = target.address + 4001, .size = size});
          std::copy_n(source.data.begin() + 4095, size, target.data.begin() + 4001);
          ASSERT_EQ(target.now(), target.data) << size;
          packets += (size + mtu - 1) / mtu;
        }
      }
    }
    EXPECT_EQ(qp.requester_cqes.size(), 30U);
  }
  EXPECT_EQ(rig.total(&Counters::data_packets), packets);
  EXPECT_EQ(rig.logged, "");
}

TEST_P(Operations, all_24_ports_carry_writes_at_once) {
  Rig rig(GetParam());
  const Buffer source(rig.a, Memory::kDevice, 24 << 14);
  const Buffer target(rig.b, Memory::kDevice, 24 << 14, 2);
  for (unsigned port = 0; port < 24; ++port) {
    Qp& qp = rig.connect({}, port).a;
    qp.post({.local = source.address + (port << 14),
             .remote = target.address + (port << 14),
             .size = 1 << 14});
    qp.flush();
  }
  simulate();
  EXPECT_EQ(target.now(), source.data);
  EXPECT_EQ(rig.total(&Counters::cqes), 24U);
}

TEST_P(Operations, wqs_in_device_memory_wrap_with_one_cqe_for_each_wqe_in_order) {
  Rig rig(GetParam());
  rig.a.port(0, {.wq_memory = Memory::kDevice, .cq_entries = 32});
  // Only Gaudi2's rings need not be a power of two.
  const std::uint32_t entries = gaudi2() ? 13 : 16;
  const auto [a, b] = rig.connect({.entries = entries});
  const Buffer source(rig.a, Memory::kHost, 300 * 8);
  const Buffer target(rig.b, Memory::kHost, 300 * 8, 2);
  for (std::uint32_t i = 0; i < 300; ++i) {
    a.post({.local = source.address + 8 * i,
            .remote = target.address + 8 * i,
            .size = 8,
            .local_tag = i,
            .remote_cqe = true,
            .remote_tag = ~i});
  }
  a.flush();
  simulate();
  EXPECT_EQ(target.now(), source.data);
  ASSERT_EQ(a.requester_cqes.size(), 300U);
  ASSERT_EQ(b.responder_cqes.size(), 300U);
  for (std::uint32_t i = 0; i < 300; ++i) {
    EXPECT_EQ(a.requester_cqes[i].wqe_index, gaudi2() ? i % entries : i);
    EXPECT_EQ(a.requester_cqes[i].tag, i);
    EXPECT_EQ(b.responder_cqes[i].tag, ~i);
  }
}

TEST_P(Operations, the_fifo_index_follows_each_chips_rule) {
  Rig rig(GetParam());
  Qp& qp = rig.connect().a;
  for (std::uint32_t doorbells = 1; doorbells <= 1100; ++doorbells) {
    qp.port.doorbell(qp.qpn, 0);
    simulate();
    ASSERT_EQ(qp.port.fifo_ci(), gaudi2() ? (doorbells - 1) % 64 : 2 * doorbells % 2048);
  }
}

TEST_P(Operations, a_nop_sends_nothing_and_retires_in_order) {
  Rig rig(GetParam());
  Qp& qp = rig.connect().a;
  const Buffer source(rig.a, Memory::kDevice, 64 << 10);
  const Buffer target(rig.b, Memory::kDevice, 64 << 10);
  qp.post({.opcode = opcode::kNop, .local_tag = 0});
  qp.post({.local = source.address, .remote = target.address, .size = 20000, .local_tag = 1});
  run(qp, {.opcode = opcode::kNop, .local_tag = 2});
  ASSERT_EQ(qp.requester_cqes.size(), 3U);
  for (std::uint32_t i = 0; i < 3; ++i) EXPECT_EQ(qp.requester_cqes[i].tag, i);
  EXPECT_EQ(rig.total(&Counters::data_packets), 3U);
  EXPECT_EQ(rig.total(&Counters::timeouts), 0U);
}

TEST_P(Operations, inline_data_is_16_or_48_bytes) {
  Rig rig(GetParam());
  for (const std::uint32_t size : {16U, 48U}) {
    const auto [a, b] = rig.connect({.wide_entries = size == 48});
    const Data payload = Buffer(rig.a, Memory::kHost, size, size).data;
    const Buffer target(rig.b, Memory::kHost, size);
    run(a, {.remote = target.address, .size = size, .inline_data = payload});
    EXPECT_EQ(target.now(), payload);
    EXPECT_EQ(a.requester_cqes.size(), 1U);
    EXPECT_EQ(b.responder_cqes.size(), 0U);
  }
}

TEST_P(Operations, stride_writes_match_nested_loops) {
  Rig rig(GetParam());
  Qp& qp = rig.connect({.wide_entries = true, .mtu_bytes = 1024}).a;
  const StrideShape shape{{128, 1000, 5000, 16000}, {3, 4, 2, 2}, 100};
  std::vector<std::uint32_t> four, low_two, high_two, linear;
  for (std::uint32_t l = 0; l < 2; ++l) {
    for (std::uint32_t k = 0; k < 2; ++k) {
      high_two.push_back(k * 5000 + l * 16000);
      for (std::uint32_t j = 0; j < 4; ++j) {
        for (std::uint32_t i = 0; i < 3; ++i) {
          four.push_back(i * 128 + j * 1000 + k * 5000 + l * 16000);
          linear.push_back(100 * static_cast<std::uint32_t>(linear.size()));
          if (k + l == 0) low_two.push_back(i * 128 + j * 1000);
        }
      }
    }
  }
  const auto check = [&](unsigned code, const auto& from, const auto& to, std::uint32_t runs) {
    const Buffer source(rig.a, Memory::kHost, 32000, code);
    Buffer target(rig.b, Memory::kHost, 32000, code + 10);
    run(qp, {.opcode = code,
             .local = source.address,
             .remote = target.address,
             .size = 100 * runs,
             .stride = shape});
    for (std::uint32_t n = 0; n < runs; ++n) {
      std::copy_n(source.data.begin() + from[n], 100, target.data.begin() + to[n]);
    }
    EXPECT_EQ(target.now(), target.data) << "opcode " << code;
  };
  check(opcode::kLocalStride, four, linear, 48);
  check(opcode::kStride, four, four, 48);
  if (!gaudi2()) check(opcode::kDualStride, low_two, high_two, 4);
  EXPECT_EQ(qp.requester_cqes.size(), gaudi2() ? 2U : 3U);
}

TEST_P(Operations, a_write_rendezvous_receiver_never_overfills_the_senders_ring) {
  Rig rig(GetParam());
  const auto [sender, receiver] =
      rig.connect({.entries = 32, .wq_type = wq_type::kRendezvous}, {.entries = 4});
  const Buffer source(rig.a, Memory::kDevice, 50 * 3000);
  const Buffer target(rig.b, Memory::kHost, 50 * 3000, 2);
  for (std::uint32_t i = 0; i < 50; ++i) {
    receiver.post({.opcode = opcode::kWriteRendezvous,
                   .remote = target.address + 3000 * i,
                   .size = 16,
                   .remote_cqe = true,
                   .remote_tag = i});
  }
  receiver.flush();
  simulate();
  EXPECT_EQ(receiver.requester_cqes.size(), gaudi2() ? 31U : 32U);

  for (std::uint32_t i = 0; i < 50; ++i)
    sender.post({.local = source.address + 3000 * i, .size = 3000});
  sender.flush();
  simulate();
  EXPECT_EQ(target.now(), source.data);
  EXPECT_EQ(sender.requester_cqes.size(), 50U);
  EXPECT_EQ(receiver.requester_cqes.size(), 50U);
  ASSERT_EQ(receiver.responder_cqes.size(), 50U);
  EXPECT_EQ(receiver.responder_cqes.back().tag, 49U);
}

TEST_P(Operations, a_read_completes_twice_at_the_reader_and_never_at_the_endpoint) {
  Rig rig(GetParam());
  const auto [reader, endpoint] =
      rig.connect({.entries = 4}, {.entries = 32, .wq_type = wq_type::kRead});
  const Buffer source(rig.b, Memory::kHost, 40 * 9000);
  const Buffer target(rig.a, Memory::kDevice, 40 * 9000, 2);
  for (std::uint32_t i = 0; i < 40; ++i) {
    reader.post({.opcode = opcode::kReadRendezvous,
                 .local = source.address + 9000 * i,
                 .remote = target.address + 9000 * i,
                 .size = 9000,
                 .remote_cqe = true});
  }
  reader.flush();
  simulate();
  EXPECT_EQ(target.now(), source.data);
  EXPECT_EQ(reader.requester_cqes.size(), 40U);
  EXPECT_EQ(reader.responder_cqes.size(), 40U);
  EXPECT_EQ(endpoint.requester_cqes.size() + endpoint.responder_cqes.size(), 0U);
  EXPECT_EQ(rig.total(&Counters::data_packets), 40U * (1 + 2));
}

TEST_P(Operations, the_wqe_chooses_a_reductions_type_operation_and_rounding) {
  Rig rig(GetParam());
  Qp& qp = rig.connect().a;
  const auto reduced = [&]<class T>(Reduction reduction, T destination, T source) {
    const std::uint64_t to = array_in<T>(rig.b, Memory::kDevice, {destination});
    run(qp, {.local = array_in<T>(rig.a, Memory::kHost, {source}),
             .remote = to,
             .size = sizeof(T),
             .reduction = reduction});
    return array_at<T>(rig.b, to, 1)[0];
  };
  EXPECT_EQ(reduced({Type::kInt8, Operation::kAdd}, std::int8_t{100}, std::int8_t{100}), 127);
  EXPECT_EQ(reduced({Type::kInt32, Operation::kSubtract}, 5, 7), -2);
  EXPECT_EQ(reduced({Type::kUint32, Operation::kMin}, 5U, ~0U), 5U);
  EXPECT_EQ(reduced({Type::kInt16, Operation::kMax}, std::int16_t{-5}, std::int16_t{3}), 3);
  EXPECT_EQ(reduced({Type::kFp32, Operation::kAdd, Rounding::kNearestEven}, 1.0F, 1e-9F), 1.0F);
  EXPECT_EQ(reduced({Type::kFp32, Operation::kAdd, Rounding::kUp}, 1.0F, 1e-9F), 1.0F + 0x1p-23F);
  EXPECT_EQ(reduced({Type::kFp32, Operation::kAdd, Rounding::kDown}, 1.0F, -1e-9F),
            1.0F - 0x1p-24F);
}

TEST_P(Operations, widening_updates_twice_the_bytes_sent) {
  Rig rig(GetParam());
  Qp& qp = rig.connect({.mtu_bytes = 1024}).a;
  std::vector<std::uint16_t> halves;
  std::vector<float> expected;
  for (int i = 0; i < 1500; ++i) {
    halves.push_back(static_cast<std::uint16_t>(
        std::bit_cast<std::uint32_t>(static_cast<float>(i % 200)) >> 16));
    expected.push_back(static_cast<float>(i % 200) + 0.25F);
  }
  const std::uint64_t to = array_in(rig.b, Memory::kDevice, std::vector<float>(1500, 0.25F));
  run(qp, {.local = array_in(rig.a, Memory::kDevice, halves),
           .remote = to,
           .size = 3000,
           .reduction = Reduction{Type::kBf16ToFp32, Operation::kAdd}});
  EXPECT_EQ(array_at<float>(rig.b, to, 1500), expected);
}

TEST_P(Operations, a_reduction_into_host_memory_is_a_plain_write_with_a_warning) {
  Rig rig(GetParam());
  const Buffer source(rig.a, Memory::kHost, 64);
  const Buffer target(rig.b, Memory::kHost, 64, 2);
  run(rig.connect().a, {.local = source.address,
                        .remote = target.address,
                        .size = 64,
                        .reduction = Reduction{Type::kInt32, Operation::kAdd}});
  EXPECT_EQ(target.now(), source.data);
  EXPECT_NE(rig.logged.find("only device memory can reduce"), std::string::npos);
}

TEST_P(Operations, sync_objects_count_messages_at_both_ends_without_cqes) {
  Rig rig(GetParam());
  Qp& qp = rig.connect().a;
  const Buffer source(rig.a, Memory::kHost, 20000);
  const Buffer target(rig.b, Memory::kHost, 20000);
  // The counter has 15 bits.
  rig.b.host().write_registers(regs::kSyncWindow + bench::sync_object_address(GetParam(), 4),
                               formats::bytes_of(std::uint32_t{0x7FFE}));
  for (int i = 0; i < 5; ++i) {
    run(qp, {.local = source.address,
             .remote = target.address,
             .size = 20000,
             .cqe = false,
             .local_sync = 3,
             .remote_sync = 4});
  }
  EXPECT_EQ(rig.a.sync_object(3), 5U);
  EXPECT_EQ(rig.b.sync_object(4), 3U);
  EXPECT_EQ(rig.total(&Counters::cqes), 0U);
}

TEST_P(Operations, back_pressure_rises_at_the_upper_threshold_and_falls_under_the_lower) {
  Rig rig(GetParam());
  Qp& qp = rig.connect({.entries = 32, .window = 1}).a;
  qp.write_requester_field(formats::requester::kBackPressure, 1);
  qp.write_requester_field(formats::requester::kWindow, 0);
  qp.port.write(regs::kBackPressure, {8, 6, {bench::sync_object_address(GetParam(), 7)}});
  const Buffer source(rig.a, Memory::kHost, 8);
  const Buffer target(rig.b, Memory::kHost, 8);
  for (int posted = 1; posted <= 8; ++posted) {
    run(qp, {.local = source.address, .remote = target.address, .size = 8});
    EXPECT_EQ(rig.a.sync_object(7), posted == 8 ? 8U : 0U);
  }
  std::vector<std::uint32_t> at_each_cqe;
  qp.on_cqe = [&](const bench::SeenCqe&) { at_each_cqe.push_back(rig.a.sync_object(7)); };
  qp.write_requester_field(formats::requester::kWindow, 1);
  simulate();
  EXPECT_EQ(at_each_cqe, (std::vector<std::uint32_t>{8, 8, 0, 0, 0, 0, 0, 0}));
}

TEST_P(Operations, encapsulation_adds_its_bytes_to_every_frame) {
  Rig rig(GetParam());
  Qp& qp = rig.connect().a;
  qp.port.write(regs::kEncap, {.udp_port = 4789, .header_bytes = 32}, 2);
  qp.write_requester_field(formats::requester::kEncapId, 2);
  qp.write_requester_field(formats::requester::kEncapEnable, 1);
  const Buffer source(rig.a, Memory::kHost, 1000);
  const Buffer target(rig.b, Memory::kHost, 1000, 2);
  run(qp, {.local = source.address, .remote = target.address, .size = 1000});
  EXPECT_EQ(target.now(), source.data);
  // Ethernet, IPv4, UDP, BTH, RETH, ICRC and FCS make 78 bytes; the tunnel adds UDP and its header.
  EXPECT_EQ(rig.bench.cluster().counters({0, 0}).tx.octets, 1000U + 78 + 8 + 32);
}

TEST_P(Operations, the_congestion_queue_reports_round_trips_and_overwrites) {
  Rig rig(GetParam());
  Qp& qp = rig.connect({.window = 4}).a;
  qp.write_requester_field(formats::requester::kCcMode, formats::cc_mode::kMeasured);
  const regs::Ring ring{1, regs::kKernelAsid, rig.a.host().take_ram(256), 16,
                        rig.a.host().take_ram(4)};
  qp.port.write(regs::kCongestionQueue, ring);
  const Buffer source(rig.a, Memory::kDevice, 8);
  const Buffer target(rig.b, Memory::kDevice, 8);
  for (int i = 0; i < 20; ++i)
    run(qp, {.local = source.address, .remote = target.address, .size = 8});

  namespace entry = formats::ccq_entry;
  formats::Bytes<16> raw{};
  rig.a.host().peek(ring.pi_address, raw);
  EXPECT_EQ(formats::get(raw, {0, 32}), 20U);
  rig.a.host().peek(ring.address + 16 * 3, raw);
  EXPECT_EQ(formats::get(raw, entry::kValid), 1U);
  EXPECT_EQ(formats::get(raw, entry::kPhase), 1U);
  EXPECT_EQ(formats::get(raw, entry::kQpn), qp.qpn);
  EXPECT_EQ(formats::get(raw, entry::kPsnsDelivered), 1U);
  // Two HBM accesses and four MACs, and a few cycles in each engine.
  EXPECT_NEAR(to_ns(rig.params.cycles(formats::get(raw, entry::kRtt))), 2 * 200 + 4 * 100 + 75, 75);
  EXPECT_EQ(qp.port.events.size(), 20U);
}

TEST_P(Gaudi3Operations, fetch_add_returns_the_old_value_and_wraps_at_its_width) {
  Rig rig(GetParam());
  const auto [a, b] = rig.connect();
  a.port.write(regs::kFetchAddResults, {{0, bench::sync_object_address(GetParam(), 5)}});
  for (const Memory kind : {Memory::kDevice, Memory::kHost}) {
    a.requester_cqes.clear();
    const std::uint64_t counter = array_in<std::uint32_t>(rig.b, kind, {62});
    for (int i = 0; i < 4; ++i) {
      bench::Entries entries = a.encode_next({.opcode = opcode::kFetchAdd,
                                              .remote = counter,
                                              .remote_cqe = true,
                                              .remote_tag = 0x601});
      formats::set(entries.receive, formats::gaudi3::rwqe::kResultSlot, 3);
      a.post(entries);
    }
    a.flush();
    simulate();
    ASSERT_EQ(a.requester_cqes.size(), 4U);
    for (std::uint32_t i = 0; i < 4; ++i) EXPECT_EQ(a.requester_cqes[i].data, (62 + i) % 64);
    EXPECT_EQ(array_at<std::uint32_t>(rig.b, counter, 1)[0], 2U);
    EXPECT_EQ(rig.a.sync_object(5), 1U);
  }
  EXPECT_EQ(b.responder_cqes.size(), 8U);
}

TEST_P(Gaudi3Operations, down_conversion_halves_the_bytes_on_the_wire_and_can_be_widened_again) {
  Rig rig(GetParam());
  Qp& qp = rig.connect({.mtu_bytes = 1024}).a;
  // BF16 keeps 8 bits: 257 lies halfway and goes down to even, 259 up.
  std::vector<float> source(1024, 257.0F);
  source.back() = 259.0F;
  std::vector<float> expected(1024, 256.5F);
  expected.back() = 260.5F;
  const std::uint64_t to = array_in(rig.b, Memory::kDevice, std::vector<float>(1024, 0.5F));
  run(qp, {.local = array_in(rig.a, Memory::kHost, source),
           .remote = to,
           .size = 4096,
           .reduction = Reduction{Type::kBf16ToFp32, Operation::kAdd},
           .down_convert = DownConvert::kToBf16});
  EXPECT_EQ(array_at<float>(rig.b, to, 1024), expected);
  EXPECT_EQ(rig.total(&Counters::payload_bytes), 2048U);
  EXPECT_EQ(qp.requester_cqes.size(), 1U);
}

TEST_P(Gaudi3Operations, an_empty_write_signals_and_a_plain_port_gives_no_responder_cqe) {
  Rig rig(GetParam());
  rig.b.port(0, {.advanced = false});
  const auto [a, b] = rig.connect();
  run(a, {.remote_cqe = true, .remote_sync = 1});
  EXPECT_EQ(a.requester_cqes.size(), 1U);
  EXPECT_EQ(rig.b.sync_object(1), 1U);
  EXPECT_EQ(b.responder_cqes.size(), 0U);
}

}  // namespace
}  // namespace hblsim::test
