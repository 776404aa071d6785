// Calls the library as a program for release 0.1 did, so each call must compile, link and work.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "sim/bench/bench.h"
#include "sim/card.h"
#include "sim/core/run_ahead.h"
#include "sim/nic/seams.h"

using namespace hblsim;
using namespace std::chrono_literals;

namespace {

void check(bool holds, int line = __builtin_LINE()) {
  if (holds) return;
  std::printf("the check in line %d fails\n", line);
  std::exit(1);
}

struct Counter : Probe, PathProbe {
  void cqe(PortId /*where*/, unsigned /*cq*/, Raw /*entry*/, Time /*at*/) override { ++cqes; }
  void sent(PortId /*where*/, const Packet& packet, Time /*at*/) override {
    if (packet.is_request()) bytes += clone(packet)->payload_bytes;
  }

  unsigned cqes = 0;
  unsigned bytes = 0;
};

struct Sink : FrameSink, Callee<nic::Runnable> {
  void receive(PacketPtr /*packet*/, Time at) override { frame_at = at; }
  void accept(nic::Runnable request, Time /*at*/) override { qpn = request.qpn; }

  Time frame_at = kNever;
  std::uint32_t qpn = 0;
};

void write_between_cards(bench::Bench& cards, const Counter& counter) {
  bench::Driver& left = cards.driver(0);
  bench::Driver& right = cards.driver(1);
  bench::Qp& qp = left.add_qp(0, {.entries = 8, .mtu_bytes = 1024});
  bench::connect(qp, right.add_qp(0, {.entries = 8, .mtu_bytes = 1024}));

  const std::vector<std::uint8_t> data(3000, 0x5A);
  const bench::WorkRequest request{.local = left.space().allocate(bench::Memory::kHost, 3000),
                                   .remote = right.space().allocate(bench::Memory::kDevice, 3000),
                                   .size = 3000};
  left.space().write(request.local, data);
  qp.post(bench::encode(Chip::kGaudi2, request, 0));
  qp.flush();
  check(simulate_until_idle(now() + 1s));

  check(right.space().read(request.remote, 3000) == data);
  check(qp.requester_cqes.size() == 1 && counter.cqes == 1 && counter.bytes == 3000);
  check(cards.cluster().card(0).waiting_qps().empty());
  check(RequesterContext::decode(qp.requester.encode()).mtu_bytes() == 1024);
  check(ResponderContext::decode(qp.responder.encode()).valid);
}

void keep_time() {
  const Time start = now();
  const std::uint64_t rings_before = Alarm::total_rings();
  std::vector<Time> rings;
  Alarm alarm([&] { rings.push_back(now() - start); });
  Alarm pause(pause_simulation);

  alarm.ring_by(start + 1us);
  simulate(2us);
  alarm.ring_by(start + 3us);
  run_ahead(start + 4us, StopAt::kEnd);
  alarm.ring_by(start + 5us);
  run_ahead(start + 9us, StopAt::kLastAlarm);
  alarm.ring_by(start + 6us);
  check(run_ahead_until_idle(kNever));
  alarm.ring_by(start + 8us);
  pause.ring_by(start + 7us);
  simulate();
  alarm.cancel();

  check(rings == std::vector<Time>{1us, 3us, 5us, 6us} && now() == start + 7us);
  check(Alarm::total_rings() == rings_before + 5 && !ModelRings::inside());
}

void use_a_buffer_as_an_array() {
  const PacketPtr packet = make_packet();
  std::array<std::uint8_t, kMaxPayloadBytes> bytes{1, 2, 3};
  packet->buffer = bytes;
  const std::span<std::uint8_t, kMaxPayloadBytes> whole = packet->buffer;
  whole.back() = 4;
  check(packet->buffer.front() == 1 && packet->buffer.at(2) == 3 && packet->buffer.back() == 4);
  std::memset(&packet->buffer, 5, 100);
  bytes = packet->buffer;
  check(bytes[99] == 5 && packet->buffer == bytes);
}

void join_parts(Log& log) {
  Sink sink;
  Seam<nic::Runnable> seam;
  seam.bind(sink);
  seam.send({7, 0}, now());
  check(sink.qpn == 7);

  Switch ethernet(SwitchParams{}, 100, log);
  Link link(5ns);
  link.a.attach(ethernet.connect(port_mac(0, 8), link.a));
  link.b.attach(sink);
  link.a.receive(make_packet(), now());
  check(sink.frame_at == now() + 5ns && ethernet.counters().forwarded_frames == 0);
}

}  // namespace

int sc_main(int /*argc*/, char** /*argv*/) {
  CardParams params(kGaudi2);
  ParamTable table;
  params.declare(table);
  table.set("pcie.latency", "400ns");
  params.validate();
  check(params.pcie.latency == 400ns);

  unsigned lines = 0;
  Log log([&](std::string_view /*line*/) { ++lines; });
  log.enable("cqe");
  log.note("start", "two cards");
  Counter counter;
  Probes probes;
  probes.add(counter);
  probes.follow_paths(counter);

  const std::array faults{Fault::parse("stall.all=100%")};
  bench::Bench cards(Topology::pair(kGaudi2), params, FabricParams{}, log, probes, faults);
  write_between_cards(cards, counter);
  keep_time();
  use_a_buffer_as_an_array();
  join_parts(log);
  log.flush();
  check(lines > 0 && log.warnings() == 0);
  std::puts("all checks hold");
  return 0;
}
