// DCQCN in hardware, for each connected QP whose traffic class has an ECN bit set.
#pragma once

#include "sim/next/qp_table.h"
#include "sim/port/mac.h"

namespace hblsim::next::dcqcn {

// These are called from a visit. A request has arrived, and may need a CNP.
void on_request(QpTable& qps, nic::Mac& mac, const Qp& qp, const Packet& request, Time at);
void on_cnp(QpTable& qps, const Qp& qp, std::uint32_t qpn, Time at);
// Adds a packet's time at the QP's rate to the pacing of its turn.
void pace(QpTable& qps, Qp& qp, const Packet& packet, bool first_of_turn, Time at);

}  // namespace hblsim::next::dcqcn
