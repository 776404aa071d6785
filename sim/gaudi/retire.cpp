#include "sim/gaudi/retire.h"

#include <algorithm>
#include <utility>

namespace hblsim::gaudi {

Retire::Retire(QpTable& qps, Completions& completions, BackPressure& back_pressure)
    : qps_(qps),
      completions_(completions),
      back_pressure_(back_pressure),
      arrivals_([this](const ReadPtr& read) {
        qps_.visit(read->qpn, now(),
                   [this, read](RequesterContext& qp, Time at) { retire_entries(qp, *read, at); });
      }) {
  completions.on_relief([this](Time at) {
    for (const std::uint32_t qpn : std::exchange(held_, {})) {
      qps_.visit(qpn, at, [this, qpn](RequesterContext& qp, Time when) { poke(qp, qpn, when); });
    }
  });
}

void Retire::poke(RequesterContext& qp, std::uint32_t qpn, Time at) {
  if (qp.retiring || !requester::may_retire(qp)) return;
  if (completions_.congested()) {
    held_.insert(qpn);
    return;
  }
  qp.retiring = true;

  const QueueFacts queue = qps_.queue_of(qp);
  const std::uint32_t count =
      queue.ring.run_length(qp.ci, queue.ring.distance(qp.ci, qp.execution_index),
                            port_.params.wqe_fetch.prefetch_entries);
  // Nobody writes a read endpoint's receive entries, so its send entries give the sizes.
  const bool endpoint = qp.wq_type == formats::wq_type::kRead;
  const std::size_t entry_bytes = endpoint ? queue.send_entry_bytes() : formats::rwqe::kBytes;
  const std::uint64_t address = endpoint ? qps_.rings.send_entry(qpn, queue, qp.ci)
                                         : qps_.rings.receive_entry(qpn, queue, qp.ci);

  const auto read = std::make_shared<Read>(Read{qpn, qp.ci, entry_bytes,
                                                std::vector<std::uint8_t>(count * entry_bytes),
                                                port_.on_host({qp.asid, address})});
  port_.dma.read({qp.asid, address}, read->bytes, at,
                 [this, read](Time arrival) { arrivals_.push(read, arrival); });
}

RetireWork Retire::decode(ChipRules::Raw entry, const QueueFacts& queue,
                          std::uint32_t index) const {
  if (queue.wq_type != formats::wq_type::kRead)
    return qps_.rules.decode_receive(entry, queue, index);
  const SendWork sent = qps_.rules.decode_send(entry, queue, index);
  return {sent.error, sent.verb, sent.wire_bytes};
}

void Retire::retire_entries(RequesterContext& qp, const Read& read, Time at) {
  // The driver may have rewritten the context while the entries were on their way.
  if (!qp.retiring || qp.ci != read.index) return;
  qp.retiring = false;
  const QueueFacts queue = qps_.queue_of(qp);

  for (ChipRules::Raw rest = read.bytes; !rest.empty() && requester::may_retire(qp);
       rest = rest.subspan(read.entry_bytes)) {
    formats::Bytes<formats::swqe::kWideBytes> entry{};
    std::ranges::copy(rest.first(read.entry_bytes), entry.begin());
    const std::uint32_t index = qp.ci;
    const RetireWork work = decode(entry, queue, index);
    if (work.error != QpError::kNone) {
      return qps_.fail(qp, read.qpn, work.error, at, fmt::format("entry {}", index));
    }
    if (!requester::retire(qp, queue.ring, work)) break;
    port_.tell(&PathProbe::retiring, read.qpn,
               PathProbe::Entries{1, read.bytes.size(), read.on_host}, work.signal.cqe);
    complete(qp, read.qpn, index, work, at);
  }
  back_pressure_.update(qp, read.qpn, at);
  qps_.wake(qp, read.qpn, at);
  poke(qp, read.qpn, at);
}

void Retire::complete(const RequesterContext& qp, std::uint32_t qpn, std::uint32_t index,
                      const RetireWork& work, Time at) {
  ++port_.counters.wqes;
  port_.tell(&Probe::retired, qpn, index, at);
  const std::uint32_t result = work.verb == Verb::kFetchAdd ? qp.fetched_value : 0;
  if (work.result_address) {
    const auto& addresses = fetch_add_results.addresses;
    const std::uint64_t address =
        *work.result_address < addresses.size() ? addresses[*work.result_address] : 0;
    if (address != 0) {
      completions_.write_sync_object({static_cast<std::uint32_t>(address), result}, at);
    } else {
      port_.card.log.warn("fetch-add result slot", [&] {
        return fmt::format(
            "{} qp {}: a fetch-add's result slot (sob_fifo) has no address, "
            "and the hbl driver cannot set one; read the result from the CQE",
            port_.name(), qpn);
      });
    }
  }
  completions_.signal(work.signal, qp.cq, {qpn, true, index, work.signal.tag, result}, at);
  if (qp.wq_type != formats::wq_type::kWrite) on_filled_entry_retired(qpn, qp.remote_ci, at);
}

}  // namespace hblsim::gaudi
