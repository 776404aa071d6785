// Real cards on the fabric, driven by the bench.
#include <gtest/gtest.h>

#include <algorithm>

#include "sim/core/timed_event.h"
#include "sim/probes/active_time.h"
#include "testbench/driver/bench.h"

namespace hblsim {
namespace {

using namespace std::chrono_literals;
using Counters = formats::regs::PortCounters;

constexpr std::uint32_t kBytes = 1 << 20;
constexpr unsigned kExternalPort = 8;

struct Traffic {
  Traffic(Topology topology, const FabricParams& fabric, const std::vector<Fault>& faults = {},
          const ChipFacts& chip = kGaudi2)
      : params(chip), bench(std::move(topology), params, fabric, log, probes, faults, 1) {}

  // Starts a write, of bytes that no other write has.
  void write(PortId from, PortId to, std::uint32_t bytes = kBytes) {
    bench::Driver& sender = bench.driver(from.card);
    bench::Driver& receiver = bench.driver(to.card);
    const bench::QpOptions options{.timeout = 7};  // 512 us
    bench::Qp& qp = sender.add_qp(from.port, options);
    bench::connect(qp, receiver.add_qp(to.port, options));
    std::vector<std::uint8_t> data(bytes);
    for (std::size_t i = 0; i < bytes; i += 61)
      data[i] = static_cast<std::uint8_t>(i / 61 + writes.size());
    const std::uint64_t source = sender.space().allocate(bench::Memory::kDevice, bytes);
    const std::uint64_t destination = receiver.space().allocate(bench::Memory::kDevice, bytes);
    sender.space().write(source, data);
    qp.post({.local = source, .remote = destination, .size = bytes});
    qp.flush();
    writes.push_back({&qp, &receiver.space(), destination, std::move(data)});
  }

  // Simulates, and counts the writes that completed once with all their bytes in place.
  std::size_t finish() {
    simulate();
    return std::ranges::count_if(writes, [](const Write& w) {
      return w.qp->requester_cqes.size() == 1 && w.space->read(w.address, w.data.size()) == w.data;
    });
  }

  void incast() {
    for (unsigned card = 1; card < 8; ++card) write({card, kExternalPort}, {0, kExternalPort});
  }
  std::uint64_t total(std::uint64_t Counters::*counter) { return bench.cluster().total(counter); }
  const SwitchCounters& hub() { return bench.cluster().switch_counters(); }

  struct Write {
    bench::Qp* qp;
    bench::AddressSpace* space;
    std::uint64_t address;
    std::vector<std::uint8_t> data;
  };

