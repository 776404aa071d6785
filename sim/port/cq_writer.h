#pragma once

#include <map>

#include "sim/port/port_services.h"
#include "sim/port/ring_writer.h"

namespace hblsim::nic {

// By CQ number. Each of a Gaudi's ports has its own, and the ports of `next` share theirs.
using CqRings = std::map<std::uint32_t, CqRing>;

// Keeps each CQ's indices, and writes a CQE and then the producer index. It never overwrites.
template <class Rings>
class CqWriter : public Callee<BasicCqRequest<Rings>> {
 public:
  using Request = BasicCqRequest<Rings>;

  CqWriter(PortServices& its_port, Seam<Request>& its_seam, const Rings& rings, CqRings& cqs)
      : port(its_port), seam(its_seam), rings_(rings), cqs_(cqs) {
    seam.bind(*this);
    port.meter("cq_writer", pipeline_);
  }

  void accept(Request request, Time at) override {
    if (const auto* entry = std::get_if<BasicCqAppend<Rings>>(&request)) return append(*entry, at);
    pipeline_.use(at, port.params.cycles(1));
    if (const auto* consumed = std::get_if<CqConsumed>(&request)) {
      cqs_[consumed->cq].ci = consumed->ci;
    } else if (const auto* setup = std::get_if<CqSetup>(&request)) {
      cqs_[setup->cq] = {{setup->ring}};
    }
  }

  PortServices& port;
  Seam<Request>& seam;

 private:
  void append(const BasicCqAppend<Rings>& request, Time at) {
    at = pipeline_.use(at, port.params.cycles(port.params.cq_writer.cycles));
    CqRing& cq = cqs_[request.cq];
    const auto& completion = request.completion;
    if (!cq.enabled() || Rings::orphaned(completion)) return request.done(true, cq.pi, at);
    if (cq.full()) return request.done(false, cq.pi, at);

    const auto entry = rings_.encode_cqe(completion, at);
    const Time left = cq.append(port.dma, entry, at);
    if (completion.requester) {
      port.tell(&PathProbe::completed, completion.qpn, completion.wqe_index, left);
    }
    ++port.counters.cqes;
    port.tell(&Probe::cqe, request.cq, Probe::Raw(entry), at);
    request.done(true, cq.pi, at);
  }

  const Rings& rings_;
  CqRings& cqs_;
  Resource pipeline_;
};

}  // namespace hblsim::nic
