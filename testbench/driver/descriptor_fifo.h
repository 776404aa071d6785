#pragma once

#include <cstdint>

#include "formats/abi/descriptors.h"
#include "testbench/driver/port.h"

namespace hblsim::bench {

// A FIFO of Gaudi3's patcher, and the program that feeds it. It must outlive the simulation.
class DescriptorFifo {
 public:
  // `macro_ports` is as in formats::regs::PatcherFifo.
  explicit DescriptorFifo(Port& port, unsigned macro_ports = 0, std::uint32_t asid = 1);
  DescriptorFifo(const DescriptorFifo&) = delete;
  DescriptorFifo& operator=(const DescriptorFifo&) = delete;

  // Stores the message once the FIFO has room for it.
  void push(const formats::patcher::Message& message);
  std::uint32_t consumer_index() const;

  const unsigned number;  // the hardware's

 private:
  void store_waiting();

  Port& port_;
  std::uint64_t ci_address_;
  formats::abi::DescriptorWriter writer_{formats::patcher::kShortFifoBytes};
  Fifo<formats::patcher::Message> waiting_;
};

}  // namespace hblsim::bench
