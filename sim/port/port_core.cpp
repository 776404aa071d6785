#include "sim/port/port_core.h"

namespace hblsim::nic {

PortCore::PortCore(PortId port_id, const CardServices& services)
    : id(port_id),
      card(services),
      params(services.params),
      rules(ChipRules::of(params.chip->chip)),
      dma(seams.mmu, card.bus, *params.chip,
          [this](DmaError error, VirtualAddress where) { report(error, where); }) {}

void PortCore::report(DmaError error, VirtualAddress where) {
  if (error == DmaError::kReductionOnHost) {
    return warn("reduction into host memory",
                "only device memory can reduce, so the data for host address {:#x} is written as "
                "it is",
                where.address);
  }
  ++counters.mmu_faults;
  warn("mmu fault", "MMU fault: address {:#x} of ASID {} is not mapped{}", where.address,
       where.asid,
       error == DmaError::kReadFault ? ", so it reads as zeros"
                                     : " for writing, so the write is dropped");
  card.record_fault(where);
}

void PortCore::wake(RequesterContext& qp, std::uint32_t qpn, Time at) {
  if (qp.in_work || !requester::can_send(qp, rules.ring(qp))) return;
  qp.in_work = true;
  seams.scheduler.send({qpn, qp.scheduling_priority()}, at);
}

void PortCore::fail(RequesterContext& qp, std::uint32_t qpn, QpError error, Time at,
                    std::string_view detail) {
  if (qp.error) return;
  qp.error = qp.valid;
  report(qpn, error, at, detail);
}

void PortCore::report(std::uint32_t qpn, QpError error, Time at, std::string_view detail) {
  const std::uint32_t code = syndrome(params.chip->chip, error);
  ++counters.qp_errors;
  card.log.print(Topic::kRefusal, "{} qp {}: syndrome {:#04x}: {}{}{}", name(), qpn, code, detail,
                 detail.empty() ? "" : ": ", describe(error));
  seams.event_queue.send({formats::eqe::Type::kQpError, qpn, code}, at);
}

void PortCore::write_sync_object(SyncWrite write, Time at) {
  if (card.sync_objects.contains(write.address)) return card.sync_objects.write(write, at);
  warn("sync object address",
       "register offset {:#x} is not a sync object, and hblsim supports no other target for a "
       "signal; the write is dropped",
       write.address);
}

void PortCore::address(PacketHeader& packet, const Route& route, std::uint32_t qpn) const {
  packet.destination_mac = route.mac;
  packet.destination_ip = route.ip;
  packet.destination_qpn = route.qpn;
  packet.source_mac = setup.mac;
  packet.source_ip = static_cast<std::uint32_t>(setup.ipv4);
  packet.source_qpn = qpn;
  packet.priority = route.priority;
  packet.ecn_capable = setup.external != 0;
  if (route.encap) packet.encap = encaps[route.encap_id];
}

std::string PortCore::name() const { return fmt::format("hbl_{} port {}", id.card, id.port + 1); }

}  // namespace hblsim::nic
