#include "testbench/driver/congestion_control.h"

#include <utility>

namespace hblsim::bench {
namespace {

constexpr std::uint32_t kQueueEntries = 256;

}  // namespace

CongestionControl::CongestionControl(Port& port)
    : port_(port),
      queue_(port.host, kQueueEntries, formats::ccq_entry::kBytes),
      fifo_(port.open_congestion_fifo()) {
  port.write(formats::regs::kCongestionQueue, queue_.ring());
  port.host.watch(queue_.ring().pi_address, [this] { read_entries(); });
}

void CongestionControl::add(std::uint32_t qpn, congestion::GaudiFlow flow) {
  send_changes(flows_.insert_or_assign(qpn, std::move(flow)).first->second);
}

void CongestionControl::read_entries() {
  queue_.read_new([&](std::uint64_t address) {
    formats::Bytes<formats::ccq_entry::kBytes> entry{};
    port_.host.peek(address, entry);
    const auto found = flows_.find(congestion::GaudiFlow::qpn_of(entry));
    if (found == flows_.end()) return;
    found->second.take(entry, to_ns(now()) / 1000);
    send_changes(found->second);
  });
}

void CongestionControl::send_changes(congestion::GaudiFlow& flow) {
  if (const auto message = flow.next_message()) port_.send_message(fifo_, *message);
}

}  // namespace hblsim::bench
