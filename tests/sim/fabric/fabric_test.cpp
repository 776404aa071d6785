// Topologies, the switch and link faults, between stand-ins for ports.
#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <set>

#include "sim/core/timed_queue.h"
#include "sim/fabric/fault_injector.h"
#include "sim/fabric/link.h"
#include "sim/fabric/switch.h"
#include "sim/fabric/topology.h"
#include "tests/support/command.h"
#include "tests/support/refusal.h"

namespace hblsim {
namespace {

using namespace std::chrono_literals;
using test::refusal;
using Psns = std::vector<std::uint32_t>;

// A full write is 8192 + 98 bytes on the wire, at 80 ps a byte.
constexpr Time kFrameTime{8290 * 80};

// Sends numbered frames back to back, obeys pauses, and keeps what it receives.
class Station : public FrameSink {
 public:
  void send(std::uint64_t mac, std::uint32_t count) {
    destination_ = mac;
    count_ = count;
    next_.schedule_by(now());
  }
  void pause_peer(bool on) const {
    PacketPtr packet = make_packet();
    packet->kind = PacketKind::kPause;
    packet->pause_on = on;
    cable->receive(std::move(packet), now());
  }
  void receive(PacketPtr packet, Time at) override { arrivals_.push(std::move(packet), at); }

  FrameSink* cable = nullptr;
  bool ecn_capable = true;
  Psns psns;
  std::vector<Time> times;
  unsigned marked = 0;
  unsigned corrupted = 0;
  unsigned pause_frames = 0;

 private:
  void send_next() {
    if (paused_ || sent_ == count_) return;
    if (now() >= free_at_) {
      PacketPtr packet = make_packet();
      packet->destination_mac = destination_;
      packet->payload_bytes = 8192;
      packet->psn = sent_++;
      packet->ecn_capable = ecn_capable;
      free_at_ = now() + kFrameTime;
      cable->receive(std::move(packet), free_at_);
    }
    next_.schedule_by(free_at_);
  }
  void arrive(const Packet& packet) {
    if (packet.kind == PacketKind::kPause) {
      ++pause_frames;
      paused_ = packet.pause_on;
      return send_next();
    }
    psns.push_back(packet.psn);
    times.push_back(now());
    marked += packet.ecn_marked ? 1 : 0;
    corrupted += packet.corrupted ? 1 : 0;
  }

  std::uint64_t destination_ = 0;
  std::uint32_t count_ = 0;
  std::uint32_t sent_ = 0;
  bool paused_ = false;
  Time free_at_{0};
  TimedEvent next_{[this] { send_next(); }};
  TimedQueue<PacketPtr> arrivals_{[this](PacketPtr packet) { arrive(*packet); }};
};

// Eight stations on a switch; station n has address n.
struct Star {
  explicit Star(const SwitchParams& params = {}) : hub(params, 100, log) {
    for (unsigned mac = 0; mac < stations.size(); ++mac) {
      Link& link = links.emplace_back(15ns);
      stations[mac].cable = &link.a;
      link.a.attach(stations[mac]);
      link.b.attach(hub.connect(mac, link.b));
    }
  }
  void incast(std::uint32_t frames) {
    for (unsigned i = 1; i < stations.size(); ++i) stations[i].send(0, frames);
    simulate();
  }

