#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/memory/mmu.h"
#include "sim/port/event_queue.h"
#include "sim/port/mac.h"

namespace hblsim::nic {

// Takes the place of all of a port's engines but the MAC, and gets what the host writes to them.
class StandIn {
 public:
  virtual ~StandIn() = default;

  // One of the card's own blocks has been written, such as the MMU's.
  virtual void write_card_block(std::uint64_t address, std::span<const std::uint8_t> data) = 0;
  // As Port::write_block().
  virtual bool write_block(std::uint64_t offset, std::span<const std::uint8_t> data) = 0;
  virtual void store(formats::regs::UserSlot slot, std::span<const std::uint8_t> data) = 0;
};

// The engines at a port's edges, which are the same on every chip. A subclass joins those between.
class Port {
 public:
  using Hold = std::function<Time()>;

  Port(PortId id, const CardServices& card);
  virtual ~Port() = default;

  // By offset in the port's window. False if it does not name a whole block that can be written.
  virtual bool write_block(std::uint64_t offset, std::span<const std::uint8_t> data);
  virtual void describe_waits(std::vector<std::string>& lines) const = 0;
  // False if no engine has that name.
  virtual bool stall(std::string_view engine, const Hold& hold) = 0;

  PortServices services;
  Mmu mmu;
  EventQueue events;
  Mac mac;
  StandIn* stand_in = nullptr;

 protected:
  template <class Rings>
  bool stall(std::string_view engine, const Hold& hold, RingSeams<Rings>& own, auto&... contexts) {
    const auto is = [&](std::string_view name, auto&... named) {
      if (engine == name) (named.stall(hold), ...);
      return engine == name;
    };
    CommonSeams& common = services.seams;
    // The patcher's seam is the subclass's, if the chip has one.
    return is("patcher") || is("doorbell_fifo", common.doorbell_fifo) ||
           is("qp_context", contexts...) || is("scheduler", common.scheduler) ||
           is("wqe_fetch", own.wqe_fetch) || is("tx", own.tx) || is("rx", common.rx) ||
           is("mmu", common.mmu) || is("cq_writer", own.cq_writer) ||
           is("event_queue", common.event_queue);
  }
  std::string describe_wait(std::uint32_t qpn, std::uint32_t pi, std::uint32_t execution_index,
                            std::uint32_t ci, std::string_view reason) const;
};

// The part of a card's register map that differs between chips, and the ports behind it.
class ChipRegisters {
 public:
  virtual ~ChipRegisters() = default;

  virtual Port& port(unsigned number) = 0;

  // Card-wide blocks. False if the access is not to one of them.
  virtual bool read(std::uint64_t /*address*/, std::span<std::uint8_t> /*into*/) { return false; }
  virtual bool write_block(std::uint64_t /*address*/, std::span<const std::uint8_t> /*from*/) {
    return false;
  }

  // The pages that programs store to. A store of 4 or 8 bytes arrives now.
  virtual bool takes_stores(std::uint64_t address) const = 0;
  virtual void store(std::uint64_t address, std::span<const std::uint8_t> data) = 0;
};

}  // namespace hblsim::nic
