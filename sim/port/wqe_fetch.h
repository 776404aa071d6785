#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "sim/port/port_services.h"

namespace hblsim::nic {

// Reads a run of send entries with one DMA, then decodes and checks them, answering in the order
// asked. It keeps nothing, because Gaudi2's WQE cache is faulty and switched off.
template <class Rings>
class WqeFetch : public Callee<BasicFetchRequest<Rings>> {
 public:
  using Request = BasicFetchRequest<Rings>;

  WqeFetch(PortServices& port, Seam<Request>& seam, const Rings& rings)
      : port_(port), rings_(rings) {
    seam.bind(*this);
    port.meter("wqe_fetch", decoder_);
  }

  void accept(Request request, Time at) override {
    const auto& queue = request.queue;
    const std::size_t count = queue.ring.run_length(request.index, request.available,
                                                    port_.params.wqe_fetch.prefetch_entries);
    const VirtualAddress first{request.asid, rings_.send_entry(request.qpn, queue, request.index)};
    std::vector<std::uint8_t> bytes(count * queue.send_entry_bytes());

    const auto arrived = [this, number = answered_ + reads_.size()](Time arrival) {
      reads_[number - answered_].arrival = arrival;
      arrival_.schedule_by(reads_.front().arrival);
    };
    Read& read = reads_.push({std::move(request), std::move(bytes), at, port_.on_host(first)});
    if (Rings::kByBusAddress) return port_.card.bus.read(first.address, read.bytes, at, arrived);
    port_.dma.read(first, read.bytes, at, arrived);
  }

 private:
  struct Read {
    Request request;
    std::vector<std::uint8_t> bytes;
    Time asked;
    bool on_host;
    Time arrival = kNever;
  };

  void answer_arrived() {
    while (!reads_.empty() && reads_.front().arrival <= now()) {
      ++answered_;
      answer(reads_.pop());
    }
    if (!reads_.empty()) arrival_.schedule_by(reads_.front().arrival);
  }

  void answer(const Read& read) {
    const auto& queue = read.request.queue;
    const std::size_t entry_bytes = queue.send_entry_bytes();
    std::vector<typename Rings::SendWork> entries;
    entries.reserve(read.bytes.size() / entry_bytes);
    std::uint32_t index = read.request.index;
    for (std::span rest = read.bytes; !rest.empty(); rest = rest.subspan(entry_bytes)) {
      entries.push_back(rings_.decode_send(rest.first(entry_bytes), queue, index));
      index = queue.ring.next(index);
    }
    const Time checked = decoder_.use(
        now(), port_.params.cycles(entries.size() * port_.params.wqe_fetch.entry_cycles));
    port_.tell(&PathProbe::fetched, read.request.qpn,
               PathProbe::Entries{entries.size(), read.bytes.size(), read.on_host}, read.asked,
               checked);
    read.request.done(std::move(entries), checked);
  }

  PortServices& port_;
  const Rings& rings_;
  Fifo<Read> reads_;
  std::uint64_t answered_ = 0;
  Resource decoder_;
  TimedEvent arrival_{[this] { answer_arrived(); }};
};

}  // namespace hblsim::nic
