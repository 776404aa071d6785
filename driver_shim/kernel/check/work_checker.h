// Watches programs' stores and the cards' progress for mistakes that a board punishes silently.
#pragma once

#include <vector>

#include "driver_shim/kernel/hbl/driver.h"
#include "sim/gaudi/chip_rules.h"
#include "sim/probes/probe.h"

namespace hblsim::kernel {

class WorkChecker : public Probe {
 public:
  explicit WorkChecker(Machine& machine)
      : machine_(machine), rules_(ChipRules::of(machine.chip.chip)) {}

  void add_card(GaudiDriver& driver);

  // A store by a program, to an address of the card's.
  void store(const Origin& origin, unsigned card, std::uint64_t address, Raw data);

  void wqe(PortId where, std::uint32_t qpn, std::uint32_t index, Raw swqe, Time at) override;
  void retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) override;
  void cqe(PortId where, unsigned cq, Raw entry, Time at) override;

 private:
  // The first two words of each slot of the user pages, by port and number.
  using Slots =
      std::array<std::array<formats::Bytes<8>, formats::regs::kCqs>, formats::regs::kPorts>;

  struct Watched {
    GaudiDriver* driver;
    Slots fifo_slots{};
    Slots cq_slots{};
  };

  Port* port_at(PortId where) const;
  // Null unless the QP's work is being checked.
  HardwareQp* checked_qp(PortId where, std::uint32_t qpn) const;
  QueueFacts facts_of(const HardwareQp& qp) const;

  // The program is about to take `range` out of the card's address space.
  void check_unmap(Call& call, unsigned card, AddressRange range);
  void check_doorbell(const Origin& origin, PortId where, Raw doorbell);
  void check_consumer_index(const Origin& origin, PortId where, CqConsumed report);
  void warn(HardwareQp& qp, const Origin& doorbell, std::string_view kind,
            const std::string& mistake);

  Machine& machine_;
  const ChipRules& rules_;
  std::vector<Watched> cards_;
};

}  // namespace hblsim::kernel
