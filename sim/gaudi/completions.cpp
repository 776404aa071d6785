#include "sim/gaudi/completions.h"

#include <algorithm>

namespace hblsim::gaudi {

void Completions::signal(const Signal& signal, std::uint32_t cq, const Completion& completion,
                         Time at) {
  if (signal.sync) write_sync_object(*signal.sync, at);
  if (!signal.cqe) return;
  ++backlog_;
  append(writer_, cq, completion, at);
}

void Completions::write_sync_object(SyncWrite write, Time at) {
  SyncObjects& objects = port_.card.sync_objects;
  if (objects.contains(write.address)) return objects.write(write, at);
  port_.warn("sync object address",
             "register offset {:#x} is not a sync object, and hblsim supports no other target for "
             "a signal; the write is dropped",
             write.address);
}

void Completions::configure(std::uint32_t cq, const formats::regs::Ring& ring) {
  writer_.seam.send(nic::CqSetup{cq, ring}, now());
  make_room(cq);
}

void Completions::store(std::uint32_t slot_cq, unsigned offset,
                        std::span<const std::uint8_t> data) {
  auto& words = registers_[slot_cq];
  const auto end = static_cast<unsigned>(offset + data.size());
  if (end > words.size()) return;
  std::ranges::copy(data, words.begin() + offset);
  const auto consumed = qps_.rules.cq_consumed(slot_cq, formats::get<std::uint32_t>(words, {0, 32}),
                                               formats::get<std::uint32_t>(words, {32, 32}), end);
  if (!consumed) return;
  if (consumed->cq >= formats::regs::kCqs) {
    return port_.warn("CQ number",
                      "a consumer-index store names CQ {}, and is dropped; the CQ number goes in "
                      "the low word and the index in the high one",
                      consumed->cq);
  }
  writer_.seam.send(*consumed, now());
  make_room(consumed->cq);
}

void Completions::on_taken(std::uint32_t /*cq*/, const Completion& /*completion*/,
                           std::uint32_t /*pi*/, Time at) {
  if (backlog_-- != port_.params.cq_writer.backlog_entries) return;
  for (const auto& resume : resumes_) resume(at);
}

void Completions::on_full(std::uint32_t cq, std::uint32_t pi, nic::PortServices& port, Time at) {
  ++port.counters.cq_stalls;
  port.seams.event_queue.send({formats::eqe::Type::kCqError, cq, pi}, at);
}

}  // namespace hblsim::gaudi
