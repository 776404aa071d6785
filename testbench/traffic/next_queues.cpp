// Each end is a QP with a receive queue of the same number, and each buffer is a region.
#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "formats/next/registers.h"
#include "testbench/traffic/encoder.h"
#include "testbench/traffic/queues.h"

namespace hblsim::stress {
namespace {

namespace hw = formats::next;
namespace regs = hw::regs;
using formats::regs::kCqs;
using hw::doorbell::Kind;

constexpr unsigned kUser = 1;

// A traffic file numbers CQs by port, and the card has one range for all.
constexpr unsigned cq_number(unsigned port, unsigned cq) { return port * kCqs + cq; }

class NextQueues : public Queues {
 public:
  NextQueues(const Traffic& traffic, Drivers& drivers, OnCqe on_cqe)
      : traffic_(traffic), drivers_(drivers), on_cqe_(std::move(on_cqe)) {
    for (unsigned card = 0; card < drivers.size(); ++card) start(card);
    for (const Buffer& buffer : traffic.buffers) set_region(buffer, true);
    for (const Window& window : traffic.windows) {
      const auto kind = window.type == 1 ? regs::key_kind::kWindow1 : regs::key_kind::kWindow2;
      host(window.card).write(regs::kKeySetup, {window.first_key, kind, window.asid});
    }
    for (const PortPlan& port : traffic.ports) open(port);
    for (std::size_t end = 0; end < traffic.ends.size(); ++end) connect(end);
  }

  void prepare(const Phase& phase) override {
    for (const Registration& terms : phase.registrations) {
      const Buffer& buffer = traffic_.buffers[terms.buffer];
      host(buffer.card)
          .write(regs::kKeySetup,
                 {buffer.key, regs::key_kind::kRegion, buffer.asid, terms.rights,
                  terms.zero_based ? 0 : buffer.address, terms.bytes, buffer.address});
    }
    for (const Resize& each : phase.resizes) resizes_.push(each.end, now() + each.at);
    for (const std::size_t buffer : phase.deregistered) set_region(traffic_.buffers[buffer], false);
    for (const CqPlan& cq : phase.cqs) set_up_cq(cq);
    if (const auto& doorbell = phase.doorbell) {
      const End& end = traffic_.ends[doorbell->end];
      store({end.card, end.port}, Kind::kSend, end.options.number,
            doorbell->pi.value_or(rings_[doorbell->end][0].pi));
    }
  }

  bool has_room(RingId id) const override {
    const Ring& ring = rings_[id.end][id.receive];
    return ((ring.pi - ring.ci) & hw::kIndexMask) < traffic_.ends[id.end].options.entries;
  }

  void write(RingId id, const Work& work, std::size_t member, std::uint64_t repeat) override {
    const End& end = traffic_.ends[id.end];
    Ring& ring = rings_[id.end][id.receive];
    const NextEntry entry = encode_next(work, member, repeat);
    host(end.card).poke(ring.address + ring.pi % ring.entries * entry.size(), entry);
    ring.pi = (ring.pi + 1) & hw::kIndexMask;
  }

  void ring_doorbell(RingId id) override {
    const End& end = traffic_.ends[id.end];
    store({end.card, end.port}, id.receive ? Kind::kReceive : Kind::kSend, end.options.number,
          rings_[id.end][id.receive].pi);
  }

  void free_through(RingId id, std::uint32_t index) override {
    rings_[id.end][id.receive].ci = (index + 1) & hw::kIndexMask;
  }

  const std::vector<bench::SeenEvent>& events(PortId where) override { return port(where).events; }

  std::uint32_t payload_bytes(std::size_t /*end*/,
                              std::span<const std::uint8_t> raw) const override {
    hw::SendWqe entry{};
    std::memcpy(&entry, raw.data(), sizeof entry);
    if (is_atomic(entry.opcode) || is_local(entry.opcode)) return 0;
    if ((entry.flags & hw::send_flag::kInline) != 0) return entry.inline_bytes;
    std::uint32_t bytes = 0;
    for (unsigned i = 0; i < std::min<unsigned>(entry.sge_count, hw::kMaxSges); ++i)
      bytes += entry.sges[i].bytes;
    return bytes;
  }

 private:
  struct Ring {
    std::uint64_t address;
    std::uint32_t entries;
    std::uint32_t pi = 0;
    std::uint32_t ci = 0;
  };
  struct Cq {
    bench::RingReader reader;
    std::optional<Time> lag;
  };
  struct Port {
    bench::EventReader event_reader;
    const bench::PortOptions* options;
    Time cpu_free_at{0};
    std::vector<bench::SeenEvent> events;
    std::map<unsigned, Cq> cqs;
  };
  using CqId = std::pair<PortId, unsigned>;

