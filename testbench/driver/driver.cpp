#include "testbench/driver/driver.h"

#include <fmt/core.h>

#include <stdexcept>

#include "sim/card.h"
#include "sim/port/port.h"

namespace hblsim::bench {

Driver::Driver(Card& card, const Site& site, const ChipFacts& chip)
    : site_(site), chip_(chip), card_params_(card.core(0).services.params), host_(card, chip) {
  host_.on_interrupt = [this](unsigned vector) {
    if (const auto found = ports_.find(vector); found != ports_.end())
      found->second.port->read_events();
  };
}

AddressSpace& Driver::space(std::uint32_t asid) {
  return spaces_.try_emplace(asid, host_, chip_, asid).first->second;
}

Port& Driver::port(unsigned number, const PortOptions& options) {
  OpenPort& open = ports_[number];
  if (open.port) return *open.port;
  open.port = std::make_unique<Port>(host_, space(), chip_, site_, number, options);
  open.port->on_cqe = [&open](const SeenCqe& cqe) {
    if (cqe.qpn - 1 < open.qps.size() && open.qps[cqe.qpn - 1]) open.qps[cqe.qpn - 1]->take(cqe);
  };
  return *open.port;
}

Qp& Driver::add_qp(unsigned port_number, const QpOptions& options) {
  Port& owner = port(port_number);
  auto& qps = ports_[port_number].qps;
  const auto qpn =
      options.number != 0 ? options.number : static_cast<std::uint32_t>(qps.size() + 1);
  if (!owner.ring_of(qpn) || options.entries > owner.options.max_entries) {
    throw std::invalid_argument(
        fmt::format("QP {} of {} entries does not fit a port set up for {} QPs of {}", qpn,
                    options.entries, owner.options.qps - 1, owner.options.max_entries));
  }
  if (qps.size() < qpn) qps.resize(qpn);
  qps[qpn - 1] = std::make_unique<Qp>(owner, space(options.asid), qpn, options);
  return *qps[qpn - 1];
}

std::uint32_t Driver::sync_object(unsigned id) {
  return host_.read<std::uint32_t>(formats::regs::kSyncWindow +
                                   sync_object_address(chip_.chip, id));
}

}  // namespace hblsim::bench
