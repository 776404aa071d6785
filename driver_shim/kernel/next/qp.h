// Queue pairs.
#pragma once

#include <rdma/ib_user_ioctl_verbs.h>

#include <set>

#include "driver_shim/kernel/base/gids.h"
#include "driver_shim/kernel/next/queues.h"
#include "driver_shim/kernel/uverbs/qp_states.h"

namespace hblsim::kernel::next {

// Checks an address as the RDMA core does for RoCE, and finds the neighbour. `subject` is
// the QP or AH, for messages.
Destination resolve_address(Call& call, const NextDriver& device, const std::string& subject,
                            const ib_uverbs_qp_dest& address);

// Nothing unless the GID is a multicast group's. An IPv6 group has no `ipv4`.
std::optional<Destination> multicast_group(const Gid& gid);

inline constexpr std::uint32_t kRequesterAttributes =
    mask_of({"RETRY_CNT", "RNR_RETRY", "MAX_QP_RD_ATOMIC"});
inline constexpr std::uint32_t kResponderAttributes =
    mask_of({"MAX_DEST_RD_ATOMIC", "MIN_RNR_TIMER"});

// The transitions of a type, besides those to RESET and ERR.
std::vector<Transition> transitions_of(regs::QpType type);

// A QP on the card. One that receives XRC may outlive the context that created it, and uses nothing
// of a context's.
class QueuePair : public std::enable_shared_from_this<QueuePair> {
 public:
  // What a type has no use for is null.
  struct Creation {
    regs::QpType type;
    Pd* pd = nullptr;
    Cq* send_cq = nullptr;
    Cq* receive_cq = nullptr;
    ReceiveQueue* srq = nullptr;
    Xrcd* xrcd = nullptr;
    ib_uverbs_qp_cap capacities{};
    bool signal_all = false;
  };

  QueuePair(Context& context, const Creation& creation);
  ~QueuePair();

  std::string name() const { return fmt::format("QP {}", number()); }
  std::uint32_t number() const { return number_.value; }
  regs::QpType type() const { return static_cast<regs::QpType>(fixed_.type); }
  std::uint64_t xrc_domain() const { return fixed_.xrc_domain; }
  const ib_uverbs_qp_cap& capacities() const { return capacities_; }
  abi::CreateQpReply describe() const;

  // A refusal changes nothing.
  void modify(Call& call, ib_uverbs_modify_qp given);
  ib_uverbs_query_qp_resp query() const;

  // A second attachment to a group changes nothing.
  void attach(const Gid& group);
  void detach(const Gid& group);
  bool is_attached() const { return !groups_.empty(); }

  // Every handle gets every event.
  Cleanup subscribe(EventSource& source);
  void post(AsyncEvent event);

 private:
  regs::QpStatus status() const;
  void write_setup() const;
  void write_membership(const Gid& group, bool attached) const;
  void move_groups(unsigned port);

  NextDriver& device_;
  std::vector<Cleanup> uses_;
  Number number_;
  Ring send_ring_;
  std::optional<ReceiveQueue> own_receive_queue_;
  ib_uverbs_qp_cap capacities_{};
  regs::QpSetup fixed_{};             // the fields that creation decides
  ib_uverbs_modify_qp attributes_{};  // all that were given since RESET
  Destination destination_{};
  bool notify_when_drained_ = false;
  std::set<Gid> groups_;
  unsigned groups_port_ = 0;  // the hardware's; the QP's latest
  std::vector<EventSource*> sources_;
};

// A context's handle on a QP, from ibv_create_qp or ibv_open_qp.
class Qp : public Object {
 public:
  static constexpr std::string_view kKind = "QP";

  // `xrcd` is null unless the QP receives XRC.
  Qp(std::shared_ptr<QueuePair> pair, Xrcd* xrcd, const EventTarget& target)
      : xrcd_use_(xrcd != nullptr ? xrcd->use() : Cleanup()),
        pair_(std::move(pair)),
        events_(target.events, target.cookie),
        subscription_(pair_->subscribe(events_)) {}

  std::string name() const override { return pair_->name(); }
  QueuePair& pair() const { return *pair_; }
  std::uint32_t events_read() const { return events_.events_read; }
  void before_destroy(Call& /*call*/) override {
    if (pair_->is_attached()) refuse(EBUSY, "{} is in a multicast group; detach it first", name());
  }

 private:
  Cleanup xrcd_use_;
  std::shared_ptr<QueuePair> pair_;
  EventSource events_;
  Cleanup subscription_;
};

}  // namespace hblsim::kernel::next
