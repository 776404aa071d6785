#include "driver_shim/kernel/cm/channel.h"

#include "driver_shim/kernel/base/sysfs.h"
#include "driver_shim/kernel/cm/manager.h"

namespace hblsim::kernel::cm {

Channel::Channel(Manager& manager, int its_opener)
    : BasicFile(manager.machine, std::string(kRdmaCmNode), "rdma_cm"),
      opener(its_opener),
      manager_(manager) {}

// A file that is still open when the run ends is never released.
Channel::~Channel() {
  on_readiness = {};
  manager_.destroy_all_of(*this);
}

void Channel::close(const std::function<void()>& done) {
  manager_.destroy_all_of(*this);
  done();
}

void Channel::post(Id& owner, const Event& event) {
  events_.push_back({&owner, event});
  if (on_readiness) on_readiness();
}

void Channel::after_removal() const {
  if (events_.empty() && on_readiness) on_readiness();
}

void Channel::pop_event() {
  const auto& [owner, event] = events_.front();
  ++owner->events_read;
  if (type_of(event) == EventType::kMulticastJoin) ++manager_.membership(event.id)->events_read;
  events_.pop_front();
  after_removal();
}

std::vector<Event> Channel::take_events_of(const Id& owner) {
  std::vector<Event> taken;
  for (const Entry& entry : events_) {
    if (entry.owner == &owner) taken.push_back(entry.event);
  }
  std::erase_if(events_, [&](const Entry& entry) { return entry.owner == &owner; });
  after_removal();
  return taken;
}

void Channel::discard_join(std::uint32_t membership) {
  std::erase_if(events_, [&](const Entry& entry) {
    return type_of(entry.event) == EventType::kMulticastJoin && entry.event.id == membership;
  });
  after_removal();
}

std::size_t Channel::requests_to(const Id& listener) const {
  return std::ranges::count(events_, &listener, &Entry::owner);
}

}  // namespace hblsim::kernel::cm
