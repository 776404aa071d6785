#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "sim/next/port.h"

namespace hblsim::next {

// The card-wide registers and doorbell pages of `next`.
class CardRegisters : public nic::ChipRegisters {
 public:
  explicit CardRegisters(const nic::CardServices& card) : card_(card) {}

  std::unique_ptr<nic::Port> make_port(PortId id) override;

  bool read(std::uint64_t address, std::span<std::uint8_t> into) override;
  bool write_block(std::uint64_t address, std::span<const std::uint8_t> from) override;
  bool takes_stores(std::uint64_t address) const override;
  void store(std::uint64_t address, std::span<const std::uint8_t> data) override;
  void describe_waits(std::vector<std::string>& lines) const override {
    tables_->cqs.describe_waits(lines);
  }

 private:
  void configure(const hw::regs::QpSetup& setup);
  Port* port_of(std::uint32_t qpn);

  const nic::CardServices& card_;
  std::unique_ptr<CardTables> tables_;
  std::vector<Port*> ports_;
  std::unordered_map<std::uint32_t, Port*> port_by_qpn_;
  std::uint32_t selected_qpn_ = 0;
};

}  // namespace hblsim::next
