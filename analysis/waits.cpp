#include "analysis/waits.h"

#include <algorithm>

#include "formats/registers.h"

namespace hblsim {

using formats::regs::kPorts;

Waits::Waits(std::size_t cards, Probes& probes) : ports_(cards * kPorts) {
  probes.add(*this);
  probes.follow_paths(*this);
}

Waits::Port& Waits::state_of(PortId where) { return ports_[where.card * kPorts + where.port]; }

Waits::Recovery Waits::longest_recovery() const {
  const auto worst = std::ranges::max_element(ports_, {}, &Port::recovery);
  const auto place = static_cast<unsigned>(worst - ports_.begin());
  return {{place / kPorts, place % kPorts}, worst->recovery};
}

Time Waits::longest_storing() const {
  Time most{0};
  for (const auto& window : stores_) most = std::max(most, window.second.busy);
  return most;
}

void Waits::register_write(unsigned card, std::uint64_t address, Raw /*data*/, Time delay) {
  if (delay == Time{0}) return;
  Stores& stores = stores_[{card, address / formats::regs::kPortWindowBytes}];
  stores.busy += now() + delay - std::max(stores.last, now());
  stores.last = now() + delay;
}

void Waits::acknowledged(PortId where, std::uint32_t qpn, std::uint32_t /*first_unacked_psn*/,
                         Time at) {
  state_of(where).last_ack = at;
  state_of(where).acked_qpn = qpn;
}

void Waits::rung(PortId where, std::uint32_t /*qpn*/, std::uint32_t /*pi*/, Time /*arrived*/,
                 Time /*dequeued*/, Time /*at*/) {
  state_of(where).last_ack = kNever;
}

void Waits::fetched(PortId where, std::uint32_t qpn, Entries entries, Time asked, Time /*at*/) {
  constexpr Time kAtOnce = std::chrono::nanoseconds(100);
  const Port& port = state_of(where);
  fetches_from_host.add(entries.on_host);
  turns_after_ack.add(port.acked_qpn == qpn && port.last_ack != kNever &&
                      asked - port.last_ack < kAtOnce);
}

void Waits::sent(PortId where, const Packet& packet, Time at) {
  if (!packet.carries_data()) return;
  Port& port = state_of(where);
  if (packet.journey.resent) port.recovery += at - port.last_data;
  port.last_data = at;
}

void Waits::executed(PortId /*where*/, const Packet& packet, Time /*at*/) {
  if (packet.journey.read.lookups != 0) reads_from_host.add(packet.journey.read.on_host);
  if (packet.payload_bytes != 0) writes_to_host.add(packet.journey.write.on_host);
}

void Waits::take(const WqeRecord& wqe) {
  if (wqe.end <= in_flight_until_) return;
  in_flight += wqe.end - std::max(wqe.start, in_flight_until_);
  in_flight_until_ = wqe.end;
}

}  // namespace hblsim