  bench::Host& host(unsigned card) { return drivers_[card]->host(); }
  Port& port(PortId where) { return ports_.at({where.card, where.port}); }

  void start(unsigned card) {
    const std::uint64_t keys = traffic_.windows.empty()
                                   ? traffic_.buffers.size() + 1
                                   : kFirstWindowEntry + traffic_.windows.size();
    host(card).write(regs::kKeyTable, {host(card).take_hbm(keys * regs::kKeyEntryBytes), keys});
    host(card).on_interrupt = [this, card](unsigned vector) {
      const auto found = ports_.find({card, vector});
      if (found != ports_.end()) found->second.event_reader.append_new(found->second.events);
    };
  }

  void set_region(const Buffer& buffer, bool valid) {
    host(buffer.card)
        .write(regs::kKeySetup, {buffer.key, valid ? 1U : 0U, buffer.asid, buffer.rights,
                                 buffer.address, buffer.bytes, buffer.address});
  }

  void open(const PortPlan& plan) {
    bench::Host& owner = host(plan.card);
    const std::uint64_t window = formats::regs::port_window(plan.number);
    owner.write(formats::regs::kPortSetup,
                {.open = 1,
                 .external = 1,
                 .mac = port_mac(plan.card, plan.number),
                 .ipv4 = port_ipv4(plan.card, plan.number),
                 .requester_contexts = owner.take_hbm(plan.options.qps * regs::kQpContextBytes),
                 .qp_count = plan.options.qps},
                window);
    Port opened{bench::EventReader(owner), &plan.options};
    owner.write(formats::regs::kEventQueue, opened.event_reader.ring(), window);
    ports_.emplace(std::pair{plan.card, plan.number}, std::move(opened));
  }

  Ring make_ring(const End& end, std::uint32_t entries) {
    const std::uint64_t bytes = entries * sizeof(NextEntry);
    const bool in_device = port({end.card, end.port}).options->wq_memory == Memory::kDevice;
    return {in_device ? host(end.card).take_hbm(bytes) : host(end.card).take_ram(bytes), entries};
  }

  // Software goes on using as many entries as before, but spread over the whole of each new ring.
  void resize(std::size_t index) {
    constexpr std::uint32_t kLargest = 1 << 15;
    const End& end = traffic_.ends[index];
    bench::Host& owner = host(end.card);
    if (Ring& ring = rings_[index][1]; ring.entries < kLargest) {
      const Ring larger = make_ring(end, 2 * ring.entries);
      std::vector<std::uint8_t> entries(ring.entries * sizeof(NextEntry));
      owner.peek(ring.address, entries);
      for (const std::size_t half : {0, 1})
        owner.poke(larger.address + half * entries.size(), entries);
      ring = {larger.address, larger.entries, ring.pi, ring.ci};
      owner.write(regs::kReceiveQueueResize, {end.options.number, ring.address, ring.entries});
    }

    const CqId id{{end.card, end.port}, end.options.cq};
    bench::RingReader& reader = port(id.first).cqs.at(id.second).reader;
    if (reader.ring().entries >= kLargest) return;
    const unsigned cq = cq_number(end.port, end.options.cq);
    owner.write(regs::kQpSelect, {cq});
    reader.grow_from(owner.read<std::uint32_t>(regs::kCqStatus.at()));
    owner.write(regs::kCqResize, {cq, reader.ring().address, reader.ring().entries});
  }

  void connect(std::size_t index) {
    const End& end = traffic_.ends[index];
    const End& peer = traffic_.ends[peer_of(index)];
    const bench::QpOptions& options = end.options;
    const bench::PortOptions& port_options = *port({end.card, end.port}).options;
    bench::Host& owner = host(end.card);
    const auto& [send, receive] = rings_.emplace_back(
        std::array{make_ring(end, options.entries), make_ring(end, options.entries)});
    owner.write(regs::kReceiveQueueSetup,
                {options.number, kUser, options.asid, receive.address, options.entries});

    const auto traffic_class =
        static_cast<std::uint8_t>(options.dscp << 2 | (end.cc.empty() ? 0 : regs::kEcnBits));
    regs::QpSetup setup{
        .qpn = options.number,
        .port = end.port,
        .type = static_cast<std::uint64_t>(end.type),
        .user = kUser,
        .asid = options.asid,
        .send_address = send.address,
        .send_entries = options.entries,
        .send_cq = cq_number(end.port, options.cq),
        .receive_cq = cq_number(end.port, options.cq),
        .receive_queue = options.number,
        .access = end.rights,
        .destination_qpn = peer.options.number,
        .destination_mac = port_mac(peer.card, peer.port),
        .destination_ipv4 =
            regs::with_traffic_class(port_ipv4(peer.card, peer.port), traffic_class, end.hop_limit),
        .mtu_bytes = options.mtu_bytes,
        .send_psn = options.first_psn,
        .receive_psn = peer.options.first_psn,
        .timeout = options.timeout,
        .retry_count = port_options.retry_limit,
        .rnr_retry = end.rnr_retries,
        .min_rnr_timer = end.rnr_timer,
        .max_reads_and_atomics = regs::with_read_limits(end.max_reads, end.max_answers)};
    for (const auto state : {regs::QpState::kInit, regs::QpState::kRtr, regs::QpState::kRts}) {
      setup.state = static_cast<std::uint64_t>(state);
      owner.write(regs::kQpSetup, setup);
    }
    if (end.joins == 0) return;
    const std::uint32_t group = group_ipv4(end.joins);
    regs::MulticastSetup membership{end.port, options.number, 1,
                                    formats::roce::multicast_mac(group)};
    membership.gid[10] = membership.gid[11] = 0xFF;
    for (unsigned i = 0; i < 4; ++i)
      membership.gid[15 - i] = static_cast<std::uint8_t>(group >> 8 * i);
    owner.write(regs::kMulticastSetup, membership);
  }