  Log log{[](std::string_view) {}};
  Switch hub;
  std::deque<Link> links;
  std::array<Station, 8> stations;
};

TEST(Switch, UnloadedLatencyIsTheSumOfItsParts) {
  Star star({.latency = 400ns});
  star.stations[1].send(2, 100);
  simulate();
  ASSERT_EQ(star.stations[2].times.size(), 100U);
  EXPECT_EQ(star.stations[2].times[0], 2 * (kFrameTime + 15ns) + 400ns);
  EXPECT_EQ(star.stations[2].times[99] - star.stations[2].times[0], 99 * kFrameTime);
  EXPECT_EQ(star.hub.counters().pauses_sent + star.hub.counters().ecn_marks, 0U);
}

TEST(Switch, PfcLosesNothingAndKeepsTheOutputBusy) {
  Star star;
  star.incast(200);
  const Station& sink = star.stations[0];
  ASSERT_EQ(sink.times.size(), 1400U);
  EXPECT_EQ(sink.times.back() - sink.times.front(), 1399 * kFrameTime);
  EXPECT_GT(star.hub.counters().pauses_sent, 0U);
  EXPECT_GT(sink.marked, 1300U);
  EXPECT_EQ(sink.marked, star.hub.counters().ecn_marks);
}

TEST(Switch, WithoutPfcItDropsWhatDoesNotFit) {
  Star star({.pfc = false, .ecn = false});
  star.incast(200);
  // 200 leave while the senders send, and seven buffers of 31 frames drain afterwards.
  EXPECT_NEAR(static_cast<double>(star.stations[0].psns.size()), 200 + 7 * 31, 2);
  EXPECT_EQ(star.stations[0].psns.size() + star.hub.counters().buffer_drops, 1400U);
  EXPECT_EQ(star.stations[0].marked + star.stations[1].pause_frames, 0U);
}

TEST(Switch, PassesAPauseUpstreamAndMarksOnlyCapableFrames) {
  Star star;
  star.stations[0].pause_peer(true);
  star.stations[1].ecn_capable = false;
  star.stations[1].send(0, 100);
  simulate();
  EXPECT_TRUE(star.stations[0].psns.empty());
  EXPECT_EQ(star.stations[1].pause_frames, 1U);
  star.stations[0].pause_peer(false);
  simulate();
  EXPECT_EQ(star.stations[0].psns.size(), 100U);
  EXPECT_EQ(star.stations[0].marked, 0U);
}

TEST(Switch, ForgetsAPauseWhenTheLinkBounces) {
  Star star;
  star.stations[0].pause_peer(true);
  star.stations[1].send(0, 100);
  simulate();
  star.hub.restart_flow_control(0);
  simulate();
  EXPECT_EQ(star.stations[0].psns.size(), 100U);
}

TEST(Switch, WarnsOfAnUnknownAddress) {
  Star star;
  star.stations[1].send(99, 3);
  simulate();
  EXPECT_EQ(star.hub.counters().unknown_address_drops, 3U);
  EXPECT_GT(star.log.warnings(), 0U);
}

// Port 3 of card 0 sends frames through a faulty cable. Frame n leaves at (n + 1) frame times.
struct Faulty {
  Faulty(const char* spec, std::uint32_t frames, std::uint64_t seed = 0)
      : injector(std::vector{Fault::parse(spec)}, seed, log,
                 [this](PortId, bool up) { changes.emplace_back(now(), up); }) {
    sender.cable = &injector.intercept({0, 3}, receiver);
    sender.send(0, frames);
  }

