// The card in somebody else's platform, held to the TLM-2.0 base protocol.
#include <gmock/gmock.h>

#include <deque>
#include <random>

#include "cpu.h"
#include "rtl_model/harness.h"
#include "rtl_model/port/monitor.h"
#include "sim/core/event_loop.h"
#include "sim/fabric/link.h"
#include "tests/support/refusal.h"

namespace hblsim::test {
namespace {

using namespace example;
using namespace std::chrono_literals;
using Data = std::vector<std::uint8_t>;
using testing::ElementsAre;

sc_core::sc_time to_sc(Time span) { return sc_core::sc_time::from_value(span.count()); }

struct Memory : sc_core::sc_module {
  explicit Memory(const sc_core::sc_module_name& name) : sc_module(name) {
    socket.register_b_transport(this, &Memory::transport);
    socket.register_transport_dbg(this, &Memory::debug);
    socket.register_get_direct_mem_ptr(this, &Memory::grant);
  }

  void transport(tlm::tlm_generic_payload& access, sc_core::sc_time& delay) {
    EXPECT_EQ(access.get_response_status(), tlm::TLM_INCOMPLETE_RESPONSE);
    EXPECT_EQ(access.get_streaming_width(), access.get_data_length());
    EXPECT_FALSE(access.is_dmi_allowed());
    ++transports;
    const Time takes = access.is_write() ? write_time : read_time;
    if (waits) {
      wait(to_sc(takes));
    } else {
      delay += to_sc(takes);
    }
    access.set_dmi_allowed(dmi != tlm::tlm_dmi::DMI_ACCESS_NONE);
    const bool fails = access.get_address() == broken;
    access.set_response_status(fails ? tlm::TLM_GENERIC_ERROR_RESPONSE : tlm::TLM_OK_RESPONSE);
    if (!fails) copy(access);
  }

  unsigned debug(tlm::tlm_generic_payload& access) { return debugs ? copy(access) : 0; }

  unsigned copy(tlm::tlm_generic_payload& access) {
    const std::span data(access.get_data_ptr(), access.get_data_length());
    const std::span cells = at(access.get_address(), data.size());
    std::ranges::copy(access.is_read() ? cells : data, (access.is_read() ? data : cells).begin());
    return access.get_data_length();
  }

  bool grant(tlm::tlm_generic_payload& /*access*/, tlm::tlm_dmi& region) {
    region.set_dmi_ptr(bytes.data());
    region.set_end_address(bytes.size() - 1);
    region.set_granted_access(dmi);
    region.set_write_latency(to_sc(dmi_time));
    return true;
  }

  std::span<std::uint8_t> at(std::uint64_t address, std::size_t count) {
    return std::span(bytes).subspan(address, count);
  }

  tlm_utils::simple_target_socket<Memory> socket{"socket"};
  Data bytes = Data(kMemoryBytes);
  bool waits = false;
  bool debugs = true;
  Time read_time{0};
  Time write_time{0};
  Time dmi_time{0};
  tlm::tlm_dmi::dmi_access_e dmi = tlm::tlm_dmi::DMI_ACCESS_NONE;
  std::optional<std::uint64_t> broken;
  unsigned transports = 0;
};

struct Node : sc_core::sc_module, tlm::tlm_analysis_if<unsigned> {
  Node(const sc_core::sc_module_name& name, unsigned index, const CardParams& params, Log& log)
      : sc_module(name), card("card", index, params, log, probes) {
    cpu.socket.bind(card.registers);
    card.dma.bind(memory.socket);
    card.interrupt.bind(*this);
  }

  void write(const unsigned& vector) override {
    vectors.push_back(vector);
    if (on_interrupt) on_interrupt();
  }

  tlm::tlm_generic_payload& payload(tlm::tlm_command command, std::uint64_t address, auto& value) {
    tlm::tlm_generic_payload& made = payloads.emplace_back();
    made.set_command(command);
    made.set_address(address);
    made.set_data_ptr(reinterpret_cast<unsigned char*>(&value));
    made.set_data_length(sizeof value);
    return made;
  }
  tlm::tlm_response_status transport(tlm::tlm_generic_payload& access) {
    sc_core::sc_time delay;
    cpu.socket->b_transport(access, delay);
    return access.get_response_status();
  }
  template <class T>
  T read(std::uint64_t address) {
    T value{};
    EXPECT_EQ(transport(payload(tlm::TLM_READ_COMMAND, address, value)), tlm::TLM_OK_RESPONSE);
    return value;
  }

  Probes probes;
  Memory memory{"memory"};
  Cpu cpu{"cpu", memory.bytes};
  Card card;
  std::vector<unsigned> vectors;
  std::function<void()> on_interrupt;
  std::deque<tlm::tlm_generic_payload> payloads;
};

class Tlm : public testing::Test {
 protected:
  static constexpr std::uint32_t kPacketBytes = 8192;