  void set_up_cq(const CqPlan& plan) {
    const CqId id{{plan.card, plan.port}, plan.number};
    bench::Host& owner = host(plan.card);
    const bench::RingReader reader(owner, plan.options.entries, sizeof(hw::Cqe));
    port(id.first).cqs.insert_or_assign(plan.number, Cq{reader, plan.options.lag});
    const formats::regs::Ring& ring = reader.ring();
    owner.watch(ring.pi_address, [this, id] { read_cqes(id); });
    owner.write(regs::kCqSetup, {cq_number(plan.port, plan.number), kUser, ring.address,
                                 ring.entries, ring.pi_address});
  }

  void read_cqes(CqId id) {
    Cq& cq = port(id.first).cqs.at(id.second);
    cq.reader.read_new([&](std::uint64_t address) {
      hw::Cqe cqe{};
      host(id.first.card).peek(address, {reinterpret_cast<std::uint8_t*>(&cqe), sizeof cqe});
      host(id.first.card).poke(address, formats::Bytes<sizeof cqe>{});
      const bool requester = cqe.source == hw::Source::kSendRing;
      // No QP has the number 0, and so a slot that the card has not written shows.
      const bool valid =
          cqe.qpn != 0 &&
          (requester || (cqe.source == hw::Source::kReceiveRing && cqe.receive_queue == cqe.qpn));
      on_cqe_({{requester, cqe.index, cqe.wr_id, cqe.bytes, static_cast<std::uint8_t>(cqe.status),
                static_cast<std::uint8_t>(cqe.opcode), cqe.flags, cqe.immediate},
               id.first,
               id.second,
               cqe.qpn,
               valid,
               cq.reader.overflowed()});
    });
    if (!cq.lag) return consume(id);
    if (cq.reader.full()) late_reports_.push(id, now() + *cq.lag);
  }

  void consume(CqId id) {
    store(id.first, Kind::kConsumed, cq_number(id.first.port, id.second),
          port(id.first).cqs.at(id.second).reader.consume());
  }

  // Receives do not wait for the CPU's other stores. So one that is posted at once is sure to be
  // there for a message that is posted at the same moment.
  void store(PortId where, Kind kind, std::uint32_t number, std::uint32_t index) {
    using formats::place;
    Time at = now();
    if (kind != Kind::kReceive) {
      Port& owner = port(where);
      at = std::max(at, owner.cpu_free_at);
      owner.cpu_free_at = at + owner.options->store_interval;
    }
    const std::uint64_t word = place(hw::doorbell::kIndex, index) |
                               place(hw::doorbell::kKind, static_cast<unsigned>(kind)) |
                               place(hw::doorbell::kNumber, number);
    host(where.card)
        .write_registers(regs::doorbell_page(kUser), formats::bytes_of(word), at - now());
  }

  const Traffic& traffic_;
  Drivers& drivers_;
  OnCqe on_cqe_;
  std::map<std::pair<unsigned, unsigned>, Port> ports_;  // by card and port
  std::vector<std::array<Ring, 2>> rings_;               // by end: its send and its receive ring
  TimedQueue<CqId> late_reports_{[this](CqId id) { consume(id); }};
  TimedQueue<std::size_t> resizes_{[this](std::size_t end) { resize(end); }};
};

}  // namespace

std::unique_ptr<Queues> next_queues(const Traffic& traffic, Drivers& drivers,
                                    Queues::OnCqe on_cqe) {
  return std::make_unique<NextQueues>(traffic, drivers, std::move(on_cqe));
}

}  // namespace hblsim::stress