  CardParams params;
  Log log{[](std::string_view) {}};
  Probes probes;
  ActiveTime active{probes};
  bench::Bench bench;
  std::vector<Write> writes;
};

Time wire_time(unsigned writes) { return writes * transfer_time(kBytes / 8192 * 8290, 100); }

TEST(Incast, LosesNothingWithPfc) {
  Traffic traffic(Topology::servers(kGaudi2, 1), {});
  traffic.incast();
  EXPECT_EQ(traffic.finish(), 7U);
  EXPECT_EQ(traffic.hub().buffer_drops, 0U);
  EXPECT_EQ(traffic.total(&Counters::retransmitted_packets), 0U);
  EXPECT_GT(traffic.hub().pauses_sent, 0U);
  EXPECT_GT(traffic.hub().ecn_marks, 0U);
  EXPECT_EQ(traffic.total(&Counters::ecn_marks), traffic.hub().ecn_marks);
  EXPECT_GT(traffic.active.length(), wire_time(7));
  EXPECT_LT(traffic.active.length(), wire_time(7) + 15us);
}

TEST(Incast, RecoversWithoutPfc) {
  Traffic traffic(Topology::servers(kGaudi2, 1), {.ethernet_switch = {.pfc = false}});
  traffic.incast();
  EXPECT_EQ(traffic.finish(), 7U);
  EXPECT_GT(traffic.hub().buffer_drops, 0U);
  EXPECT_GE(traffic.total(&Counters::retransmitted_packets), traffic.hub().buffer_drops);
  EXPECT_EQ(traffic.hub().pauses_sent + traffic.total(&Counters::qp_errors), 0U);
}

TEST(Incast, RecoversWhenAPausedLinkBounces) {
  Traffic traffic(Topology::servers(kGaudi2, 1), {},
                  {Fault::parse("link.down,after=40us,for=20us,card=3,port=8"),
                   Fault::parse("link.down,after=100us,for=5us,card=0,port=8")});
  traffic.incast();
  EXPECT_EQ(traffic.finish(), 7U);
  EXPECT_EQ(traffic.total(&Counters::link_toggles), 4U);
}

TEST(Servers, EveryPortCarriesTrafficAtOnce) {
  const Topology topology = Topology::servers(kGaudi3, 2);
  Traffic traffic(topology, {}, {}, kGaudi3);
  for (const Topology::Cable& cable : topology.cables) {
    traffic.write(cable.a, cable.b, 20'000);
    traffic.write(cable.b, cable.a, 20'000);
  }
  for (const Site& site : topology.sites) {
    for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
      if (site.external(port)) traffic.write({site.card, port}, {site.card ^ 8, port}, 20'000);
    }
  }
  EXPECT_EQ(traffic.finish(), 16U * 24);
  EXPECT_EQ(traffic.total(&Counters::data_packets), 16U * 24 * 3);
  EXPECT_EQ(traffic.total(&Counters::retransmitted_packets), 0U);
}

TEST(Loopback, APortReachesItself) {
  Traffic traffic(Topology::loopback(kGaudi2), {});
  traffic.write({0, 0}, {0, 0});
  traffic.write({0, kExternalPort}, {0, kExternalPort});
  EXPECT_EQ(traffic.finish(), 2U);
}

TEST(Faults, EachLeavesItsMarkOnItsOwnPortAlone) {
  Traffic traffic(Topology::pair(kGaudi2), {},
                  {Fault::parse("link.drop,nth=9,card=0,port=1"),
                   Fault::parse("link.corrupt,nth=9,card=0,port=2"),
                   Fault::parse("link.duplicate,nth=9,card=0,port=3"),
                   Fault::parse("link.reorder,nth=9,card=0,port=4"),
                   Fault::parse("link.down,after=20us,for=10us,card=1,port=5"),
                   Fault::parse("stall.tx,nth=1,for=200us,card=0,port=6"),
                   Fault::parse("mmu.fault,nth=9,card=1,port=7"),
                   Fault::parse("link.corrupt,nth=9,card=0,port=8")});
  for (unsigned port = 0; port <= 8; ++port) traffic.write({0, port}, {1, port});
  EXPECT_EQ(traffic.finish(), 8U);  // a write that faults is dropped

  const Cluster& cluster = traffic.bench.cluster();
  for (const FaultCount& fault : cluster.fault_counts()) EXPECT_EQ(fault.strikes, 1U) << fault.spec;
  for (unsigned port = 0; port <= 8; ++port) {
    const bool loses = port == 1 || port == 2 || port == 4 || port == 5 || port == 8;
    const Counters& receiver = cluster.counters({1, port});
    EXPECT_EQ(cluster.counters({0, port}).retransmitted_packets != 0, loses) << port;
    EXPECT_EQ(cluster.counters({0, port}).link_toggles, port == 5 ? 2U : 0U) << port;
    EXPECT_EQ(receiver.rx_checksum_errors, port == 2 ? 1U : 0U) << port;
    EXPECT_EQ(receiver.mmu_faults, port == 7 ? 1U : 0U) << port;
  }
  EXPECT_EQ(cluster.counters({1, 3}).duplicate_psns, 1U);
  EXPECT_EQ(traffic.hub().checksum_drops, 1U);
  const auto done = [&](unsigned port) { return traffic.writes[port].qp->requester_cqes.at(0).at; };
  EXPECT_NEAR(to_ns(done(6) - done(0)), 200'000, 2000);
}

}  // namespace
}  // namespace hblsim