  Tlm() {
    cable.a.attach(a.card.connect(kPort, cable.a));
    cable.b.attach(b.card.connect(kPort, cable.b));
    simulate(Time{0});
  }

  // Resets both nodes, and posts a write from `a` to `b`.
  void start(std::uint32_t bytes) {
    for (Node* node : {&a, &b}) {
      node->card.reset();
      std::ranges::fill(node->memory.bytes, 0);
      node->cpu.set_up();
    }
    std::ranges::generate(a.memory.at(kSource, bytes), std::ref(random));
    a.cpu.post({.local = kSource, .remote = kDestination, .size = bytes});
  }
  bool completed() { return formats::get<bool>(a.memory.at(kCqRing, 16), formats::cqe::kValid); }
  // The time until the CQE is in memory, by when the data must be too.
  Time time_of_write(std::uint32_t bytes) {
    const Time started = now();
    start(bytes);
    while (!completed() && now() < started + 2ms) simulate(10ns);
    const Time taken = now() - started;
    EXPECT_TRUE(completed());
    EXPECT_TRUE(std::ranges::equal(a.memory.at(kSource, bytes), b.memory.at(kDestination, bytes)));
    simulate(100us);
    return taken;
  }

  CardParams params{kChip};
  std::string logged;
  Log log{[this](std::string_view line) { logged += line; }};
  Link cable{10ns};
  Node a{"a", 0, params, log};
  Node b{"b", 1, params, log};
  std::independent_bits_engine<std::mt19937, 8, std::uint8_t> random;
};

TEST_F(Tlm, a_write_takes_as_long_whether_its_target_waits_or_annotates) {
  const Time at_once = time_of_write(64);
  b.memory.write_time = 3us;
  EXPECT_EQ(time_of_write(64), at_once + 3us);
  b.memory.waits = true;
  EXPECT_EQ(time_of_write(64), at_once + 3us);
}

TEST_F(Tlm, a_slow_memory_sets_the_pace_of_a_stream) {
  b.memory.write_time = 5us;
  for (const bool waits : {false, true}) {
    b.memory.waits = waits;
    EXPECT_EQ(time_of_write(60 * kPacketBytes) - time_of_write(40 * kPacketBytes), 20 * 5us);
    EXPECT_GT(time_of_write(60 * kPacketBytes), 60 * 5us);
    EXPECT_NE(b.card.counters(kPort).tx.pause_frames, 0);
    EXPECT_EQ(a.card.counters(kPort).retransmitted_packets, 0);
  }
}

TEST_F(Tlm, each_read_on_the_way_adds_its_time) {
  // The SWQE and then the payload; the RWQE is read while the packet is away.
  const Time at_once = time_of_write(64);
  a.memory.read_time = 100ns;
  const Time annotated = time_of_write(64);
  EXPECT_GE(annotated, at_once + 200ns);
  EXPECT_LE(annotated, at_once + 300ns);
  a.memory.waits = true;
  a.memory.read_time = 10us;
  EXPECT_GE(time_of_write(64), 30us);
}

TEST_F(Tlm, an_interrupt_follows_the_entry_that_it_announces) {
  constexpr std::uint64_t kRing = 0x5000;
  constexpr std::uint64_t kIndex = 0x6000;
  a.memory.waits = true;
  a.memory.write_time = 50us;
  regs::Ring ring{1, regs::kKernelAsid, kRing, 16, kIndex};
  a.transport(
      a.payload(tlm::TLM_WRITE_COMMAND, regs::port_window(kPort) + regs::kEventQueue.at(), ring));
  a.on_interrupt = [&] { EXPECT_EQ(a.memory.bytes[kIndex], 1); };
  a.card.set_link(kPort, false);
  simulate(1ms);
  EXPECT_THAT(a.vectors, ElementsAre(kPort));
}

TEST_F(Tlm, an_error_response_is_a_bus_fault) {
  const auto expect_fault = [&](Node& node, std::uint64_t address, const char* message) {
    node.memory.broken = address;
    start(64);
    simulate(100us);
    const auto fault = node.read<regs::Fault>(regs::kFault.at());
    EXPECT_EQ(fault.valid, 1);
    EXPECT_EQ(fault.asid, regs::kKernelAsid);
    EXPECT_EQ(fault.address, address);
    EXPECT_THAT(node.vectors, ElementsAre(regs::kMmuFaultVector));
    EXPECT_CONTAINS(logged, message);
    node.memory.broken.reset();
  };
  expect_fault(a, kSource,
               "warning: hbl_0: bus fault: the read of 64 bytes at bus address 0x10000 got "
               "TLM_GENERIC_ERROR_RESPONSE");
  expect_fault(b, kDestination, "hbl_1: bus fault: the write of 64 bytes at bus address 0x80000");
}

TEST_F(Tlm, dma_uses_dmi_as_far_and_as_long_as_it_is_granted) {
  b.memory.dmi = tlm::tlm_dmi::DMI_ACCESS_READ;
  time_of_write(10 * kPacketBytes);
  EXPECT_EQ(std::exchange(b.memory.transports, 0), 10);

  b.memory.dmi = tlm::tlm_dmi::DMI_ACCESS_READ_WRITE;
  time_of_write(10 * kPacketBytes);
  EXPECT_EQ(std::exchange(b.memory.transports, 0), 1);

  const Time at_once = time_of_write(64);
  b.memory.dmi_time = 700ns;
  b.memory.socket->invalidate_direct_mem_ptr(kDestination, kDestination);
  time_of_write(64);
  EXPECT_EQ(time_of_write(64), at_once + 700ns);
  EXPECT_EQ(b.memory.transports, 1);
}

TEST_F(Tlm, debug_transport_has_no_effects) {
  start(64);
  regs::PortSetup setup{};
  const std::uint64_t address = regs::port_window(kPort) + regs::kPortSetup.at();
  EXPECT_EQ(a.cpu.socket->transport_dbg(a.payload(tlm::TLM_WRITE_COMMAND, address, setup)), 0);
  EXPECT_EQ(a.cpu.socket->transport_dbg(a.payload(tlm::TLM_READ_COMMAND, address, setup)),
            sizeof setup);
  EXPECT_EQ(setup.open, 1);

  constexpr std::uint64_t kInHbm = regs::kHbmWindow + 0x10'0000;
  std::uint32_t word = 0x1234'5678;
  EXPECT_EQ(a.cpu.socket->transport_dbg(a.payload(tlm::TLM_WRITE_COMMAND, kInHbm, word)), 4);
  EXPECT_EQ(a.read<std::uint32_t>(kInHbm), word);

  a.memory.waits = true;
  Data peeked(64);
  a.card.peek_memory(kSource, peeked);
  EXPECT_TRUE(std::ranges::equal(peeked, a.memory.at(kSource, 64)));
  EXPECT_EQ(a.memory.transports, 0);
}

TEST_F(Tlm, a_streaming_burst_stays_at_one_address) {
  std::array<std::uint32_t, 3> words{1, 2, 3};
  auto& write = a.payload(tlm::TLM_WRITE_COMMAND, regs::kHbmWindow, words);
  write.set_streaming_width(4);
  EXPECT_EQ(a.transport(write), tlm::TLM_OK_RESPONSE);
  EXPECT_THAT(a.read<decltype(words)>(regs::kHbmWindow), ElementsAre(3, 0, 0));
  auto& read = a.payload(tlm::TLM_READ_COMMAND, regs::kHbmWindow, words);
  read.set_streaming_width(4);
  EXPECT_EQ(a.transport(read), tlm::TLM_OK_RESPONSE);
  EXPECT_THAT(words, ElementsAre(3, 3, 3));
}

TEST_F(Tlm, byte_enables_must_enable_every_byte) {
  std::uint32_t word = 1;
  std::array<std::uint8_t, 2> enables{TLM_BYTE_ENABLED, TLM_BYTE_ENABLED};
  auto& write = a.payload(tlm::TLM_WRITE_COMMAND, regs::kHbmWindow, word);
  write.set_byte_enable_ptr(enables.data());
  write.set_byte_enable_length(enables.size());
  EXPECT_EQ(a.transport(write), tlm::TLM_OK_RESPONSE);
  enables[1] = TLM_BYTE_DISABLED;
  EXPECT_EQ(a.transport(write), tlm::TLM_BYTE_ENABLE_ERROR_RESPONSE);
}

class TlmRtl : public Tlm, public testing::WithParamInterface<std::string> {
 protected:
  TlmRtl() {
    harness.install(a.card);
    harness.install(b.card);
  }

