// The adapter for our own port's register map. It sees hblsim only through port_adapter.h.
#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <span>

#include "rtl_model/blocks/blocks.h"
#include "rtl_model/port/context_fields.h"
#include "rtl_model/port/register_map.h"
#include "rtl_model/port/whole_port.h"
#include "sim/probes/frame_layout.h"

namespace hblsim::rtl {
namespace {

using map::Command;
using map::Page;
using map::Status;
using std::uint32_t;
using std::uint64_t;

constexpr uint64_t kWordBytes = 8;
constexpr uint64_t kPageWords = 32;

class OurAdapter {
 public:
  explicit OurAdapter(const hblsim_port_host* host) : host_(*host) {}

  void set_up_port(const hblsim_port_setup* port) {
    run(Command::kPort, 0,
        {port->mac, port->ipv4, port->ecn_capable, port->check_indices,
         std::min<uint64_t>(port->timeout_retry_limit, 255),
         std::min<uint64_t>(port->nak_retry_limit, 255), port->requester_table,
         port->responder_table, port->qp_count,
         set_mask(static_cast<uint32_t>(port->context_cache_entries), kContextSets),
         std::min<uint64_t>(port->prefetch_entries, kPortPrefetchEntries)});
  }

  void set_up_work_queues(const hblsim_port_work_queues* queues) {
    refuse_if((queues->send_base | queues->send_stride) % formats::swqe::kWideBytes != 0 ||
                  (queues->receive_base | queues->receive_stride) % formats::rwqe::kBytes != 0,
              "rings that are not aligned to their entries");
    run(Command::kWorkQueues, 0,
        {queues->send_base, queues->send_stride, queues->receive_base, queues->receive_stride});
  }

  void set_up_event_queue(const hblsim_port_ring* ring) { run(Command::kEventQueue, 0, *ring); }
  void set_up_cq(uint32_t cq, const hblsim_port_ring* ring) { run(Command::kCq, cq, *ring); }
  void set_up_fifo(uint32_t fifo, const hblsim_port_fifo* setup) {
    run(Command::kFifo, fifo, {setup->enabled, setup->ci_asid, setup->ci_address});
  }

  // The design takes the header as one number, with its first byte highest.
  void set_up_tunnel(uint32_t number, const hblsim_port_tunnel* tunnel) {
    refuse_if(tunnel->header_bytes % 4 != 0, "a tunnel header that is not whole words");
    refuse_if(tunnel->udp_port == frame::kRocePort, "a tunnel on RoCE's own UDP port");
    std::array<uint64_t, 4> words{};
    for (unsigned i = 0; i < tunnel->header_bytes; ++i) {
      words.at(3 - i / 8) |= uint64_t{tunnel->header[i]} << (56 - i % 8 * 8);
    }
    run(Command::kTunnel, number,
        {tunnel->udp_port, tunnel->ip_protocol, tunnel->header_bytes, words[0], words[1], words[2],
         words[3]});
  }

  void write_requester(uint32_t qpn, const hblsim_port_requester* qp,
                       const hblsim_port_requester* changed) {
    const auto refuse_qp_if = [&](bool wrong, const char* what) {
      refuse_if(qp->valid != 0 && wrong, fmt::format("{} (qp {})", what, qpn));
    };
    refuse_qp_if(changed->wq_type != 0 && qp->wq_type != formats::wq_type::kWrite,
                 "a WQ that serves a rendezvous");
    refuse_qp_if(qp->window_mode == formats::cc_mode::kMeasured, "congestion control");
    refuse_qp_if(qp->back_pressure != 0, "back-pressure on a WQ");
    write_context(Command::kRequester, qpn, kRequesterFields, *qp, *changed);
  }
  void write_responder(uint32_t qpn, const hblsim_port_responder* qp,
                       const hblsim_port_responder* changed) {
    write_context(Command::kResponder, qpn, kResponderFields, *qp, *changed);
  }

  void set_up_mmu(uint64_t host_page_bytes, uint64_t tlb_entries) {
    run(Command::kMmu, 0,
        {host_page_bytes == 4096 ? 0U : 1U,
         set_mask(static_cast<uint32_t>(tlb_entries), kTlbSets)});
  }
  void set_page_table_roots(uint32_t asid, uint64_t host, uint64_t device) {
    run(Command::kRoots, asid, {host, device});
  }
  void invalidate(uint32_t asid, uint64_t address, uint64_t bytes) {
    run(Command::kInvalidate, asid, {address, bytes});
  }

  void doorbell(uint32_t fifo, uint32_t qpn, uint32_t pi) {
    write(
        Page::kDoorbells, fifo,
        formats::place(formats::doorbell::kQpn, qpn) | formats::place(formats::doorbell::kPi, pi));
  }
  void cq_consumed(uint32_t cq, uint32_t ci) { write(Page::kCqIndices, cq, ci); }

  void link_changed(int up) { run_with(Command::kLink, up != 0 ? 1 : 0, {}); }

