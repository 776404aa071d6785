// An rdma_cm_id: its addresses, its route and its connection, as in Linux's cma.c.
#pragma once

#include "driver_shim/kernel/base/call.h"
#include "driver_shim/kernel/cm/connection.h"

namespace hblsim::kernel::cm {

class Channel;
class Manager;

class Id {
 public:
  enum class State : std::uint8_t {
    kIdle,
    kBound,
    kResolvingAddress,
    kAddressResolved,
    kResolvingRoute,
    kRouteResolved,
    kListening,
    kConnecting,  // or connected, or refused
    kDisconnected,
  };

  Id(Manager& manager, Channel& its_channel, std::uint32_t its_handle, std::uint16_t space,
     unsigned qp_type)
      : channel(&its_channel),
        handle(its_handle),
        manager_(manager),
        space_(space),
        qp_type_(qp_type) {}
  ~Id();
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;

  State state() const { return state_; }
  std::uint16_t space() const { return space_; }
  unsigned qp_type() const { return qp_type_; }
  const Address& local() const { return local_; }
  const Address& remote() const { return remote_; }
  // Nothing until it is bound to a device.
  const std::optional<Source>& source() const { return source_; }
  const std::optional<Path>& path() const { return path_; }
  // The service id of its path record.
  std::uint64_t path_service() const { return passive_ ? connection_->service() : 0; }

  void set_traffic_class(std::uint8_t traffic_class) { traffic_class_ = traffic_class; }
  void set_reuse_address(bool reuse);
  void set_family_only(bool only);
  void set_ack_timeout(std::uint8_t timeout);

  void bind(Call& call, const Address& address);
  void listen(Call& call, unsigned backlog);
  // `from` may have no family.
  void resolve_address(Call& call, const Address& from, const Address& to, Time timeout);

  // These need a device.
  void resolve_route();
  void set_path(const ib_path_rec_data& record);
  void connect(const Offer& offer);
  // With no offer, this is rdma_establish.
  void accept(const std::optional<Offer>& offer);
  Connection& connection() const;
  ib_uverbs_qp_attr qp_attributes(QpState state) const;
  // The event that tells of the group.
  Event join(const Address& group) const;

  // Of a listener.
  bool takes(const Address& address) const;
  unsigned backlog() const { return backlog_; }
  // Makes this new id the passive end.
  void adopt(Connection& connection, const Address& local, const Address& remote);

  Channel* channel;
  const std::uint32_t handle;
  std::uint64_t cookie = 0;  // the program's own name for it; a passive id gets one when accepted
  std::uint32_t events_read = 0;

 private:
  void require(State state, std::string_view rule) const;
  void check_port_is_free(const Address& address, bool reuse) const;
  Source choose_source(Call& call, const Address& to) const;
  void post(Event event);
  void own(Connection& connection);
  void later(Time delay, State state, const Event& event);

  Manager& manager_;
  std::uint16_t space_;
  unsigned qp_type_;
  State state_ = State::kIdle;
  Address local_;
  Address remote_;
  std::optional<Source> source_;
  std::optional<Path> path_;
  Connection* connection_ = nullptr;
  bool passive_ = false;
  unsigned backlog_ = 0;

  std::uint8_t traffic_class_ = 0;
  bool reuse_address_ = false;
  std::optional<bool> family_only_;
  std::optional<std::uint8_t> ack_timeout_;

  Cleanup binding_;
  Cleanup work_;
};

}  // namespace hblsim::kernel::cm