  rtl::Harness harness{{GetParam()}, params, log};
};
INSTANTIATE_TEST_SUITE_P(, TlmRtl, testing::Values("all", "port"),
                         [](const auto& each) { return each.param; });

TEST_P(TlmRtl, data_is_acknowledged_only_once_the_memory_has_it) {
  const Time at_once = time_of_write(64);
  b.memory.write_time = 30us;
  for (const bool waits : {false, true}) {
    b.memory.waits = waits;
    EXPECT_NEAR(to_ns(time_of_write(64) - at_once), 30'000, 20);
  }
}

// To tell CQEs from payload, a whole port's monitor looks at the page tables of each CQ.
TEST_P(TlmRtl, a_memory_that_waits_needs_no_debug_transport) {
  constexpr unsigned kAsid = 1;
  b.memory.waits = true;
  b.memory.debugs = false;
  b.memory.write_time = 1us;
  start(64);
  regs::PageTableRoots roots{.host = 0x7000};
  regs::Ring ring{1, kAsid, kCqRing, kEntries, kCqIndex};
  b.transport(b.payload(tlm::TLM_WRITE_COMMAND, regs::kPageTableRoots.at(kAsid), roots));
  b.transport(
      b.payload(tlm::TLM_WRITE_COMMAND, regs::port_window(kPort) + regs::kCq.at(kCq + 1), ring));
  simulate(100us);
  EXPECT_TRUE(completed());
  EXPECT_TRUE(std::ranges::equal(a.memory.at(kSource, 64), b.memory.at(kDestination, 64)));
  EXPECT_EQ(logged.find("no debug transport") != std::string::npos, GetParam() == "port");
}

TEST_F(Tlm, a_ports_monitor_sees_a_cqe_however_it_is_cut) {
  struct : Probe {
    void cqe(PortId /*where*/, unsigned /*cq*/, Raw entry, Time /*at*/) override {
      bytes.insert(bytes.end(), entry.begin(), entry.end());
    }
    Data bytes;
  } seen;
  a.probes.add(seen);
  rtl::Monitor monitor(a.card, a.card.core(kPort).services);
  monitor.set_up_cq(kCq, {1, regs::kKernelAsid, kCqRing, kEntries, kCqIndex});
  Data entries(5 * formats::cqe::kBytes);
  std::ranges::generate(entries, std::ref(random));
  const auto write = [&](std::size_t first, std::size_t bytes) {
    monitor.wrote(kCqRing + first, std::span(entries).subspan(first, bytes));
  };
  write(8, 8);
  EXPECT_TRUE(seen.bytes.empty());
  write(0, 8);
  write(16, 8);
  write(24, 44);
  write(68, 12);
  EXPECT_EQ(seen.bytes, entries);
}

TEST_P(TlmRtl, a_reset_at_any_moment_leaves_a_fresh_card) {
  for (Node* node : {&a, &b}) {
    node->memory.waits = true;
    node->memory.read_time = node->memory.write_time = 2us;
  }
  for (Time moment = 300ns; moment < 60us; moment = moment * 3 / 2) {
    start(40 * kPacketBytes);
    simulate(moment);
    a.card.reset();
    b.card.reset();
    const unsigned transports = a.memory.transports + b.memory.transports;
    simulate(100us);
    EXPECT_EQ(a.memory.transports + b.memory.transports, transports);
    EXPECT_EQ(a.card.counters(kPort).doorbells, 0);
    EXPECT_EQ(a.read<regs::PortSetup>(regs::port_window(kPort)).open, 0);
  }
  const std::uint64_t cycles = harness.cycles();
  time_of_write(4 * kPacketBytes);
  EXPECT_GT(harness.cycles(), cycles);
}

TEST_F(Tlm, a_reset_keeps_injected_faults_and_a_cut_link) {
  const Time unhindered = time_of_write(64);
  a.card.stall(kPort, "doorbell_fifo", [] { return 7us; });
  EXPECT_EQ(time_of_write(64), unhindered + 7us);
  a.card.set_link(kPort, false);
  a.card.reset();
  EXPECT_EQ(a.read<std::uint64_t>(regs::port_window(kPort) + regs::kPortStatus.at()), 0);
}

TEST_F(Tlm, an_interrupt_handler_cannot_reset_the_card) {
  std::string answer;
  a.on_interrupt = [&] { answer = refusal([&] { a.card.reset(); }); };
  a.memory.broken = kSource;
  start(64);
  simulate(100us);
  EXPECT_CONTAINS(answer, "notify a process of your own");
}

TEST_F(Tlm, events_may_run_ahead_of_a_memory_that_does_not_wait) {
  b.memory.write_time = 1us;
  start(kPacketBytes);
  run_ahead(100us, StopAt::kEnd);
  EXPECT_TRUE(completed());
}

TEST(Reports, a_log_can_speak_through_systemc) {
  using sc_core::sc_report_handler;
  sc_report_handler::set_actions(sc_core::SC_WARNING, sc_core::SC_CACHE_REPORT);
  Log log(report_to_systemc);
  log.warn("kind", "port 1: a [b]: c");
  const sc_core::sc_report* report = sc_report_handler::get_cached_report();
  ASSERT_NE(report, nullptr);
  EXPECT_STREQ(report->get_msg_type(), "/hblsim/warning");
  EXPECT_STREQ(report->get_msg(), "port 1: a [b]: c");
  log.note("other", "worth knowing");
  EXPECT_EQ(sc_report_handler::get_count(sc_core::SC_INFO), 1);
}

}  // namespace
}  // namespace hblsim::test