  void interrupt() {
    read(Status::kCauses, [this](uint64_t causes) {
      const auto has = [&](map::Cause cause) { return (causes >> number(cause) & 1) != 0; };
      if (has(map::Cause::kEvent)) host_.announce_events(host_.self);
      if (has(map::Cause::kFault)) report_fault();
      if (has(map::Cause::kRefusal)) report_refusal();
      refuse_if(has(map::Cause::kBusError), "an error response on its AXI4 bus");
      host_.end_interrupt(host_.self);
    });
  }

  void at_rest() {
    for (unsigned i = 0; i < map::kCounters; ++i) {
      read(static_cast<Status>(number(Status::kCounters) + i), [this, i](uint64_t total) {
        totals_.at(i) = total;
        if (i + 1 == map::kCounters) report_counters();
      });
    }
  }

 private:
  static constexpr unsigned number(auto name) { return static_cast<unsigned>(name); }

  void write(Page page, uint64_t word, uint64_t data) {
    host_.write(host_.self, (number(page) * kPageWords + word) * kWordBytes, data);
  }

  void read(Status word, std::function<void(uint64_t)> take) {
    reads_.push_back(std::move(take));
    const auto done = [](void* self, uint64_t data) {
      auto& reads = static_cast<OurAdapter*>(self)->reads_;
      reads.front()(data);
      reads.pop_front();
    };
    host_.read(host_.self, number(word) * kWordBytes, done, this);
  }

  // The last command has cleared the arguments.
  void run_with(Command command, uint32_t index, std::span<const uint64_t> arguments) {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i] != 0) write(Page::kArguments, i, arguments[i]);
    }
    write(Page::kCommands, number(command), index);
  }
  void run(Command command, uint32_t index, std::initializer_list<uint64_t> arguments) {
    run_with(command, index, arguments);
  }
  void run(Command command, uint32_t index, const hblsim_port_ring& ring) {
    run(command, index, {ring.enabled, ring.asid, ring.address, ring.entries, ring.pi_address});
  }

  void write_context(Command command, uint32_t qpn, const auto& fields, const auto& qp,
                     const auto& changed) {
    std::array<uint64_t, kPageWords> words{};
    const std::span raw(reinterpret_cast<std::uint8_t*>(words.data()), sizeof words);
    for (const auto& [member, bits] : fields) {
      if (changed.*member == 0) continue;
      formats::set(raw, bits, qp.*member);
      formats::set(raw.subspan(raw.size() / 2), bits, bits.mask());
    }
    run_with(command, qpn, words);
  }

  void refuse_if(bool wrong, const std::string& what) const {
    if (wrong) host_.refuse(host_.self, what.c_str());
  }

  void report_fault() {
    read(Status::kFaultAddress, [this](uint64_t address) {
      read(Status::kFaultAsid, [this, address](uint64_t word) {
        host_.report_mmu_fault(host_.self, static_cast<uint32_t>(word), address,
                               static_cast<int>(word >> 32));
      });
    });
  }

  void report_refusal() {
    read(Status::kRefusal, [this](uint64_t word) {
      constexpr std::array kNames{"stride writes", "reductions", "a rendezvous",
                                  "a packet that is neither a write nor an ACK"};
      refuse_if(true, fmt::format("{} (qp {})", kNames.at((word >> 32) - 1), word & 0xFF'FFFF));
    });
  }

  void report_counters() const {
    using enum map::Counter;
    const auto of = [this](map::Counter counter) { return totals_.at(number(counter)); };
    const uint64_t accesses = of(kRequesterAccesses) + of(kResponderAccesses);
    const hblsim_port_counters totals{
        of(kTimeouts),      of(kStaleAcks), accesses - std::min(accesses, of(kContextMisses)),
        of(kContextMisses), of(kTlbHits),   of(kTlbMisses),
        of(kMmuFaults)};
    host_.report_counters(host_.self, &totals);
  }

  const hblsim_port_host& host_;
  std::deque<std::function<void(uint64_t)>> reads_;
  std::array<uint64_t, map::kCounters> totals_{};
};

template <auto kMember, class... Args>
void call(void* adapter, Args... args) {
  (static_cast<OurAdapter*>(adapter)->*kMember)(args...);
}

}  // namespace

const hblsim_port_adapter kOurAdapter{
    HBLSIM_PORT_ADAPTER_VERSION,
    [](const hblsim_port_host* host) -> void* { return new OurAdapter(host); },
    [](void* adapter) { delete static_cast<OurAdapter*>(adapter); },
    call<&OurAdapter::set_up_port>,
    call<&OurAdapter::set_up_work_queues>,
    call<&OurAdapter::set_up_event_queue>,
    call<&OurAdapter::set_up_cq>,
    call<&OurAdapter::set_up_fifo>,
    call<&OurAdapter::set_up_tunnel>,
    call<&OurAdapter::write_requester>,
    call<&OurAdapter::write_responder>,
    call<&OurAdapter::set_up_mmu>,
    call<&OurAdapter::set_page_table_roots>,
    call<&OurAdapter::invalidate>,
    call<&OurAdapter::doorbell>,
    call<&OurAdapter::cq_consumed>,
    call<&OurAdapter::link_changed>,
    call<&OurAdapter::interrupt>,
    call<&OurAdapter::at_rest>};

}  // namespace hblsim::rtl
