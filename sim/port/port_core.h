// What all the engines of one port have in common: its registers, its seams and its way to memory.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/config/card_params.h"
#include "sim/core/resource.h"
#include "sim/gaudi/requester.h"
#include "sim/memory/sync_objects.h"
#include "sim/memory/tlb.h"
#include "sim/port/seams.h"
#include "sim/probes/log.h"
#include "sim/probes/probe.h"

namespace hblsim::nic {

// The parts of a card that its ports share.
struct CardServices {
  const CardParams& params;
  Log& log;
  const Probes& probes;
  Bus& bus;
  SyncObjects& sync_objects;
  const AddressSpaces& spaces;
  std::function<void(unsigned vector, Time)> interrupt;
  std::function<void(VirtualAddress)> record_fault;
};

struct PortCore {
  PortCore(PortId port_id, const CardServices& services);
  PortCore(const PortCore&) = delete;
  PortCore& operator=(const PortCore&) = delete;

  void visit_requester(std::uint32_t qpn, Time at,
                       std::function<void(RequesterContext&, Time)> visit) {
    seams.requester_context.send(Visit<RequesterContext>{qpn, std::move(visit)}, at);
  }
  void visit_responder(std::uint32_t qpn, Time at,
                       std::function<void(ResponderContext&, Time)> visit) {
    seams.responder_context.send({qpn, std::move(visit)}, at);
  }

  // Queues the QP for a turn if it can send and has none coming.
  void wake(RequesterContext& qp, std::uint32_t qpn, Time at);

  // Stops a requester and reports why, unless it has failed already.
  void fail(RequesterContext& qp, std::uint32_t qpn, QpError error, Time at,
            std::string_view detail = {});
  void report(std::uint32_t qpn, QpError error, Time at, std::string_view detail = {});
  void report(DmaError error, VirtualAddress where);

  // Warns in this port's name. The message is formatted only if it is shown.
  template <class... Args>
  void warn(std::string_view kind, fmt::format_string<Args...> format, Args&&... args) const {
    card.log.warn(kind,
                  [&] { return name() + ": " + fmt::format(format, std::forward<Args>(args)...); });
  }

  void write_sync_object(SyncWrite write, Time at);

  // Fills in the addresses of a packet from QP `qpn`.
  void address(PacketHeader& packet, const Route& route, std::uint32_t qpn) const;

  QueueFacts queue_facts(const RequesterContext& qp) const {
    return {rules.ring(qp), qp.wq_type, qp.log_peer_ring, qp.wide_entries,
            setup.skip_index_checks == 0};
  }
  std::uint64_t send_entry(std::uint32_t qpn, const QueueFacts& queue, std::uint32_t index) const {
    return wq_arrays.send_base + qpn * wq_arrays.send_stride +
           std::uint64_t{queue.ring.slot(index)} * queue.send_entry_bytes();
  }
  std::uint64_t receive_entry(std::uint32_t qpn, const QueueFacts& queue,
                              std::uint32_t index) const {
    return wq_arrays.receive_base + qpn * wq_arrays.receive_stride +
           queue.ring.slot(index) * formats::rwqe::kBytes;
  }
  // How many of the `available` entries from `index` on one read takes.
  std::uint32_t run_length(const QueueFacts& queue, std::uint32_t index,
                           std::uint32_t available) const {
    return std::min({available, params.wqe_fetch.prefetch_entries,
                     queue.ring.entries - queue.ring.slot(index)});
  }
  requester::RetryLimits retry_limits() const {
    return {setup.timeout_retry_limit, setup.nak_retry_limit};
  }
  // How long `bytes` of payload take through the datapath.
  Time datapath_time(std::uint32_t bytes) const {
    return params.cycles((bytes + params.datapath_bytes - 1) / params.datapath_bytes);
  }

  bool on_host(VirtualAddress where) const {
    const bool bus_address = where.asid == formats::regs::kKernelAsid;
    return !card.bus.hbm().contains(where.address) &&
           (bus_address || !card.spaces.on_device(where.address));
  }

  // Lists an engine's resource in reports of utilisation.
  void meter(std::string_view label, const Resource& resource) {
    meters.push_back({label, &resource});
  }

  // As users know it, by its verbs number: "hbl_0 port 1".
  std::string name() const;

  const PortId id;
  const CardServices& card;
  const CardParams& params;
  const ChipRules& rules;

  formats::regs::PortSetup setup{};
  formats::regs::WqArrays wq_arrays{};
  formats::regs::FetchAddResults fetch_add_results{};
  std::array<formats::regs::Encap, formats::regs::kEncaps> encaps{};
  formats::regs::PortCounters counters{};

  struct Meter {
    std::string_view name;
    const Resource* resource;
  };
  std::vector<Meter> meters;

  Seams seams;
  Dma dma;
  // Reads a context with no effect on the run. Set by whatever holds the contexts.
  std::function<RequesterContext(std::uint32_t qpn)> peek_requester;
  std::function<ResponderContext(std::uint32_t qpn)> peek_responder;
  // The model's cached translations, with their ASIDs.
  std::function<std::vector<std::pair<std::uint32_t, Tlb::Page>>()> peek_tlb;
};

}  // namespace hblsim::nic
