#pragma once

#include <deque>
#include <memory>

#include "driver_shim/kernel/base/call.h"

namespace hblsim::kernel {

// The kernel's ib_event_type, which no user header has.
enum class AsyncEvent : std::uint8_t {
  kCqError = 0,
  kQpFatal = 1,
  kQpRequestError = 2,
  kQpAccessError = 3,
  kCommunicationEstablished = 4,
  kSqDrained = 5,
  kDeviceFatal = 8,
  kPortActive = 9,
  kPortError = 10,
  kSmChange = 13,
  kSrqLimitReached = 15,
  kLastWqeReached = 16,
};

std::string_view name_of(AsyncEvent event);

class EventSource;

// A context's asynchronous events, or a completion channel, which Gaudi's driver never fires.
class EventFile : public BasicFile {
 public:
  enum class Kind : std::uint8_t { kAsync, kCompletion };

  EventFile(Machine& machine, const std::string& device, Kind kind);

  Kind kind() const { return kind_; }

  // `source` is null for a port or the device.
  void post(AsyncEvent type, std::uint64_t element, EventSource* source = nullptr);
  void discard_events_of(const EventSource& source);

  int read(Process& caller, std::uint64_t address, std::uint64_t bytes,
           std::uint64_t& bytes_read) override;
  bool readable() const override { return !events_.empty(); }

 private:
  struct Event {
    AsyncEvent type;
    std::uint64_t element;
    EventSource* source;
  };

  void close(const std::function<void()>& done) override;

  std::string device_;
  Kind kind_;
  bool closed_ = false;
  std::deque<Event> events_;
};

// A CQ's or QP's end of the event queue. Only events that were read count, since libibverbs
// destroys an object by waiting until that many are acknowledged.
class EventSource {
 public:
  // `file` may be null; `cookie` is the program's own name for the object.
  EventSource(std::shared_ptr<EventFile> file, std::uint64_t cookie)
      : file_(std::move(file)), cookie_(cookie) {}
  ~EventSource() {
    if (file_) file_->discard_events_of(*this);
  }
  EventSource(const EventSource&) = delete;
  EventSource& operator=(const EventSource&) = delete;

  void post(AsyncEvent type) {
    if (file_) file_->post(type, cookie_, this);
  }
  // To a completion channel, whose events have no type.
  void post_completion() { post({}); }

  std::uint32_t events_read = 0;

 private:
  std::shared_ptr<EventFile> file_;
  std::uint64_t cookie_;
};

}  // namespace hblsim::kernel
