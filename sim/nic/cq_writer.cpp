#include "sim/nic/cq_writer.h"

namespace hblsim::nic {

void CqWriter::accept(CqRequest request, Time at) {
  if (const auto* entry = std::get_if<CqAppend>(&request)) return append(*entry, at);
  if (const auto* consumed = std::get_if<CqConsumed>(&request)) {
    queues_[consumed->cq].ci = consumed->ci;
    return;
  }
  const auto& setup = std::get<CqSetup>(request);
  queues_[setup.cq] = {.writer = {setup.ring}};
}

void CqWriter::append(const CqAppend& request, Time at) {
  at = pipeline_.use(at, port_.params.cycles(port_.params.cq_writer.cycles));
  RingWriter& writer = queues_[request.cq].writer;
  if (!writer.enabled()) return request.done(true, writer.pi, at);

  // Signed, so that a consumer index past the producer's does not block the ring for ever.
  const auto unread = static_cast<std::int32_t>(writer.pi - queues_[request.cq].ci);
  if (unread >= static_cast<std::int64_t>(writer.ring.entries)) {
    return request.done(false, writer.pi, at);
  }
  const auto entry = port_.rules.encode_cqe(request.completion);
  const Time left = writer.append(port_.dma, entry, at);
  if (const Completion& completion = request.completion; completion.requester) {
    port_.card.probes.tell(&PathProbe::completed, port_.id, completion.qpn, completion.wqe_index,
                           left);
  }
  ++port_.counters.cqes;
  port_.card.probes.tell(&Probe::cqe, port_.id, request.cq, Probe::Raw(entry), at);
  request.done(true, writer.pi, at);
}

}  // namespace hblsim::nic
