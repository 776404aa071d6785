// What the drivers set up moves data, errors reach the program, and the checker sees mistakes.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <numeric>

#include "sim/core/timed_event.h"
#include "tests/driver_shim/kernel/rig.h"

namespace hblsim::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr AsyncEvent kCqError{Client::kCqCookie, 0};
constexpr AsyncEvent kQpFatal{Client::kQpCookie, 1};
constexpr AsyncEvent kQpRequestError{Client::kQpCookie, 2};

// Card 0's endpoint `a` is connected to card 1's `b`.
class Pair : public testing::TestWithParam<const ChipFacts*> {
 protected:
  void connect(EndpointOptions options = {}, std::optional<EndpointOptions> other = {}) {
    if (!rig) rig.emplace(*GetParam());
    if (!other) other = options;
    unsigned card = 0;
    for (EndpointOptions* own : {&options, &*other}) {
      own->gaudi3 = gaudi3();
      // To 198.18.peer.port.
      const u64 peer = u64{own->port} << 56 | u64{1 - card++} << 48 | 0x12C6'FFFF'0000;
      if (own->port == external()) own->rtr_core = {{8, 8, peer}, {24, 1, 3}, {30, 1, 1}};
    }
    a.emplace(*rig->process, 0, options);
    b.emplace(*rig->process, 1, *other);
    a->connect(b->qpn);
    b->connect(a->qpn);
    std::iota(a->buffer.begin(), a->buffer.end(), 1);
  }
  void write(u64 bytes, const Fields& swqe = {}, const Fields& rwqe = {}) {
    a->post(b->buffer_address, bytes, swqe, rwqe);
    a->ring();
    simulate(100us);
  }
  bool arrived(u64 bytes) const {
    return std::ranges::equal(a->buffer.first(bytes), b->buffer.first(bytes));
  }
  std::vector<AsyncEvent> events(const Endpoint& end) {
    return rig->process->read_events(end.async_fd);
  }
  void expect_error(Endpoint& end, AsyncEvent event, u64 on_gaudi2, u64 on_gaudi3) {
    EXPECT_THAT(events(end), ElementsAre(event));
    const Blob state = end.query_qp(end.qp).core;
    EXPECT_EQ(state.at(108, 1), kErr);
    EXPECT_EQ(state.at(100, 4), gaudi3() ? on_gaudi3 : on_gaudi2);
    EXPECT_EQ(end.destroy_qp(end.qp).core.at(0, 4), 1);
  }
  static unsigned external() { return gaudi3() ? 18 : 9; }
  static std::string first_cq() { return gaudi3() ? "CQ 1" : "CQ 2"; }
  static bool gaudi3() { return GetParam() == &kGaudi3; }
  static u64 second_sync_manager() {
    return gaudi3() ? 0x0300'007F'FE78'0000 : 0x1000'007F'FC30'0000;
  }

  std::optional<Rig> rig;
  std::optional<Endpoint> a;
  std::optional<Endpoint> b;
};

using Traffic = Pair;
using Checker = Pair;

