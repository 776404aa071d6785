#include "provider/gaudi/standard/path.h"

#include "provider/common/error.h"

namespace hblsim::provider {

StandardPath::Doorbell::Doorbell(Context& context, formats::abi::Generation generation,
                                 std::uint8_t port)
    : fifo(context, {.port_num = port, .mode = hbl::FifoMode::kDoorbell}),
      writer(generation, static_cast<std::uint8_t*>(fifo.regs_cpu_addr) + fifo.regs_offset,
             fifo.ci_cpu_addr, fifo.size) {}

formats::abi::DoorbellFifo& StandardPath::doorbell(std::uint8_t port) {
  return doorbells_.try_emplace(port, context_, generation_, port).first->second.writer;
}

void StandardPath::close_doorbells() {
  for (auto& entry : doorbells_) guard("close_device", [&] { entry.second.fifo.destroy(); });
}

std::uint32_t StandardPath::take_qp_num(std::uint32_t hardware_number) {
  constexpr std::uint32_t kQpNumLimit = 1U << 24;
  for (std::uint32_t number = hardware_number; number < kQpNumLimit;
       number += kHardwareNumberMask + 1) {
    if (qp_nums_.insert(number).second) return number;
  }
  throw Error{ENOMEM, "no QP number is left"};
}

}  // namespace hblsim::provider
