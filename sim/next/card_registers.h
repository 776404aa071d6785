#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <unordered_map>

#include "sim/next/port.h"

namespace hblsim::next {

// The card-wide registers and doorbell pages of `next`.
class CardRegisters : public nic::ChipRegisters {
 public:
  CardRegisters(unsigned index, const nic::CardServices& card);

  Port& port(unsigned number) override { return ports_.at(number); }
  bool read(std::uint64_t address, std::span<std::uint8_t> into) override;
  bool write_block(std::uint64_t address, std::span<const std::uint8_t> from) override;
  bool takes_stores(std::uint64_t address) const override { return is_doorbell(address); }
  void store(std::uint64_t address, std::span<const std::uint8_t> data) override;

 private:
  void configure(const hw::regs::QpSetup& setup);
  Port* port_of(std::uint32_t qpn);

  const nic::CardServices& card_;
  std::optional<CardTables> tables_;
  std::deque<Port> ports_;
  std::unordered_map<std::uint32_t, Port*> port_by_qpn_;
  std::uint32_t selected_ = 0;
};

}  // namespace hblsim::next
