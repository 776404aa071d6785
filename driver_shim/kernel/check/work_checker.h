// Watches programs' stores and the cards' progress for mistakes that a board punishes silently.
#pragma once

#include <vector>

#include "driver_shim/kernel/hbl/nic_device.h"
#include "sim/gaudi/chip_rules.h"
#include "sim/probes/probe.h"

namespace hblsim::kernel {

class WorkChecker : public Probe {
 public:
  explicit WorkChecker(Machine& machine) : machine_(machine) {}

  void add_card(NicDevice& device) { cards_.push_back({&device}); }

  // A store by a program, to an address of the card's.
  void store(const Origin& origin, unsigned card, std::uint64_t address, Raw data);
  // The program is about to take `range` out of the card's address space.
  void before_unmap(Call& call, unsigned card, AddressRange range);

  void wqe(PortId where, std::uint32_t qpn, std::uint32_t index, Raw swqe, Time at) override;
  void retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) override;
  void cqe(PortId where, unsigned cq, Raw entry, Time at) override;

 private:
  // The first two words of each slot of the user pages, by port and number.
  using Slots =
      std::array<std::array<formats::Bytes<8>, formats::regs::kCqs>, formats::regs::kPorts>;

  struct Watched {
    NicDevice* device;
    Slots fifo_slots{};
    Slots cq_slots{};
  };

  Port* port_at(PortId where) const;
  // Null unless the QP's work is being followed.
  HardwareQp* followed(PortId where, std::uint32_t qpn) const;
  QueueFacts facts_of(const HardwareQp& qp) const;

  void rung(const Origin& origin, PortId where, Raw doorbell);
  void consumed(const Origin& origin, PortId where, CqConsumed report);
  void warn(PortId where, HardwareQp& qp, const Origin& doorbell, std::string_view kind,
            const std::string& mistake);

  Machine& machine_;
  const ChipRules& rules() const { return ChipRules::of(machine_.chip.chip); }
  std::vector<Watched> cards_;
};

}  // namespace hblsim::kernel
