#include "driver_shim/kernel/hbl/driver.h"

#include "driver_shim/kernel/hbl/qp.h"

namespace hblsim::kernel {
namespace {

namespace regs = formats::regs;
namespace eqe = formats::eqe;

// The driver passes on no more from one reading of a ring.
constexpr std::uint32_t kMaxEventsAtOnce = 255;

}  // namespace

GaudiDriver::GaudiDriver(Board& board, ComputeDevice& compute, Sysfs& sysfs)
    : RdmaDriver(board, sysfs),
      compute_(compute),
      wq_pool_(board.wq_pool()),
      draining_([this](Draining qp) { end_drain(qp); }) {}

void GaudiDriver::boot() {
  event_rings().start(board());
  for (unsigned port = 0; port < regs::kPorts; ++port) {
    board().link.port(port).write(regs::kPortSetup, idle_port_setup(board(), port));
  }
}

Context& GaudiDriver::open_context(Call& call,
                                   const formats::abi::hbl::GetContextRequest& request) {
  if (context_) {
    refuse(EBUSY, "a card takes one context at a time, and this one {}; use another card",
           on_closed_ ? "still drains its last" : "has one");
  }
  context_ = std::make_unique<Context>(*this, call, request);
  return *context_;
}

void GaudiDriver::close_context(std::function<void()> done) {
  if (ResourceTracker& resources = machine().resources; !resources.object_leaks_ignored()) {
    resources.report_leaks("objects", "never destroyed on " + name(), context_->objects().list());
  }
  context_->objects().clear();
  if (draining_.empty()) {
    context_.reset();
    return done();
  }
  on_closed_ = std::move(done);
  machine().drain_waits.begin_wait();
}

void GaudiDriver::drain(Port& port, std::uint32_t qpn) {
  draining_.push({&port, qpn}, now() + machine().params.qp_drain);
}

void GaudiDriver::end_drain(Draining qp) {
  qp.port->free_qp(qp.qpn);
  if (!on_closed_ || !draining_.empty()) return;
  context_.reset();
  machine().drain_waits.end_wait();
  std::exchange(on_closed_, {})();
}

void GaudiDriver::handle_events(unsigned port) {
  const std::vector<EventRings::Event> events = event_rings().take(port);
  for (std::size_t count = 0; count < events.size(); ++count) {
    const auto [type, subject, data] = events[count];
    if (type == eqe::Type::kLinkChange) sysfs().update_port(board(), port);

    Port* const set_up = context_ && !on_closed_ ? context_->find_port(port + 1) : nullptr;
    if (set_up == nullptr) continue;
    if (count >= kMaxEventsAtOnce) {
      machine().log.warn("lost-events", fmt::format("{}: the driver drops events past {} at once",
                                                    set_up->name(), kMaxEventsAtOnce));
      continue;
    }
    dispatch(*set_up, type, subject, data);
  }
}

void GaudiDriver::dispatch(Port& port, eqe::Type type, std::uint32_t subject, std::uint32_t data) {
  const auto post = [&](AsyncEvent event, std::uint64_t element) {
    machine().log.print(Topic::kEvent, "{}: {}, element {:#x}", port.name(), name_of(event),
                        element);
    if (context_->async_events) context_->async_events->post(event, element);
  };
  switch (type) {
    case eqe::Type::kCqError:
      if (const auto cq = port.live_cq(subject & 0xFFFF)) {
        machine().log.print(Topic::kEvent, "{} CQ {}: CQ_ERR", port.name(), cq->number);
        cq->owner->post(AsyncEvent::kCqError);
      }
      return;
    case eqe::Type::kQpError:
      return handle_qp_error(port, subject & 0xFF'FFFF, data);
    case eqe::Type::kLinkChange:
      // The network stack reports an external port's carrier.
      if (port.external()) return;
      return post(data != 0 ? AsyncEvent::kPortActive : AsyncEvent::kPortError, port.ib_port());
    case eqe::Type::kFifoOverrun:
      return post(AsyncEvent::kDeviceFatal,
                  port.index() | (subject + (machine().facts.fifo_events_give_id ? 1 : 0)) << 16);
    case eqe::Type::kCcqEntry:
      return post(AsyncEvent::kSmChange, port.index() | subject << 16);
    default:
      return;  // no Gaudi raises the others
  }
}

void GaudiDriver::handle_qp_error(Port& port, std::uint32_t qpn, std::uint32_t syndrome) {
  const std::string where = fmt::format("{} QP {}", port.name(), qpn);
  const auto found = port.qps().find(qpn);
  if (found == port.qps().end()) {
    return machine().log.warn(
        "no-such-qp", fmt::format("{}: error {:#x} is reported to nobody, as there is no such QP",
                                  where, syndrome));
  }
  HardwareQp& qp = *found->second;
  if (qp.owner() == nullptr) return;

  const DriverFacts& facts = machine().facts;
  if (syndrome == facts.timeout_syndrome && qp.retry_adaptively()) {
    return machine().log.print(Topic::kEvent, "{}: restarted with a longer timeout", where);
  }
  const AsyncEvent event =
      facts.is_request_error(syndrome) ? AsyncEvent::kQpRequestError : AsyncEvent::kQpFatal;
  machine().log.print(Topic::kEvent, "{}: {}, syndrome {:#x}", where, name_of(event), syndrome);
  if (const auto stale = context_->reset_qps.find({port.ib_port(), qpn});
      stale != context_->reset_qps.end()) {
    machine().log.warn("D4", fmt::format("{}: D4: the real driver may give this {} to {}, which "
                                         "had the number before it was reset",
                                         where, name_of(event), stale->second->name()));
  }
  qp.owner()->fail(event, syndrome);
}

}  // namespace hblsim::kernel
