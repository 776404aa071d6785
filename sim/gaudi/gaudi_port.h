#pragma once

#include <cstdint>
#include <set>

#include "sim/gaudi/doorbell_fifo.h"
#include "sim/gaudi/rx.h"
#include "sim/port/cq_writer.h"
#include "sim/port/port.h"
#include "sim/port/qp_context.h"
#include "sim/port/tx.h"
#include "sim/port/wqe_fetch.h"

namespace hblsim::nic {

// A port of Gaudi2 or Gaudi3: its engines, joined, and the registers that reach them.
class GaudiPort : public Port {
 public:
  GaudiPort(PortId id, const CardServices& card);

  bool write_block(std::uint64_t offset, std::span<const std::uint8_t> data) override;
  void describe_waits(std::vector<std::string>& lines) const override;
  // By offset in the port's window.
  void store(std::uint64_t offset, std::span<const std::uint8_t> data);

 private:
  void write_context(const formats::regs::ContextWrite& write);

  QpContext contexts_;
  CqWriter cq_writer_;
  Completions completions_;
  BackPressure back_pressure_;
  Congestion congestion_;
  DoorbellFifo fifos_;
  WqeFetch wqe_fetch_;
  Retransmit retransmit_;
  Retire retire_;
  Tx tx_;
  Rx rx_;
  std::set<std::uint32_t> valid_requesters_;
};

// Each port has its own user pages, and the card no registers of its own.
class GaudiRegisters : public ChipRegisters {
 public:
  explicit GaudiRegisters(const CardServices& card) : card_(card) {}

  std::unique_ptr<Port> make_port(PortId id) override;
  bool takes_stores(std::uint64_t address) const override;
  void store(std::uint64_t address, std::span<const std::uint8_t> data) override;

 private:
  const CardServices& card_;
  std::vector<GaudiPort*> ports_;
};

}  // namespace hblsim::nic
