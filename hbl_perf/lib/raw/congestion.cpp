#include "hbl_perf/lib/raw/congestion.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "congestion/choice.h"

namespace hbl {
namespace {

namespace congestion = hblsim::congestion;

Handle<ibv_cq> create_queue(const Card& card, std::uint8_t port, std::uint32_t qps) {
  hbldv_cq_attr attr{port, HBLDV_CQ_TYPE_CC};
  const auto entries = static_cast<int>(std::bit_ceil(std::clamp(16 * qps, 256U, 1U << 17)));
  return own(hbldv_create_cq(card.context(), entries, nullptr, 0, &attr), ibv_destroy_cq,
             "creating a congestion queue");
}

Handle<hbldv_usr_fifo> create_message_fifo(const Card& card, std::uint8_t port) {
  hbldv_usr_fifo_attr attr{.port_num = port, .usr_fifo_type = HBLDV_USR_FIFO_TYPE_CC};
  return own(hbldv_create_usr_fifo(card.context(), &attr), hbldv_destroy_usr_fifo,
             "creating a FIFO for congestion messages");
}

}  // namespace

CongestionControl::CongestionControl(const Card& card, std::uint8_t port, std::uint32_t qps)
    : generation_(card.generation()),
      cq_(create_queue(card, port, qps)),
      fifo_(create_message_fifo(card, port)),
      messages_(generation_, static_cast<std::uint8_t*>(fifo_->regs_cpu_addr) + fifo_->regs_offset,
                fifo_->ci_cpu_addr, fifo_->size) {
  check(hbldv_query_cq(cq_.get(), &queue_), "hbldv_query_cq");
}

void CongestionControl::add(std::uint32_t qpn, const Path& path) {
  // The chips' published rates and clocks: no verb tells the clock.
  const bool gaudi2 = generation_ == abi::Generation::kGaudi2;
  const congestion::Path line{gaudi2 ? 100.0 : 200.0, path.mtu};
  const double clock_mhz = gaudi2 ? 450 : 533;
  auto law = congestion::Choice(path.cc).make(line);
  send_changes(flows_.try_emplace(qpn, std::move(law), line, clock_mhz, qpn).first->second);
}

void CongestionControl::poll() {
  const std::uint32_t produced = *static_cast<const volatile std::uint32_t*>(queue_.pi_cpu_addr);
  if (produced == consumed_) return;
  std::atomic_thread_fence(std::memory_order_acquire);
  const std::chrono::duration<double, std::micro> now =
      std::chrono::steady_clock::now().time_since_epoch();

  // The NIC overwrites entries that are not read in time.
  const auto entries = static_cast<std::uint32_t>(cq_->cqe);
  constexpr std::size_t kBytes = hblsim::formats::ccq_entry::kBytes;
  for (consumed_ = produced - std::min(produced - consumed_, entries); consumed_ != produced;) {
    const std::span entry(
        static_cast<const std::uint8_t*>(queue_.mem_cpu_addr) + consumed_++ % entries * kBytes,
        kBytes);
    const auto found = flows_.find(congestion::GaudiFlow::qpn_of(entry));
    if (found == flows_.end()) continue;
    found->second.take(entry, now.count());
    send_changes(found->second);
  }
}

void CongestionControl::send_changes(congestion::GaudiFlow& flow) {
  if (const auto message = flow.next_message()) messages_.send(*message);
}

}  // namespace hbl