TEST_P(Traffic, ACarefulProgramMovesItsBytesAndDrawsNoComment) {
  // A small WQ array, a large one, and an external port; each on cards that were used before.
  for (const EndpointOptions& options :
       {EndpointOptions{}, {.port_setup = {{0, 4, 1 << 20}}}, {.port = external()}}) {
    connect(options);
    for (u64 i = 0; i < 40; ++i) write(20'000);
    EXPECT_TRUE(arrived(20'000));
    EXPECT_EQ(b->buffer[20'000], 0);
    EXPECT_EQ(a->produced(), 40);
    EXPECT_EQ(b->cqe(39).at(8, 4), 0xCAFE'0027);
    a->consume(40);
    a->finish();
    b->finish();
  }
  rig->process->end(false);
  EXPECT_EQ(rig->take_log(), "");
}

TEST_P(Traffic, WorksWithLargeHostPages) {
  kernel::Params params;
  params.host_page_bytes = 65536;
  rig.emplace(*GetParam(), params);
  connect();
  write(60'000);
  EXPECT_TRUE(arrived(60'000));
  EXPECT_EQ(a->cq.driver.at(32, 4), 65536);
}

TEST_P(Traffic, ReachesHbmAcrossPagesThatLieApart) {
  connect();
  const u64 page = gaudi3() ? 32 << 20 : 768 << 20;
  for (int i = 0; i < 2; ++i) b->memory(0, {{0, 8, 1}});
  b->memory(1, {{0, 8, 1}});
  const u64 handle = b->memory(0, {{0, 8, 2 * page}}).handle;
  const u64 edge = b->memory(2, {{8, 8, handle}}).handle + page - 1000;
  write(5000, {{16, 8, edge}});
  std::ranges::fill(a->buffer.subspan(8192), 0);
  b->post(a->buffer_address + 8192, 5000, {{8, 8, edge}});
  b->ring();
  simulate(100us);
  EXPECT_TRUE(std::ranges::equal(a->buffer.first(5000), a->buffer.subspan(8192, 5000)));
  EXPECT_EQ(rig->take_log(), "");
}

TEST_P(Traffic, ADestroyedQpAnswersUntilItHasDrained) {
  connect();
  b->destroy_qp(b->qp);
  b->destroy_cq(b->cq.handle);
  write(100);
  EXPECT_TRUE(arrived(100));
  EXPECT_EQ(a->produced(), 1);
  simulate(5s);
  write(200);
  EXPECT_EQ(b->buffer[150], 0);
  EXPECT_EQ(a->produced(), 1);
}

TEST_P(Traffic, ADestroyedQpSendsNoMore) {
  connect();
  rig->cluster.set_link({0, 0}, false);
  write(100);
  a->destroy_qp(a->qp);
  rig->cluster.set_link({0, 0}, true);
  simulate(1s);
  EXPECT_EQ(b->buffer[0], 0);
}

TEST_P(Traffic, ABadWqeIsReportedWithItsSyndrome) {
  connect();
  write(100, {{0, 1, 16}});
  expect_error(*a, kQpFatal, 0xA1, 0x2BB);
}

TEST_P(Traffic, ABadDoorbellIsARequestError) {
  connect();
  rig->process->store(a->fifo_registers, a->qpn << 32 | 100, 8);
  simulate(100us);
  expect_error(*a, kQpRequestError, 0x43, 0x003);
}

TEST_P(Traffic, AWrongKeyIsFatalAtTheResponder) {
  connect({.connection = {{4, 4, 7}}});
  write(100);
  expect_error(*b, kQpFatal, 0x10, 0x217);
  EXPECT_EQ(b->buffer[0], 0);
}

TEST_P(Traffic, UnreadEventsGoWithTheirObjectUncounted) {
  connect();
  write(100, {{0, 1, 16}});
  EXPECT_TRUE(rig->process->file(a->async_fd)->readable());
  EXPECT_EQ(a->destroy_qp(a->qp).core.at(0, 4), 0);
  EXPECT_FALSE(rig->process->file(a->async_fd)->readable());
}

TEST_P(Traffic, ADeadLinkEndsInTheRetryError) {
  connect({.rts_core = {{105, 1, 5}}});
  b->finish();
  write(100);
  // 254 retries, each after 2^(5 + 2) us.
  simulate(253 * 128us);
  EXPECT_THAT(events(*a), IsEmpty());
  simulate(8 * 128us);
  expect_error(*a, kQpFatal, 0x40, 0x342);
}

TEST_P(Traffic, AnAdaptiveTimeoutGrowsInSilenceBeforeItGivesUp) {
  connect({.port_setup = {{190, 1, 1}}, .rts_core = {{105, 1, 8}}});
  rig->cluster.set_link({0, 0}, false);
  write(100);
  simulate(10ms);  // past the first 42 timeouts of 128 us
  rig->cluster.set_link({0, 0}, true);
  simulate(1ms);
  EXPECT_TRUE(arrived(100));
  EXPECT_EQ(a->produced(), 1);

  simulate(1s);  // it falls back to the shortest
  b->finish();
  events(*a);
  write(100);
  const Time all_steps = (128 + 256 + 512 + 1024 + 2048 + 4096 + 8192) * 1us;
  simulate(42 * all_steps - 1ms);
  EXPECT_THAT(events(*a), IsEmpty());
  simulate(all_steps + 2ms);
  expect_error(*a, kQpFatal, 0x40, 0x342);
}

TEST_P(Traffic, AFullCqIsReportedAndLosesNothing) {
  connect({}, EndpointOptions{.cq_entries = 4});
  for (int i = 0; i < 6; ++i) write(8);
  EXPECT_THAT(events(*b), ElementsAre(kCqError));
  b->consume(4);
  simulate(100us);
  EXPECT_EQ(b->produced(), 6);
  EXPECT_EQ(b->query_qp(b->qp).core.at(108, 1), kRts);

  // The next CQ with this number starts clean, as it would not on a board.
  b->destroy_qp(b->qp);
  EXPECT_EQ(b->destroy_cq(b->cq.handle).core.at(4, 4), 1);
  simulate(6s);
  EXPECT_EQ(b->map(b->create_cq(1, 4).driver.at(0, 8), 4096)[3], 0);
  EXPECT_THAT(rig->take_log(), HasSubstr("D9:"));
}

TEST_P(Traffic, AFifoOverrunNamesItsPortAndFifo) {
  connect({.port = 3});
  std::uint8_t* const page = a->map(a->create_fifo(3, {{12, 4, 5}}).driver.at(8, 8), 4096);
  for (int i = 0; i < 70; ++i) rig->process->store(page, a->qpn << 32, 8);
  simulate(100us);
  EXPECT_THAT(events(*a),
              AllOf(Not(IsEmpty()), Each(AsyncEvent{2U | (gaudi3() ? 5U : 4U) << 16, 8})));
}

TEST_P(Traffic, LinkChangesReachEventsQueriesAndSysfs) {
  connect({.port = 3});
  a->set_port(external());
  const auto phys_state = [&](unsigned port) {
    return rig->text("/sys/class/infiniband/hbl_0/ports/" + std::to_string(port) + "/phys_state");
  };
  for (const bool up : {false, true}) {
    for (const unsigned port : {2U, 3U, external() - 1}) rig->cluster.set_link({0, port}, up);
    simulate(100us);
    // None from port 4, which is not set up, nor from the external one.
    EXPECT_THAT(events(*a), ElementsAre(AsyncEvent{3, up ? 9U : 10U}));
    EXPECT_THAT(events(*b), ElementsAre(AsyncEvent{3, up ? 9U : 10U}));
    EXPECT_EQ(a->query_port(3).core.at(36, 1), up ? 5 : 3);
    EXPECT_EQ(a->query_port(3).core.at(26, 1), 4);
    EXPECT_EQ(a->info(19, 8, 2).core.at(0, 1), up ? 1 : 0);
    for (const unsigned port : {3U, 4U, external()})
      EXPECT_EQ(phys_state(port), up ? "5: LinkUp\n" : "3: Disabled\n");
    EXPECT_EQ(phys_state(2), "5: LinkUp\n");
  }
  EXPECT_THAT(rig->take_log(), HasSubstr("D2:"));
}

TEST_P(Traffic, AnMmuFaultIsReadThroughInfo) {
  connect();
  write(100);
  EXPECT_EQ(b->info(30, 8).core.at(0, 8), 0);
  const u64 kept = b->map_host(b->buffer.data(), 4096).handle;
  b->memory(3, {{0, 8, b->buffer_address}});
  write(200);
  EXPECT_EQ(b->buffer[150], 0);
  EXPECT_EQ(b->info(30, 8).core.at(0, 8), 1 << 5 | 1 << 8);
  EXPECT_EQ(b->info(30, 8).core.at(0, 8), 0);
  EXPECT_EQ(b->info(33, 24).core.at(8, 8), b->buffer_address);
  EXPECT_EQ(b->info(34, 8).error, ENOMEM);
  const Reply mappings = b->info(34, 32);
  EXPECT_EQ(mappings.driver.at(16, 4), 1);
  EXPECT_EQ(mappings.core.bytes, Blob(32, {{0, 8, kept}, {8, 8, 4096}}).bytes);
  EXPECT_EQ(a->info(33, 24).core.bytes, Blob(24).bytes);
}

TEST_P(Traffic, OnlyGaudi2HasAScratchBlock) {
  connect();
  write(100, {{16, 8, gaudi3() ? 0xFF70'0000'FFE0'6000 : 0xFFF0'0001'0000'6000}});
  EXPECT_THAT(rig->take_log(), HasSubstr(gaudi3() ? "MMU fault" : "wrote 0xfff0000100006000"));
  EXPECT_EQ(b->info(30, 8).core.at(0, 8) != 0, gaudi3());
}

TEST_P(Traffic, RoundTripsAreReportedInTheCongestionQueue) {
  connect({.port = external(), .connection = {{8, 4, 24}, {23, 1, 1}}});
  const Reply queue = a->create_cq(external(), 16, {{4, 1, 1}});
  const auto* entry = reinterpret_cast<std::uint32_t*>(a->map(queue.driver.at(0, 8), 4096));
  const auto* index = reinterpret_cast<std::uint32_t*>(a->map(queue.driver.at(8, 8), 4096));
  write(100);
  EXPECT_EQ(*index, 1);
  EXPECT_EQ(entry[0] >> 31, 1);
  EXPECT_EQ(entry[1], a->qpn);
  EXPECT_GT(entry[2], 0);
  EXPECT_THAT(events(*a), ElementsAre(AsyncEvent{external() - 1, 13}));

  // A message that closes the window stops the QP.
  const Reply fifo = a->create_fifo(external(), {{16, 1, 1}});
  std::uint8_t* const registers = a->map(fifo.driver.at(8, 8), 4096) + fifo.driver.at(20, 4);
  rig->process->store(registers, 0, 8);
  rig->process->store(registers + 8, (0x0400'0000 | a->qpn) << 32, 8);
  simulate(10us);
  write(100);
  EXPECT_EQ(a->produced(), 1);
}

TEST_P(Traffic, SyncObjectsAreReadThroughMapBlock) {
  connect();
  unsigned wakes = 0;
  rig->kernel.on_registers_changed = [&] { ++wakes; };
  const Reply block = b->memory(4, {{0, 8, second_sync_manager()}});
  std::uint8_t* objects = nullptr;
  ASSERT_EQ(rig->process->mmap(b->accel_fd, block.handle, block.core.at(8, 4), objects), 0);
  rig->process->store(objects + 4 * 9, 40, 4);
  // Adds 1 to object 9 of the second manager.
  const Fields signal =
      gaudi3() ? Fields{{28, 4, 0x6000'4009}} : Fields{{24, 4, 0x8000'0001}, {28, 4, 0x4430'0024}};
  for (int i = 0; i < 2; ++i) write(8, signal);
  EXPECT_EQ(rig->process->load(objects + 4 * 9, 4), 42);
  EXPECT_GE(wakes, 2);
}

TEST_P(Traffic, BackPressureReachesItsAddress) {
  const Blob offsets(64, {{gaudi3() ? 0U : 4U, 4, gaudi3() ? 0x1E78'0004U : 0x430'0004U}});
  const unsigned threshold = 32 - (gaudi3() ? 4 : 24);
  connect({.entries = 32, .port_setup = {{160, 8, offsets.address()}}});
  const Reply block = a->memory(4, {{0, 8, second_sync_manager()}});
  std::uint8_t* objects = nullptr;
  rig->process->mmap(a->accel_fd, block.handle, block.core.at(8, 4), objects);
  rig->cluster.set_link({0, 0}, false);
  for (unsigned i = 1; i < threshold; ++i) write(8);
  EXPECT_EQ(rig->process->load(objects + 4, 4), 0);
  write(8);
  EXPECT_EQ(rig->process->load(objects + 4, 4), 8);
  rig->cluster.set_link({0, 0}, true);
  simulate(100ms);
  EXPECT_EQ(rig->process->load(objects + 4, 4), 0);
}

TEST_P(Traffic, AReadEndpointRunsFromWorkQueuesInDeviceMemory) {
  connect({.init = {{21, 1, 4}}, .connection = {{16, 4, 64}}},
          EndpointOptions{.entries = 64, .port_setup = {{8, 1, 2}}, .init = {{21, 1, 0x10}}});
  EXPECT_EQ(b->rts.driver.at(0, 8), 0);
  std::ranges::fill(b->buffer, 0x5A);
  write(3000, {{0, 1, 6}, {8, 8, b->buffer_address}, {16, 8, a->buffer_address}},
        {{0, 1, 6}, {8, 4, 32}});
  EXPECT_TRUE(arrived(3000));
  EXPECT_EQ(a->produced(), 2);
  EXPECT_EQ(rig->take_log(), "");
}

TEST_P(Traffic, PacketsCarryTheChosenEncapsulation) {
  struct : Probe {
    void sent(PortId /*where*/, const Packet& packet, Time /*at*/) override {
      ports.push_back(packet.encap ? packet.encap->udp_port : 0);
      if (packet.encap) first_byte = packet.encap->header[0];
    }
    std::vector<u64> ports;
    u64 first_byte = 0;
  } seen;
  rig.emplace(*GetParam());
  rig->probes.add(seen);
  const auto expect_tunnel = [&](const EndpointOptions& options, u64 port, u64 first_byte) {
    connect(options);
    write(100);
    EXPECT_TRUE(arrived(100));
    EXPECT_THAT(std::exchange(seen.ports, {}), ElementsAre(port, port));  // the write and its ACK
    EXPECT_EQ(std::exchange(seen.first_byte, 0), first_byte);
    a->finish();
    b->finish();
  };
  expect_tunnel({.port = 2}, 0, 0);
  expect_tunnel({.port = 2, .encap = true}, 4789, 1);
  expect_tunnel({.port = external()}, gaudi3() ? 0 : 8224, gaudi3() ? 0 : 0xA5);
  expect_tunnel({.port = external(), .encap = true}, 4789, 1);
}

using Gaudi3Traffic = Pair;

TEST_P(Gaudi3Traffic, AnOddPortUsesTheUpperHalfOfItsMacro) {
  connect({.port = 2});
  for (int i = 0; i < 20; ++i) write(20'000);
  EXPECT_TRUE(arrived(20'000));
  EXPECT_EQ(a->produced(), 20);
  EXPECT_EQ(b->cqe(19).at(0, 3), 8193);
  EXPECT_EQ(b->cqe(19).at(8, 4), 0xCAFE'0013);
  EXPECT_EQ(rig->take_log(), "");
}

TEST_P(Gaudi3Traffic, TheSeventeenthWaitingDoorbellOverrunsTheFifo) {
  connect();
  for (const unsigned doorbells : {16, 18}) {
    // The first of a burst leaves the FIFO at once.
    for (unsigned i = 0; i < doorbells; ++i) a->ring();
    simulate(100us);
    EXPECT_EQ(events(*a).empty(), doorbells == 16);
  }
  EXPECT_THAT(rig->take_log(), HasSubstr("FIFO 1 overran its 128 bytes"));
}

TEST_P(Gaudi3Traffic, APlainPortWritesButDoesNoMore) {
  connect({.port_setup = {{189, 1, 0}}});
  write(100);
  EXPECT_TRUE(arrived(100));
  write(0, {{0, 1, 7}}, {{0, 1, 7}});
  expect_error(*a, kQpFatal, 0, 0x280 + 22);
}

TEST_P(Gaudi3Traffic, ALoopbackQpNeedsNoLink) {
  connect({.connection = {{22, 1, 1}}});
  rig->cluster.set_link({0, 0}, false);
  write(3000, {{16, 8, a->buffer_address + 8192}});
  EXPECT_TRUE(std::ranges::equal(a->buffer.first(3000), a->buffer.subspan(8192, 3000)));
  EXPECT_EQ(a->produced(), 2);
  EXPECT_EQ(b->produced(), 0);
}

TEST_P(Gaudi3Traffic, AnInternalPortHasAWindowAndFramesTakeTheQpsPriority) {
  struct : Probe {
    void sent(PortId where, const Packet& packet, Time /*at*/) override {
      dscps.push_back(where.card * 100 + packet.dscp);
    }
    std::vector<unsigned> dscps;
  } seen;
  rig.emplace(*GetParam());
  rig->probes.add(seen);
  connect({.connection = {{8, 4, 1}}});
  write(3 * 8192);
  EXPECT_THAT(seen.dscps, ElementsAre(8, 100, 8, 100, 8, 100));
  a->finish();
  b->finish();
}

TEST_P(Checker, SeesAWqeChangedAfterItsDoorbell) {
  connect();
  a->post(b->buffer_address, 100);
  rig->process->line = 12;
  a->ring();
  a->send_ring[16] += 8;
  simulate(100us);
  EXPECT_THAT(
      rig->take_log(),
      AllOf(HasSubstr("hbl_0 port 1 QP 1 (qp_num 0): send WQE 0 was changed after its doorbell"),
            HasSubstr("by tester at line 12")));
}

TEST_P(Checker, SeesAWqeOverwrittenBeforeItsCompletion) {
  connect();
  rig->cluster.set_link({0, 0}, false);
  write(100);
  a->receive_ring[12] = 1;
  rig->cluster.set_link({0, 0}, true);
  simulate(100ms);
  EXPECT_THAT(rig->take_log(), HasSubstr("receive WQE 0 was overwritten before its completion"));
}

TEST_P(Checker, SeesARingOverfilled) {
  connect();
  rig->cluster.set_link({0, 0}, false);
  for (int i = 0; i < (gaudi3() ? 16 : 15); ++i) write(8);
  EXPECT_EQ(rig->log.warnings(), 0);
  write(8);
  EXPECT_THAT(rig->take_log(),
              HasSubstr(gaudi3() ? "17 entries outstanding" : "16 entries outstanding"));
}

TEST_P(Checker, SeesSizesThatDisagree) {
  connect();
  write(9000, {}, {{8, 4, 90}});
  EXPECT_THAT(rig->take_log(), HasSubstr("9000 bytes on the wire, but its receive WQE says 90"));
}

TEST_P(Checker, SeesACqIndexPastTheProducer) {
  connect();
  write(8);
  a->consume(1);
  EXPECT_EQ(rig->log.warnings(), 0);
  a->consume(2);
  EXPECT_THAT(rig->take_log(), HasSubstr("hbl_0 port 1 " + first_cq() +
                                         ": consumer index 2 is past the producer's 1"));
}

TEST_P(Checker, SeesMemoryUnmappedOrFreedUnderWork) {
  connect();
  munmap(b->buffer.data(), b->buffer.size());
  b->buffer = {};
  write(8);
  EXPECT_THAT(rig->take_log(), HasSubstr("through accel1's mapping at"));
  a->post(b->buffer_address, 8);
  a->ring();
  rig->process->line = 30;
  a->memory(3, {{0, 8, a->buffer_address}});
  EXPECT_THAT(
      rig->take_log(),
      HasSubstr(
          "memory_unmap at line 30: the memory is unmapped under WQE 1 of hbl_0 port 1 QP 1"));
}

TEST_P(Checker, ListsLeaksButNotThoseOfAKilledProcess) {
  connect();
  rig->process->end(true);
  EXPECT_EQ(rig->take_log(), "");

  rig->process->line = 7;
  a.emplace(*rig->process, 0);
  a->destroy_fifo(a->fifo.handle);
  rig->process->line = 8;
  rig->process->end(false);
  EXPECT_THAT(
      rig->take_log(),
      AllOf(HasSubstr(
                "leaked mappings: 1 never unmapped; the register page of hbl_0 port 1 FIFO 1, made "
                "at line 7"),
            HasSubstr("leaked objects: 3 never destroyed on hbl_0; the PD, made at line 7; hbl_0 "
                      "port 1 " +
                      first_cq()),
            HasSubstr("leaked memory: 1 never unmapped or freed on accel0")));
}

TEST_P(Checker, SeesBadUnmaps) {
  connect({.cq_entries = 512});
  FakeProcess& process = *rig->process;
  process.munmap(static_cast<std::uint8_t*>(MAP_FAILED), 4096);
  EXPECT_THAT(rig->take_log(), HasSubstr("the address is MAP_FAILED"));
  process.line = 1;
  process.munmap(a->cq_index, 4096);
  a->destroy_cq(a->cq.handle);
  EXPECT_THAT(rig->take_log(), HasSubstr("stays, but the index page of hbl_0 port 1 " + first_cq() +
                                         " is already unmapped"));
  process.line = 2;
  process.munmap(a->cq_index, 4096);
  EXPECT_THAT(rig->take_log(), HasSubstr("at line 2: the index page of hbl_0 port 1 " + first_cq() +
                                         " was already unmapped at line 1"));
  process.munmap(a->cq_ring, 4096);
  EXPECT_THAT(rig->take_log(),
              HasSubstr("but the ring of hbl_0 port 1 " + first_cq() + " is 8192 bytes"));
}

const auto kChips = testing::Values(&kGaudi2, &kGaudi3);
const auto kChipName = [](const auto& test) { return std::string(test.param->name); };
INSTANTIATE_TEST_SUITE_P(Kernel, Traffic, kChips, kChipName);
INSTANTIATE_TEST_SUITE_P(Kernel, Gaudi3Traffic, testing::Values(&kGaudi3), kChipName);
INSTANTIATE_TEST_SUITE_P(Kernel, Checker, kChips, kChipName);

TEST(CallFaults, StrikeTheChosenCallsOnly) {
  Rig rig;
  for (const char* spec : {"ioctl,nth=3", "mmap,nth=2,errno=eagain", "verb.alloc_pd,errno=5",
                           "verb.create_cq, nth=2, errno=EPERM"}) {
    EXPECT_TRUE(kernel::CallFault::recognises(spec));
    rig.kernel.add_fault(kernel::CallFault::parse(spec));
  }
  Client card(*rig.process, 0);
  card.open_nodes();
  EXPECT_EQ(card.get_context().error, 0);
  EXPECT_EQ(card.set_port(1).error, ENOMEM);
  EXPECT_THAT(rig.take_log(), HasSubstr("set_port_ex: ENOMEM: injected by --fault ioctl,nth=3"));
  EXPECT_EQ(card.set_port(1).error, 0);
  for (const int error : {0, EPERM, 0}) EXPECT_EQ(card.create_cq(1, 16).error, error);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(card.alloc_pd().error, EIO);
  std::uint8_t* address = nullptr;
  for (const int error : {0, EAGAIN, 0}) {
    EXPECT_EQ(rig.process->mmap(card.command_fd, 0x1000, 4096, address), error);
  }
  EXPECT_EQ(rig.kernel.calls().ioctls, 9);
  EXPECT_EQ(rig.kernel.calls().mmaps, 3);
}

TEST(CallFaults, BadSpecsSayWhatWouldDo) {
  EXPECT_FALSE(kernel::CallFault::recognises("mmu.fault=0.1"));
  for (const auto& bad : std::map<std::string, std::string>{{"ioctl", "ioctl,nth=5"},
                                                            {"mmap=0.5", "no rate"},
                                                            {"mmap,nth=0", "from 1"},
                                                            {"mmap,nth=1,nth=2", "twice"},
                                                            {"mmap,nth", "nth=VALUE"},
                                                            {"verb.create_qq", "create_qp"},
                                                            {"verb.info,errno=0", "no errno"},
                                                            {"verb.info,at=1ms", "nth"}}) {
    EXPECT_THAT([&] { kernel::CallFault::parse(bad.first); },
                testing::ThrowsMessage<std::invalid_argument>(HasSubstr(bad.second)));
  }
}

}  // namespace
}  // namespace hblsim::test
