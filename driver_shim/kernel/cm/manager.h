// rdma_cm: the ids, ports and multicast groups of all programs.
#pragma once

#include "driver_shim/kernel/base/id_pool.h"
#include "driver_shim/kernel/base/resource.h"
#include "driver_shim/kernel/cm/agent.h"
#include "driver_shim/kernel/cm/id.h"

namespace hblsim::kernel::cm {

// A program's membership of a multicast group.
struct Membership {
  Id* id;
  std::uint32_t events_read = 0;
  Cleanup work{};
};

class Manager {
 public:
  explicit Manager(Machine& its_machine);

  // The names that the trace and --fault give its commands.
  static std::vector<std::string_view> command_names();

  Id& create(Channel& channel, std::uint16_t space, unsigned qp_type);
  // Null if there is none.
  Id* find(std::uint32_t handle);
  // With it go its events, its groups, and the requests that it has not yet reported.
  void destroy(Id& id);
  void destroy_all_of(const Channel& channel);
  // The ids on a card. One that listens on a wildcard is on each.
  void list_resources(unsigned card, std::vector<NetlinkResource>& into) const;

  // Ports are named by their service ids.
  Cleanup bind(std::uint64_t service, Id& id);
  std::vector<Id*> bound_to(std::uint64_t service) const;
  std::uint16_t free_port(std::uint16_t space);
  // Null if there is none.
  Id* listener(std::uint16_t space, const Address& address) const;

  std::uint32_t join(Id& id, const Address& group, std::uint64_t cookie);
  // Null if there is none.
  Membership* membership(std::uint32_t handle);
  void leave(std::uint32_t handle);

  Machine& machine;
  Agent agent{machine};

 private:
  void take_request(Connection& connection, Event event, PrivateData header);

  std::multimap<std::uint64_t, Id*> bindings_;
  unsigned ports_given_ = 0;
  IdPool id_handles_;
  std::map<std::uint32_t, Id> ids_;
  IdPool membership_handles_;
  std::map<std::uint32_t, Membership> memberships_;
};

}  // namespace hblsim::kernel::cm
