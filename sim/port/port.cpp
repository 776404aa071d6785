#include "sim/port/port.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "sim/core/register_block.h"

namespace hblsim::nic {

Port::Port(PortId id, const CardServices& card)
    : core_(id, card),
      mmu_(core_.seams.mmu, card.params, card.spaces, card.bus, core_.counters),
      events_(core_),
      mac_(core_) {
  core_.peek_tlb = [this] { return mmu_.tlb().pages(); };
  core_.meter("mmu", mmu_.occupancy());
}

bool Port::write_block(std::uint64_t offset, std::span<const std::uint8_t> data) {
  namespace regs = formats::regs;
  const auto set_up = [&](const regs::PortSetup& setup, unsigned) {
    core_.setup = setup;
    core_.setup.qp_count = std::min<std::uint64_t>(setup.qp_count, regs::kQps);
  };
  return decode_write(regs::kPortSetup, offset, data, set_up) ||
         decode_write(regs::kEventQueue, offset, data,
                      [&](const auto& ring, unsigned) { events_.configure(ring); });
}

void Port::stall(std::string_view engine, std::function<Time()> hold) {
  Seams& seams = core_.seams;
  if (stall_own(engine, hold)) return;
  if (engine == "doorbell_fifo") return seams.doorbell_fifo.stall(std::move(hold));
  if (engine == "scheduler") return seams.scheduler.stall(std::move(hold));
  if (engine == "wqe_fetch") return seams.wqe_fetch.stall(std::move(hold));
  if (engine == "tx") return seams.tx.stall(std::move(hold));
  if (engine == "rx") return seams.rx.stall(std::move(hold));
  if (engine == "mmu") return seams.mmu.stall(std::move(hold));
  if (engine == "cq_writer") return seams.cq_writer.stall(std::move(hold));
  if (engine == "event_queue") return seams.event_queue.stall(std::move(hold));
  if (engine != "qp_context") {
    throw std::invalid_argument(fmt::format("no engine is named '{}'", engine));
  }
  // The two caches share one `hold`, which may be counting.
  const auto shared = [one = std::make_shared<std::function<Time()>>(std::move(hold))] {
    return (*one)();
  };
  seams.requester_context.stall(shared);
  seams.responder_context.stall(shared);
}

std::string Port::describe_wait(std::uint32_t qpn, std::uint32_t pi, std::uint32_t execution_index,
                                std::uint32_t ci, std::string_view reason) const {
  const char* const link = !mac_.link_up() ? " (the link is down)"
                           : mac_.paused() ? " (the peer has paused the link)"
                                           : "";
  return fmt::format("{} qp {} (PI {}, sending {}, CI {}) waits for {}{}", core_.name(), qpn, pi,
                     execution_index, ci, reason, link);
}

}  // namespace hblsim::nic
