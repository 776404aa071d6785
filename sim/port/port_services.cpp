#include "sim/port/port_services.h"

namespace hblsim::nic {

PortServices::PortServices(PortId port_id, const CardServices& services)
    : id(port_id),
      card(services),
      params(services.params),
      dma(seams.mmu, card.bus, *params.chip,
          [this](DmaError error, VirtualAddress where) { report(error, where); }) {}

void PortServices::report(DmaError error, VirtualAddress where) {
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

void PortServices::explain_error(std::uint32_t qpn, std::string_view why) {
  ++counters.qp_errors;
  card.log.print(Topic::kRefusal, "{} qp {}: {}", name(), qpn, why);
}

PacketPtr PortServices::packet_for(const Route& route, std::uint32_t qpn) const {
  PacketPtr packet = make_packet();
  packet->destination_mac = route.mac;
  packet->destination_ip = route.ip;
  packet->destination_qpn = route.qpn;
  packet->source_mac = setup.mac;
  packet->source_ip = static_cast<std::uint32_t>(setup.ipv4);
  packet->source_qpn = qpn;
  packet->priority = route.priority;
  packet->dscp = route.dscp | params.chip->dscp[route.priority % params.chip->dscp.size()];
  packet->loopback = route.loopback;
  packet->hop_limit = route.hop_limit;
  packet->ip_kinds = route.ip_kinds;
  packet->ecn_capable = setup.external != 0;
  return packet;
}

}  // namespace hblsim::nic
