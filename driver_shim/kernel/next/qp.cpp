#include "driver_shim/kernel/next/qp.h"

#include <linux/capability.h>

namespace hblsim::kernel::next {
namespace {

constexpr std::uint32_t kPsnMask = 0xFF'FFFF;

// The attributes that the mask names, over those that the QP has.
ib_uverbs_modify_qp merged(ib_uverbs_modify_qp to, const ib_uverbs_modify_qp& from) {
  const auto take = [&]<class T>(std::uint32_t bit, std::string_view name, T& field, T value,
                                 std::uint64_t least, std::uint64_t most) {
    if ((from.attr_mask & bit) == 0) return;
    check_range(name, value, least, most);
    field = value;
  };
  constexpr std::uint32_t kAny = 0xFFFF'FFFF;
  constexpr unsigned kReads = hw::kMaxReadsAndAtomics;
  take(mask_of({"ACCESS_FLAGS"}), "qp_access_flags", to.qp_access_flags, from.qp_access_flags, 0,
       kAny);
  take(mask_of({"PKEY_INDEX"}), "pkey_index", to.pkey_index, from.pkey_index, 0, 0);
  take(mask_of({"PORT"}), "port_num", to.port_num, from.port_num, 1, formats::regs::kPorts);
  take(mask_of({"QKEY"}), "qkey", to.qkey, from.qkey, 0, kAny);
  take(mask_of({"PATH_MTU"}), "path_mtu", to.path_mtu, from.path_mtu, 1, kMtu4096);
  take(mask_of({"TIMEOUT"}), "timeout", to.timeout, from.timeout, 0, 31);
  take(mask_of({"RETRY_CNT"}), "retry_cnt", to.retry_cnt, from.retry_cnt, 0, 7);
  take(mask_of({"RNR_RETRY"}), "rnr_retry", to.rnr_retry, from.rnr_retry, 0, 7);
  take(mask_of({"MIN_RNR_TIMER"}), "min_rnr_timer", to.min_rnr_timer, from.min_rnr_timer, 0, 31);
  take(mask_of({"RQ_PSN"}), "rq_psn", to.rq_psn, from.rq_psn & kPsnMask, 0, kAny);
  take(mask_of({"SQ_PSN"}), "sq_psn", to.sq_psn, from.sq_psn & kPsnMask, 0, kAny);
  take(mask_of({"DEST_QPN"}), "dest_qp_num", to.dest_qp_num, from.dest_qp_num, 0, kPsnMask);
  take(mask_of({"MAX_QP_RD_ATOMIC"}), "max_rd_atomic", to.max_rd_atomic, from.max_rd_atomic, 0,
       kReads);
  take(mask_of({"MAX_DEST_RD_ATOMIC"}), "max_dest_rd_atomic", to.max_dest_rd_atomic,
       from.max_dest_rd_atomic, 0, kReads);
  if ((from.attr_mask & qp_attr::kAddressVector) != 0) to.dest = from.dest;
  return to;
}

}  // namespace

QueuePair::QueuePair(Context& context, const Creation& creation)
    : device_(context.device()), number_(device_.qps.take(*this)) {
  fixed_ = {.qpn = number(), .type = static_cast<unsigned>(creation.type), .asid = kEmptyAsid};
  if (creation.xrcd != nullptr) {
    fixed_.xrc_domain = creation.xrcd->number();
    return;
  }

  const ib_uverbs_qp_cap& asked = creation.capacities;
  check_range("max_send_wr", asked.max_send_wr, 0, kMaxWorkRequests);
  check_range("max_send_sge", asked.max_send_sge, 0, hw::kMaxSges);
  // No query gives this limit, so libraries search for it, with larger and larger throwaway QPs.
  const bool searching = asked.max_inline_data / 2 <= context.last_qp.inline_bytes &&
                         device_.qps.find(context.last_qp.number) == nullptr;
  if (searching && asked.max_inline_data > hw::kMaxInlineBytes) answer_with(EINVAL);
  check_range("max_inline_data", asked.max_inline_data, 0, hw::kMaxInlineBytes);
  context.last_qp = {number(), asked.max_inline_data};
  for (Object* used :
       std::array<Object*, 4>{creation.pd, creation.send_cq, creation.receive_cq, creation.srq}) {
    if (used != nullptr) uses_.push_back(used->use());
  }

  // Under tag matching the send ring is the card's, which needs two entries for a rendezvous.
  const auto tags =
      static_cast<std::uint32_t>(creation.srq != nullptr ? creation.srq->setup().max_tags : 0);
  // Soft-RoCE frees a datagram's entry as it is posted, so programs get by with asking for one.
  constexpr std::uint32_t kFewestDatagrams = 16;
  const std::uint32_t sends =
      std::max(asked.max_send_wr, creation.type == regs::QpType::kUd ? kFewestDatagrams : 0);
  send_ring_ = context.make_ring(tags != 0 ? 2 * tags : sends, sizeof(hw::SendWqe),
                                 "the send ring of " + name());
  if (tags != 0) {
    send_ring_.mmap = {};
  } else {
    capacities_ = {.max_send_wr = send_ring_.entries,
                   .max_send_sge = hw::kMaxSges,
                   .max_inline_data = hw::kMaxInlineBytes};
  }

  if (creation.srq != nullptr) {
    fixed_.receive_queue = creation.srq->number();
  } else if (creation.receive_cq != nullptr) {
    check_range("max_recv_wr", asked.max_recv_wr, 0, kMaxWorkRequests);
    check_range("max_recv_sge", asked.max_recv_sge, 0, hw::kMaxSges);
    own_receive_queue_.emplace(context, ReceiveQueue::Creation{*creation.pd, asked.max_recv_wr});
    fixed_.receive_queue = own_receive_queue_->number();
    capacities_.max_recv_wr = own_receive_queue_->describe().receive.entries;
    capacities_.max_recv_sge = hw::kMaxSges;
  }
  fixed_.user = context.user();
  fixed_.asid = creation.pd->asid();
  fixed_.send_address = send_ring_.memory.bus_address;
  fixed_.send_entries = send_ring_.entries;
  fixed_.signal_all = creation.signal_all;
  fixed_.send_cq = creation.send_cq->number();
  fixed_.receive_cq = creation.receive_cq != nullptr ? creation.receive_cq->number() : 0;
}

QueuePair::~QueuePair() {
  while (is_attached()) detach(Gid(*groups_.begin()));
  if (attributes_.qp_state == 0) return;
  attributes_.qp_state = 0;
  write_setup();
}

abi::CreateQpReply QueuePair::describe() const {
  return {send_ring_.describe(number()),
          own_receive_queue_ ? own_receive_queue_->describe().receive : abi::Ring{}};
}

// The card knows a QP only outside RESET.
regs::QpStatus QueuePair::status() const {
  if (attributes_.qp_state == 0) return {};
  device_.registers().write(regs::kQpSelect, {number()});
  return device_.registers().read(regs::kQpStatus);
}

void QueuePair::write_setup() const {
  const ib_uverbs_modify_qp& from = attributes_;
  regs::QpSetup setup = fixed_;
  setup.port = from.port_num - 1;
  setup.state = from.qp_state;
  setup.qkey = from.qkey;
  setup.access = from.qp_access_flags;
  setup.destination_qpn = from.dest_qp_num;
  setup.destination_mac = destination_.mac;
  setup.destination_ipv4 =
      device_.has(abi::capability::kTrafficClass)
          ? regs::with_traffic_class(destination_.ipv4, from.dest.traffic_class,
                                     from.dest.hop_limit)
          : destination_.ipv4;
  setup.destination_ipv4 |= place(regs::kIpKinds, destination_.ip_kinds.bits);
  setup.mtu_bytes =
      128U << (from.path_mtu != 0 ? from.path_mtu : device_.board().active_mtu(from.port_num - 1));
  setup.send_psn = from.sq_psn;
  setup.receive_psn = from.rq_psn;
  setup.timeout = from.timeout;
  setup.retry_count = from.retry_cnt;
  setup.rnr_retry = from.rnr_retry;
  setup.min_rnr_timer = from.min_rnr_timer;
  setup.max_reads_and_atomics = regs::with_read_limits(from.max_rd_atomic, from.max_dest_rd_atomic);
  device_.registers().write(regs::kQpSetup, setup);
}

void QueuePair::modify(Call& call, ib_uverbs_modify_qp given) {
  // As the core does, so that a program may treat both ends of XRC like RC.
  const auto type = static_cast<regs::QpType>(fixed_.type);
  if (type == regs::QpType::kXrcSend) given.attr_mask &= ~kResponderAttributes;
  if (type == regs::QpType::kXrcReceive) given.attr_mask &= ~kRequesterAttributes;

  const auto has = [&](std::uint32_t bit) { return (given.attr_mask & bit) != 0; };
  if (has(mask_of({"QKEY"})) && given.qkey >> 31 != 0 &&
      !call.caller().has_capability(CAP_NET_RAW)) {
    refuse(EPERM, "qkey {:#x} has its top bit set, which needs CAP_NET_RAW", given.qkey);
  }
  const regs::QpStatus before = status();
  const auto from = static_cast<QpState>(before.state);
  const auto to = has(qp_attr::kState) ? static_cast<QpState>(given.qp_state) : from;
  check_transition(name(), from, to, given.attr_mask, transitions_of(type));
  if (has(qp_attr::kCurrentState) && given.cur_qp_state != before.state) {
    refuse(EINVAL, "{}: cur_qp_state must be {}, the state that it is in", name(), name_of(from));
  }
  if (from == QpState::kSqd && to <= QpState::kSqd && to != QpState::kReset &&
      before.draining != 0) {
    refuse(EINVAL, "{} is still draining; wait for IBV_EVENT_SQ_DRAINED", name());
  }

  if (has(qp_attr::kPort)) check_range("port_num", given.port_num, 1, device_.board().ports());
  ib_uverbs_modify_qp wanted = merged(attributes_, given);
  wanted.qp_state = static_cast<std::uint8_t>(to);
  if (has(qp_attr::kAddressVector)) {
    if (given.dest.port_num != wanted.port_num) {
      refuse(EINVAL, "{}: ah_attr.port_num {} must be the QP's own port, {}", name(),
             given.dest.port_num, wanted.port_num);
    }
    destination_ = resolve_address(call, device_, name(), given.dest);
  }
  if (from == QpState::kRts && to == QpState::kSqd) {
    notify_when_drained_ = has(mask_of({"EN_SQD_ASYNC_NOTIFY"})) && given.en_sqd_async_notify != 0;
  }
  if (from == QpState::kReset && to == QpState::kReset) return;

  if (from == QpState::kInit && wanted.port_num != attributes_.port_num) {
    // The card moves a QP only through RESET, which leaves its receive queue alone.
    attributes_.qp_state = 0;
    write_setup();
  }
  attributes_ = wanted;
  write_setup();
  if (to == QpState::kInit) move_groups(wanted.port_num - 1U);
  if (to != QpState::kReset) return;
  attributes_ = {};
  if (own_receive_queue_) own_receive_queue_->restart();
}

ib_uverbs_query_qp_resp QueuePair::query() const {
  const regs::QpStatus now = status();
  const ib_uverbs_modify_qp& from = attributes_;
  return {.dest = from.dest,
          .max_send_wr = capacities_.max_send_wr,
          .max_recv_wr = capacities_.max_recv_wr,
          .max_send_sge = capacities_.max_send_sge,
          .max_recv_sge = capacities_.max_recv_sge,
          .max_inline_data = capacities_.max_inline_data,
          .qkey = from.qkey,
          .rq_psn = static_cast<std::uint32_t>(now.receive_psn),
          .sq_psn = static_cast<std::uint32_t>(now.send_psn),
          .dest_qp_num = from.dest_qp_num,
          .qp_access_flags = from.qp_access_flags,
          .qp_state = static_cast<std::uint8_t>(now.state),
          .cur_qp_state = static_cast<std::uint8_t>(now.state),
          .path_mtu = from.path_mtu,
          .sq_draining = now.draining != 0,
          .max_rd_atomic = from.max_rd_atomic,
          .max_dest_rd_atomic = from.max_dest_rd_atomic,
          .min_rnr_timer = from.min_rnr_timer,
          .port_num = from.port_num,
          .timeout = from.timeout,
          .retry_cnt = from.retry_cnt,
          .rnr_retry = from.rnr_retry,
          .sq_sig_all = fixed_.signal_all != 0};
}

void QueuePair::write_membership(const Gid& group, bool attached) const {
  const std::uint64_t mac = multicast_group(group).value_or(Destination{}).mac;
  device_.registers().write(regs::kMulticastSetup, {groups_port_, number(), attached, mac, group});
}

void QueuePair::move_groups(unsigned port) {
  if (port == groups_port_) return;
  for (const Gid& group : groups_) write_membership(group, false);
  groups_port_ = port;
  for (const Gid& group : groups_) write_membership(group, true);
}

void QueuePair::attach(const Gid& group) {
  if (groups_.contains(group)) return;
  device_.require(abi::capability::kMulticast, "ibv_attach_mcast");
  if (static_cast<regs::QpType>(fixed_.type) != regs::QpType::kUd) {
    refuse(EINVAL, "{} must be a UD QP to join a multicast group", name());
  }
  if (!multicast_group(group)) {
    refuse(EINVAL, "gid {} must be a multicast address, such as ::ffff:239.0.0.1",
           to_string(group));
  }
  auto& sizes = device_.group_sizes;
  if (!sizes.contains(group)) require_room(sizes.size(), kMaxGroups, "multicast groups");
  require_room(sizes[group], kMaxGroupMembers, "places in this multicast group");
  ++sizes[group];
  groups_.insert(group);
  write_membership(group, true);
}

void QueuePair::detach(const Gid& group) {
  if (groups_.erase(group) == 0) {
    refuse(EINVAL, "{} is not attached to {}", name(), to_string(group));
  }
  if (--device_.group_sizes[group] == 0) device_.group_sizes.erase(group);
  write_membership(group, false);
}

Cleanup QueuePair::subscribe(EventSource& source) {
  sources_.push_back(&source);
  return Cleanup([this, &source] { std::erase(sources_, &source); });
}

void QueuePair::post(AsyncEvent event) {
  if (event == AsyncEvent::kSqDrained && !notify_when_drained_) return;
  for (EventSource* source : sources_) source->post(event);
}

}  // namespace hblsim::kernel::next
