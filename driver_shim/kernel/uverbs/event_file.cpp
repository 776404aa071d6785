#include "driver_shim/kernel/uverbs/event_file.h"

#include <rdma/ib_user_verbs.h>

namespace hblsim::kernel {

std::string_view name_of(AsyncEvent event) {
  switch (event) {
    case AsyncEvent::kCqError:
      return "CQ_ERR";
    case AsyncEvent::kQpFatal:
      return "QP_FATAL";
    case AsyncEvent::kQpRequestError:
      return "QP_REQ_ERR";
    case AsyncEvent::kQpAccessError:
      return "QP_ACCESS_ERR";
    case AsyncEvent::kCommunicationEstablished:
      return "COMM_EST";
    case AsyncEvent::kSqDrained:
      return "SQ_DRAINED";
    case AsyncEvent::kSrqLimitReached:
      return "SRQ_LIMIT_REACHED";
    case AsyncEvent::kLastWqeReached:
      return "QP_LAST_WQE_REACHED";
    case AsyncEvent::kDeviceFatal:
      return "DEVICE_FATAL";
    case AsyncEvent::kPortActive:
      return "PORT_ACTIVE";
    case AsyncEvent::kPortError:
      return "PORT_ERR";
    case AsyncEvent::kSmChange:
      return "SM_CHANGE";
  }
  return "?";
}

EventFile::EventFile(Machine& machine, const std::string& device, Kind kind)
    : BasicFile(machine, "anon_inode:[infinibandevent]", device), device_(device), kind_(kind) {}

void EventFile::post(AsyncEvent type, std::uint64_t element, EventSource* source) {
  if (closed_) return;
  constexpr std::size_t kMaxUnread = 1 << 18;
  if (events_.size() == kMaxUnread) {
    return machine().log.note(
        "unread-events",
        fmt::format("{}: {} asynchronous events are unread, so later ones are dropped", device_,
                    kMaxUnread));
  }
  events_.push_back({type, element, source});
  if (on_readiness) on_readiness();
}

void EventFile::discard_events_of(const EventSource& source) {
  std::erase_if(events_, [&](const Event& event) { return event.source == &source; });
  if (events_.empty() && !closed_ && !machine().stopping && on_readiness) on_readiness();
}

int EventFile::read(Process& caller, std::uint64_t address, std::uint64_t bytes,
                    std::uint64_t& bytes_read) {
  if (events_.empty()) return EAGAIN;
  const Event event = events_.front();
  const ib_uverbs_async_event_desc description{event.element, static_cast<__u32>(event.type), 0};
  const auto record =
      bytes_of(description)
          .first(kind_ == Kind::kAsync ? sizeof description : sizeof(ib_uverbs_comp_event_desc));
  if (bytes < record.size()) return EINVAL;

  events_.pop_front();
  if (event.source != nullptr) ++event.source->events_read;
  if (events_.empty() && on_readiness) on_readiness();
  if (!machine().facts.channel_adapter &&
      (event.type == AsyncEvent::kPortActive || event.type == AsyncEvent::kPortError)) {
    machine().log.warn("D2",
                       fmt::format("{}: D2: this {} event names {} port {}; the real driver's {}",
                                   caller.name(), name_of(event.type), device_, event.element,
                                   event.element == 1 ? "is lost" : "names the port below"));
  }
  if (!caller.write(address, record)) return EFAULT;
  bytes_read = record.size();
  return 0;
}

void EventFile::close(const std::function<void()>& done) {
  closed_ = true;
  events_.clear();
  done();
}

}  // namespace hblsim::kernel
