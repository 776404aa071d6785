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

// What every chip's ports have: an MMU, a MAC and an event queue. Subclasses add the engines
// between.
class Port {
 public:
  Port(PortId id, const CardServices& card);
  virtual ~Port() = default;

  // By offset in the port's window. False if it does not name a whole block that can be written.
  virtual bool write_block(std::uint64_t offset, std::span<const std::uint8_t> data);
  virtual void describe_waits(std::vector<std::string>& lines) const = 0;
  void stall(std::string_view engine, std::function<Time()> hold);

  PortCore& core() { return core_; }
  Mac& mac() { return mac_; }

 protected:
  // True if the engine is not behind the seam of its name in core().
  virtual bool stall_own(std::string_view /*engine*/, const std::function<Time()>& /*hold*/) {
    return false;
  }
  std::string describe_wait(std::uint32_t qpn, std::uint32_t pi, std::uint32_t execution_index,
                            std::uint32_t ci, std::string_view reason) const;

  PortCore core_;
  Mmu mmu_;
  EventQueue events_;
  Mac mac_;
};

// The part of a card's register map that differs between chips, and the ports behind it.
class ChipRegisters {
 public:
  virtual ~ChipRegisters() = default;

  virtual std::unique_ptr<Port> make_port(PortId id) = 0;

  // Card-wide blocks. False if the access is not to one of them.
  virtual bool read(std::uint64_t /*address*/, std::span<std::uint8_t> /*into*/) { return false; }
  virtual bool write_block(std::uint64_t /*address*/, std::span<const std::uint8_t> /*from*/) {
    return false;
  }

  // The pages that programs store to. A store of 4 or 8 bytes arrives now.
  virtual bool takes_stores(std::uint64_t address) const = 0;
  virtual void store(std::uint64_t address, std::span<const std::uint8_t> data) = 0;

  virtual void describe_waits(std::vector<std::string>& /*lines*/) const {}
};

}  // namespace hblsim::nic