  Log log;
  Station sender;
  Station receiver;
  std::vector<std::pair<Time, bool>> changes;
  FaultInjector injector;
};

TEST(LinkFaults, StrikeWhereAndWhenTheyAreTold) {
  const std::vector<std::pair<const char*, Psns>> cases{
      {"link.drop,nth=2", {0, 2, 3, 4, 5}},
      {"Link.Drop, NTH=2, card=0, port=3", {0, 2, 3, 4, 5}},
      {"link.drop=1,port=4", {0, 1, 2, 3, 4, 5}},
      {"link.drop=1,card=1", {0, 1, 2, 3, 4, 5}},
      {"link.drop=1,frames=acks", {0, 1, 2, 3, 4, 5}},
      {"link.drop=100%,frames=requests", {}},
      {"link.drop=0", {0, 1, 2, 3, 4, 5}},
      {"link.drop,at=1.5us", {0, 1, 3, 4, 5}},
      {"link.drop,at=1.5us,for=1us", {0, 1, 4, 5}},
      {"link.drop=1,at=1.5us", {0, 1}},
      {"link.drop,after=1us", {0, 1, 2, 4, 5}},
      {"link.duplicate,nth=1", {0, 0, 1, 2, 3, 4, 5}},
      {"link.reorder,nth=1,for=500ns", {1, 0, 2, 3, 4, 5}}};
  std::deque<Faulty> runs;
  for (const auto& c : cases) {
    runs.emplace_back(c.first, 6).injector.doorbell({}, 0, {}, 1500ns);
  }
  Faulty corrupt("link.corrupt,nth=3", 6);
  simulate();
  for (std::size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(runs[i].receiver.psns, cases[i].second) << cases[i].first;
  }
  EXPECT_EQ(corrupt.receiver.corrupted, 1U);
  EXPECT_EQ(corrupt.injector.counts().at(0).strikes, 1U);
}

TEST(LinkFaults, ARateFollowsTheSeed) {
  Faulty first("link.drop=5%", 20'000, 1);
  Faulty again("link.drop=0.05", 20'000, 1);
  Faulty other("link.drop=0.05", 20'000, 1 + (1ULL << 32));
  simulate();
  // Five standard deviations of the binomial distribution.
  EXPECT_NEAR(static_cast<double>(first.receiver.psns.size()), 19'000, 155);
  EXPECT_EQ(first.receiver.psns, again.receiver.psns);
  EXPECT_NE(first.receiver.psns, other.receiver.psns);
}

TEST(LinkFaults, ALinkGoesDownByTheClockOrByItsTraffic) {
  Faulty idle("link.down,at=1ms,for=2ms", 0);
  Faulty busy("link.down,nth=2", 3);
  simulate();
  using Changes = std::vector<std::pair<Time, bool>>;
  EXPECT_EQ(idle.changes, (Changes{{1ms, false}, {3ms, true}}));
  EXPECT_EQ(busy.changes, (Changes{{2 * kFrameTime, false}}));
}

TEST(FaultSpec, RefusalsSayWhatToWrite) {
  const std::vector<std::array<const char*, 2>> cases{
      {"link.dorp=0.1", "did you mean 'link.drop'?"},
      {"stall.wqefetch=0.1", "did you mean 'wqe_fetch'?"},
      {"link.drop", "say when"},
      {"link.drop,port=1", "say when"},
      {"link.drop=5", "0.05 or 5%"},
      {"link.drop=0,5", "unknown qualifier '5'"},
      {"link.drop=0.1,nth=2", "not both"},
      {"link.drop,nth=0", "counts from 1"},
      {"link.drop,at=5", "needs a unit"},
      {"link.drop,at=1us,after=1us", "contradicts"},
      {"link.drop=1,port=24", "0 to 23"},
      {"mmu.fault=1,frames=acks", "only to link faults"}};
  for (const auto& c : cases) EXPECT_CONTAINS(refusal([&] { Fault::parse(c[0]); }), c[1]);
}

TEST(Topology, AServerJoinsEachPairOfCardsThreeTimes) {
  // The scale-out masks are those of the kernel driver.
  const std::map<const ChipFacts*, std::vector<std::uint32_t>> masks{
      {&kGaudi2, std::vector<std::uint32_t>(8, 0xC00100)},
      {&kGaudi3, {0x320000, 0x320, 0x320, 0x320000, 0x8C000, 0x8C, 0x8C, 0x8C000}}};
  for (const ChipFacts* chip : {&kGaudi2, &kGaudi3}) {
    const Topology topology = Topology::servers(*chip, 2);
    ASSERT_EQ(topology.sites.size(), 16U);
    std::map<std::pair<unsigned, unsigned>, int> links;
    std::set<std::pair<unsigned, unsigned>> ends;
    for (const Topology::Cable& cable : topology.cables) {
      EXPECT_EQ(cable.a.card / 8, cable.b.card / 8);
      ++links[std::minmax(cable.a.card, cable.b.card)];
      ends.insert({{cable.a.card, cable.a.port}, {cable.b.card, cable.b.port}});
    }
    EXPECT_EQ(ends.size(), 16U * 21);
    EXPECT_EQ(links.size(), 2U * 28);
    for (const auto& pair : links) EXPECT_EQ(pair.second, 3);
    for (const Site& site : topology.sites) {
      EXPECT_EQ(site.external_ports, masks.at(chip)[site.card % 8]);
    }
  }
  EXPECT_CONTAINS(refusal([] { Topology::servers(kGaudi2, 129); }), "1 to 128 servers");
}

TEST(Topology, AFileGivesCardsCablesAndExternalPorts) {
  const test::Scratch scratch;
  const Topology topology = Topology::read(kGaudi2, scratch.write("t.toml", R"(
    card.2 = {module_id = 7, external_ports = []}
    Cables = ["0:0-1 = 1:4,6", "2:5=2:5"]
    cards = 3
    external_ports = [8, "22-23", 9]
    switch = false)"));
  ASSERT_EQ(topology.cables.size(), 3U);
  EXPECT_EQ(topology.cables[1].a, (PortId{0, 1}));
  EXPECT_EQ(topology.cables[1].b, (PortId{1, 6}));
  EXPECT_EQ(topology.cables[2].a, topology.cables[2].b);
  EXPECT_EQ(topology.sites.at(1).external_ports, 0xC00300U);
  EXPECT_EQ(topology.sites.at(2).external_ports, 0U);
  EXPECT_EQ(topology.sites.at(2).module_id, 7U);
  EXPECT_FALSE(topology.has_switch);

  const std::vector<std::array<const char*, 2>> cases{
      {"", "needs the number of its cards"},
      {"cards = 1025", "t.toml:1: a run takes 1 to 1024 cards"},
      {"cards = 2\ncable = []", "did you mean 'cables'?"},
      {"cards = 2\ncables = [\n'0:0=1:0',\n'0:1=1:0']", ":4: port 0 of card 1 has a cable already"},
      {"cards = 2\ncables = '0:0=2:0'", ":2: card 2 is outside the range 0 to 1"},
      {"cards = 2\ncables = '0:0-2=1:0'", "joins 3 ports to 1"},
      {"cards = 2\ncables = '0 to 1'", "CARD:PORTS = CARD:PORTS"},
      {"cards = 2\n[card.5]\nmodule_id = 1", ":3: card 5 is outside"}};
  for (const auto& c : cases) {
    EXPECT_CONTAINS(refusal([&] { Topology::read(kGaudi2, scratch.write("t.toml", c[0])); }), c[1]);
  }
}

}  // namespace
}  // namespace hblsim
