#include "sim/gaudi/patcher.h"

#include <algorithm>
#include <utility>

namespace hblsim::gaudi {
namespace {

namespace patcher = formats::patcher;

QpError check_owner(const RequesterContext& qp, std::uint32_t asid) {
  if (!qp.valid) return QpError::kPatcherInvalidQp;
  if (qp.asid != asid) return QpError::kPatcherAsid;
  return qp.trust != 0 ? QpError::kPatcherTrust : QpError::kNone;
}

}  // namespace

Patcher::Patcher(Port even, Port odd)
    : lanes_{Lane{even}, Lane{odd}}, written_([this](Lane* lane) {
        lane->qps.visit(lane->qpn, now(), [this, lane](RequesterContext& qp, Time at) {
          advance(*lane, qp, at);
          finish_part(at);
        });
      }) {
  for (Lane& lane : lanes_) lane.qps.seams.patcher.bind(*this);
  even.qps.port.meter("patcher", occupancy_);
}

void Patcher::accept(PatcherRequest request, Time at) {
  waiting_.push(std::move(request));
  begin_next(at);
}

void Patcher::begin_next(Time at) {
  if (unfinished_parts_ != 0 || waiting_.empty()) return;
  current_ = waiting_.pop();
  unfinished_parts_ = 1;
  begun_ = std::max(at, free_at_);
  decoded_.schedule_by(begun_ + params_.cycles(params_.patcher.message_cycles));
}

void Patcher::dispatch() {
  const auto id = formats::get<std::uint32_t>(current_.message, patcher::kQp);
  for (Lane& lane : lanes_) {
    const unsigned port = lane.qps.port.id.port;
    if ((current_.macro_ports >> port % 2 & 1) == 0) continue;
    if (!descriptor::concerns(current_.message, port)) continue;
    ++unfinished_parts_;
    lane.qpn = patcher::qpn_on(port, id);
    lane.qps.visit(lane.qpn, now(), [this, &lane](RequesterContext& qp, Time at) {
      if (!patch(lane, qp, at)) finish_part(at);
    });
  }
  finish_part(now());
}

bool Patcher::patch(Lane& lane, RequesterContext& qp, Time at) {
  nic::PortServices& port = lane.qps.port;
  const patcher::Message& message = current_.message;
  const bool sets_rank = descriptor::sets_rank(message);
  // Those messages name no ports, so they reach some on which the QP was never connected.
  if (sets_rank && !qp.valid) return false;
  if (const QpError error = check_owner(qp, current_.asid); error != QpError::kNone) {
    lane.qps.fail(qp, lane.qpn, error, at);
    return false;
  }
  if (sets_rank) descriptor::set_rank(message, port.id.port, qp);
  if (sets_rank || qp.error) return false;

  const QueueFacts queue = lane.qps.queue_of(qp);
  lane.wqe = descriptor::make_wqe(message, port.id.port, qp, queue, lane.qps.rules);
  if (!lane.wqe.refused.empty()) {
    lane.qps.fail(qp, lane.qpn, QpError::kPatcherRefusal, at, lane.wqe.refused);
    return false;
  }
  lane.index = qp.local_pi;
  const Rings& rings = lane.qps.rings;
  const VirtualAddress send{qp.asid, rings.send_entry(lane.qpn, queue, lane.index)};
  lane.on_host = port.on_host(send);
  port.dma.write(send, std::span(lane.wqe.send).first(lane.wqe.send_bytes), at, {});
  port.dma.write({qp.asid, rings.receive_entry(lane.qpn, queue, lane.index)}, lane.wqe.receive, at,
                 [this, &lane](Time end) { written_.push(&lane, end); });
  return true;
}

void Patcher::advance(const Lane& lane, RequesterContext& qp, Time at) {
  // The driver may have rewritten the context while the entries were on their way.
  if (!qp.valid || qp.local_pi != lane.index) return;
  const RingShape ring = lane.qps.rules.ring(qp);
  qp.local_pi = ring.next(lane.index);
  if (lane.wqe.asks_peer) qp.patcher_remote_pi = ring.next(qp.patcher_remote_pi);
  lane.qps.port.tell(&PathProbe::patched, lane.qpn, qp.local_pi,
                     PathProbe::Entries{1, lane.wqe.send_bytes, lane.on_host}, current_.arrived,
                     begun_, at);
  lane.back_pressure.update(qp, lane.qpn, at);
  lane.qps.wake(qp, lane.qpn, at);
}

void Patcher::finish_part(Time at) {
  free_at_ = std::max(free_at_, at);
  if (--unfinished_parts_ != 0) return;
  occupancy_.occupy(begun_, free_at_);
  // The other port's message, if one waits, goes before the next from this one.
  const auto done = std::move(current_.done);
  begin_next(free_at_);
  done(free_at_);
}

}  // namespace hblsim::gaudi
