#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "sim/gaudi/monitors.h"
#include "sim/port/port.h"

namespace hblsim {

// All of a card but its sockets: the shared memories, the ports, and the decoding of registers.
class CardParts {
 public:
  CardParts(unsigned index, const CardParams& params, Log& log, const Probes& probes,
            Pcie::Host host, std::function<void(unsigned vector)> interrupt);

  // False for an access that the register map does not allow.
  bool read(std::uint64_t address, std::span<std::uint8_t> into);
  bool write(std::uint64_t address, std::span<const std::uint8_t> from, Time at);

  nic::Port& port(unsigned number) { return chip_->port(number); }
  std::vector<std::string> waiting_qps() const;

  Bus& bus() { return bus_; }
  // False unless the bytes lie in the window onto HBM.
  bool write_hbm(std::uint64_t address, std::span<const std::uint8_t> from);
  // Latches the first fault, and raises its interrupt.
  void record_fault(VirtualAddress where);

 private:
  struct PostedStore {
    std::uint64_t address;
    std::size_t size;
    formats::Bytes<8> data;
  };

  bool write_card_block(std::uint64_t address, std::span<const std::uint8_t> from);
  void invalidate(const formats::regs::Invalidate& range);
  void deliver(const PostedStore& store);
  void announce(std::uint32_t sync_address);

  unsigned index_;
  const CardParams& params_;
  Bus bus_;
  AddressSpaces spaces_;
  SyncObjects sync_objects_;
  gaudi::Monitors monitors_;
  TimedQueue<unsigned> interrupts_;
  nic::CardServices services_;
  std::unique_ptr<nic::ChipRegisters> chip_;

  TimedQueue<PostedStore> stores_;
  SparseMemory last_written_;
  formats::regs::Fault fault_{};
};

}  // namespace hblsim
