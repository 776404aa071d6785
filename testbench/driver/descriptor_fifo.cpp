#include "testbench/driver/descriptor_fifo.h"

namespace hblsim::bench {

namespace regs = formats::regs;

DescriptorFifo::DescriptorFifo(Port& port, unsigned macro_ports, std::uint32_t asid)
    : number(port.reserve_fifo()), port_(port), ci_address_(port.host.take_ram(4)) {
  port.write(regs::kFifo, {1, 0, asid, regs::kKernelAsid, ci_address_}, number);
  port.write(regs::kPatcherFifo, {formats::patcher::kShortFifoBytes, macro_ports, 0, 0}, number);
  port.host.watch(ci_address_, [this] { store_waiting(); });
}

std::uint32_t DescriptorFifo::consumer_index() const {
  formats::Bytes<4> word{};
  port_.host.peek(ci_address_, word);
  return formats::get<std::uint32_t>(word, {0, 32});
}

void DescriptorFifo::push(const formats::patcher::Message& message) {
  waiting_.push(message);
  store_waiting();
}

void DescriptorFifo::store_waiting() {
  while (!waiting_.empty() && writer_.fits(waiting_.front(), consumer_index())) {
    writer_.write(waiting_.pop(), [this](std::span<const std::uint8_t> words) {
      port_.store(regs::fifo_slot(number), words);
    });
  }
}

}  // namespace hblsim::bench
