#include "sim/port/cq_writer.h"

namespace hblsim::nic {

void CqWriter::accept(CqRequest request, Time at) {
  if (const auto* entry = std::get_if<CqAppend>(&request)) return append(*entry, at);
  pipeline_.use(at, port_.params.cycles(1));
  if (const auto* consumed = std::get_if<CqConsumed>(&request)) {
    queues_[consumed->cq].ci = consumed->ci;
    return;
  }
  const auto& setup = std::get<CqSetup>(request);
  queues_[setup.cq] = {{setup.ring}};
}

void CqWriter::append(const CqAppend& request, Time at) {
  at = pipeline_.use(at, port_.params.cycles(port_.params.cq_writer.cycles));
  CqRing& writer = queues_[request.cq];
  if (!writer.enabled()) return request.done(true, writer.pi, at);
  if (writer.full()) return request.done(false, writer.pi, at);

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
