#include "sim/port/port.h"

#include <algorithm>

#include "sim/core/register_block.h"

namespace hblsim::nic {

Port::Port(PortId id, const CardServices& card)
    : services(id, card),
      mmu(services.seams.mmu, card.params, card.spaces, card.bus, services.counters),
      events(services),
      mac(services) {
  services.dma.may_bypass_to(mmu);
  services.meter("mmu", mmu.occupancy());
}

bool Port::write_block(std::uint64_t offset, std::span<const std::uint8_t> data) {
  namespace regs = formats::regs;
  const auto set_up = [&](const regs::PortSetup& setup, unsigned) {
    services.setup = setup;
    services.setup.qp_count = std::min<std::uint64_t>(setup.qp_count, regs::kQps);
  };
  return decode_write(regs::kPortSetup, offset, data, set_up) ||
         decode_write(regs::kEventQueue, offset, data,
                      [&](const auto& ring, unsigned) { events.configure(ring); });
}

std::string Port::describe_wait(std::uint32_t qpn, std::uint32_t pi, std::uint32_t execution_index,
                                std::uint32_t ci, std::string_view reason) const {
  const char* const link = !mac.link_up() ? " (the link is down)"
                           : mac.paused() ? " (the peer has paused the link)"
                                          : "";
  return fmt::format("{} qp {} (PI {}, sending {}, CI {}) waits for {}{}", services.name(), qpn, pi,
                     execution_index, ci, reason, link);
}

}  // namespace hblsim::nic
