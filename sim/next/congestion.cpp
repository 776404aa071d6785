#include "sim/next/congestion.h"

#include <utility>

#include "congestion/pacing.h"

namespace hblsim::next::dcqcn {
namespace {

bool runs_on(const Qp& qp) {
  return (qp.traffic_class & hw::regs::kEcnBits) != 0 && qp.type != QpType::kUd && qp.receives();
}

double to_us(Time time) { return to_ns(time) / 1000; }

}  // namespace

void on_request(QpTable& qps, nic::Mac& mac, const Qp& qp, const Packet& request, Time at) {
  if (!runs_on(qp)) return;
  const CardParams& params = qps.port.params;
  congestion::NotificationPoint& point = qps.progress(request.destination_qpn).notification_point;
  if (!point.notifies(params.next.dcqcn, to_us(at), request.ecn_marked)) return;
  PacketPtr cnp = qps.port.packet_for(qp.route(), request.destination_qpn);
  cnp->kind = PacketKind::kCnp;
  mac.send_ack(std::move(cnp), at + params.cycles(params.tx.packet_cycles));
}

void on_cnp(QpTable& qps, const Qp& qp, std::uint32_t qpn, Time at) {
  if (runs_on(qp)) qps.progress(qpn).reaction_point.cut(qps.port.params.next.dcqcn, to_us(at));
}

void pace(QpTable& qps, Qp& qp, const Packet& packet, bool first_of_turn, Time at) {
  double rate = 1;
  double line_us = 0;
  const CardParams& params = qps.port.params;
  if (runs_on(qp)) {
    congestion::ReactionPoint& point = qps.progress(packet.source_qpn).reaction_point;
    line_us = to_us(transfer_time(packet.wire_bytes(), params.port_gbps));
    point.advance(params.next.dcqcn, to_us(at), line_us);
    rate = point.rate();
  }
  if (first_of_turn || rate == 1) qp.pacing_cycles = 0;
  qp.burst = rate == 1 ? kBurstPackets : congestion::paced_burst(line_us / rate, kBurstPackets);
  if (rate < 1) qp.pacing_cycles += static_cast<std::uint32_t>(line_us / rate * params.clock_mhz);
}

}  // namespace hblsim::next::dcqcn
