#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <set>
#include <vector>

#include "sim/gaudi/descriptor_fifo.h"
#include "sim/gaudi/doorbell_fifo.h"
#include "sim/gaudi/patcher.h"
#include "sim/gaudi/rx.h"
#include "sim/port/port.h"
#include "sim/port/wqe_fetch.h"

namespace hblsim::gaudi {

// A port of Gaudi2 or Gaudi3: its engines, joined, and the registers that reach them.
class Port : public nic::Port {
 public:
  using nic::Port::Port;

  bool write_block(std::uint64_t offset, std::span<const std::uint8_t> data) override;
  void describe_waits(std::vector<std::string>& lines) const override;
  bool stall(std::string_view engine, const Hold& hold) override {
    if (engine == "patcher") qps.seams.patcher.stall(hold);
    return nic::Port::stall(engine, hold, qps.seams, qps.seams.requester_context,
                            qps.seams.responder_context);
  }
  void store(formats::regs::UserSlot slot, std::span<const std::uint8_t> data);
  Patcher::Port for_patcher() { return {qps, back_pressure_}; }

  QpTable qps{services};

 private:
  bool write_patcher_block(std::uint64_t offset, std::span<const std::uint8_t> data);
  void write_context(const formats::regs::ContextWrite& write);

  Completions completions_{qps};
  BackPressure back_pressure_{qps.rules, completions_};
  Congestion congestion_{qps};
  DoorbellFifo fifos_{qps, congestion_, back_pressure_};
  DescriptorFifo descriptor_fifos_{qps, completions_};
  nic::WqeFetch<Rings> wqe_fetch_{services, qps.seams.wqe_fetch, qps.rings};
  Retire retire_{qps, completions_, back_pressure_};
  Sender sender_{qps, mac, retire_, congestion_};
  Rx rx_{qps, mac, sender_, retire_, completions_, congestion_};
  std::set<std::uint32_t> valid_requesters_;
};

// Each port has its own user pages, and the card no registers of its own.
class CardRegisters : public nic::ChipRegisters {
 public:
  CardRegisters(unsigned index, const nic::CardServices& card);

  Port& port(unsigned number) override { return *ports_.at(number); }
  bool takes_stores(std::uint64_t address) const override;
  void store(std::uint64_t address, std::span<const std::uint8_t> data) override;

 private:
  std::vector<std::unique_ptr<Port>> ports_;
  std::list<Patcher> patchers_;
};

}  // namespace hblsim::gaudi
