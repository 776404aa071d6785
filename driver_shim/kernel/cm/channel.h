// An open /dev/infiniband/rdma_cm: it takes commands by write(), and queues its ids' events.
#pragma once

#include <deque>

#include "driver_shim/kernel/cm/id.h"

namespace hblsim::kernel::cm {

class Channel final : public BasicFile {
 public:
  Channel(Manager& manager, int its_opener);
  ~Channel() override;

  int write(Process& caller, std::uint64_t address, std::uint64_t bytes, bool may_wait) override;
  bool can_poll() const override { return true; }
  bool readable() const override { return !events_.empty(); }

  // A connection request belongs to its listener.
  void post(Id& owner, const Event& event);
  const Event& next_event() const { return events_.front().event; }
  // Counts the next event as read.
  void pop_event();
  std::vector<Event> take_events_of(const Id& owner);
  void discard_join(std::uint32_t membership);
  std::size_t requests_to(const Id& listener) const;

  const int opener;  // a process id

 private:
  struct Entry {
    Id* owner;
    Event event;
  };

  void close(const std::function<void()>& done) override;
  void after_removal() const;

  Manager& manager_;
  std::deque<Entry> events_;
};

}  // namespace hblsim::kernel::cm
