#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/memory/mmu.h"
#include "sim/nic/cq_writer.h"
#include "sim/nic/doorbell_fifo.h"
#include "sim/nic/event_queue.h"
#include "sim/nic/qp_context.h"
#include "sim/nic/rx.h"
#include "sim/nic/tx.h"
#include "sim/nic/wqe_fetch.h"

namespace hblsim::nic {

// One port: its engines, joined, and the registers that reach them.
class Port {
 public:
  Port(PortId id, const CardServices& card);

  // By offset in the port's window. False if it does not name a whole block that can be written.
  bool write_block(std::uint64_t offset, std::span<const std::uint8_t> data);
  // A 4- or 8-byte store to a user page arrives now.
  void store(std::uint64_t offset, std::span<const std::uint8_t> data);

  void stall(std::string_view engine, std::function<Time()> hold);
  void describe_waits(std::vector<std::string>& lines) const;

  PortCore& core() { return core_; }
  Mac& mac() { return mac_; }

 private:
  void write_context(const formats::regs::ContextWrite& write);

  PortCore core_;
  Mmu mmu_;
  QpContext contexts_;
  EventQueue events_;
  CqWriter cq_writer_;
  Completions completions_;
  BackPressure back_pressure_;
  Congestion congestion_;
  DoorbellFifo fifos_;
  Scheduler scheduler_;
  WqeFetch wqe_fetch_;
  Timer timer_;
  Mac mac_;
  Retire retire_;
  Tx tx_;
  Rx rx_;
  std::set<std::uint32_t> valid_requesters_;
};

}  // namespace hblsim::nic
