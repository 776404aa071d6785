#include "sim/port/wqe_fetch.h"

#include <utility>

namespace hblsim::nic {

WqeFetch::WqeFetch(PortCore& port) : port_(port), arrival_([this] { decode_arrived(); }) {
  port.seams.wqe_fetch.bind(*this);
  port.meter("wqe_fetch", checker_);
}

void WqeFetch::accept(FetchRequest request, Time at) {
  const QueueFacts& queue = request.queue;
  const std::uint32_t count = port_.run_length(queue, request.index, request.available);
  const VirtualAddress first{request.asid, port_.send_entry(request.qpn, queue, request.index)};
  std::vector<std::uint8_t> bytes(std::size_t{count} * queue.send_entry_bytes());

  const std::uint64_t number = answered_ + reads_.size();
  Read& read = reads_.push({std::move(request), std::move(bytes), at, port_.on_host(first)});
  port_.dma.read(first, read.bytes, at, [this, number](Time arrival) {
    reads_[number - answered_].arrival = arrival;
    arrival_.schedule_by(reads_.front().arrival);
  });
}

void WqeFetch::decode_arrived() {
  while (!reads_.empty() && reads_.front().arrival <= now()) {
    const Read read = reads_.pop();
    ++answered_;
    const QueueFacts& queue = read.request.queue;
    const std::size_t entry_bytes = queue.send_entry_bytes();

    std::vector<SendWork> entries;
    entries.reserve(read.bytes.size() / entry_bytes);
    std::uint32_t index = read.request.index;
    for (std::size_t offset = 0; offset < read.bytes.size(); offset += entry_bytes) {
      entries.push_back(port_.rules.decode_send(std::span(read.bytes).subspan(offset, entry_bytes),
                                                queue, index));
      index = queue.ring.next(index);
    }
    const Time checked = checker_.use(
        now(), port_.params.cycles(entries.size() * port_.params.wqe_fetch.entry_cycles));
    port_.card.probes.tell(&PathProbe::fetched, port_.id, read.request.qpn,
                           PathProbe::Entries{entries.size(), read.bytes.size(), read.on_host},
                           read.asked, checked);
    read.request.done(std::move(entries), checked);
  }
  if (!reads_.empty()) arrival_.schedule_by(reads_.front().arrival);
}

}  // namespace hblsim::nic
