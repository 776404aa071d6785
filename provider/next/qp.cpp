#include "provider/next/qp.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>

#include <algorithm>

#include "provider/common/qp_attr.h"

namespace hblsim::provider::next {
namespace {

ibv_ah_attr to_verbs(const ib_uverbs_qp_dest& from) {
  ibv_ah_attr to{{{}, from.flow_label, from.sgid_index, from.hop_limit, from.traffic_class},
                 from.dlid,
                 from.sl,
                 from.src_path_bits,
                 from.static_rate,
                 from.is_global,
                 from.port_num};
  std::ranges::copy(from.dgid, to.grh.dgid.raw);
  return to;
}

}  // namespace

Qp::Qp(Context& owner, void* user_context, ibv_qp_type type) : context_(owner) {
  qp_base = {.context = owner.verbs(),
             .qp_context = user_context,
             .state = IBV_QPS_RESET,
             .qp_type = type,
             .mutex = PTHREAD_MUTEX_INITIALIZER,
             .cond = PTHREAD_COND_INITIALIZER};
}

Qp::Qp(Context& owner, ibv_qp_init_attr_ex& attr) : Qp(owner, attr.qp_context, attr.qp_type) {
  const auto has = [&](std::uint32_t bit) { return (attr.comp_mask & bit) != 0; };
  if (has(~std::uint32_t{IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
                         IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS}) ||
      (has(IBV_QP_INIT_ATTR_CREATE_FLAGS) && attr.create_flags != 0)) {
    throw Error{EOPNOTSUPP, "the NIC has no creation flags, TSO or receive-side scaling"};
  }
  const std::uint64_t operations = has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) ? attr.send_ops_flags : 0;
  const bool only_receives = attr.qp_type == IBV_QPT_XRC_RECV;
  if (!only_receives && (operations & ~operations_of(attr.qp_type)) != 0) {
    throw Error{EOPNOTSUPP, "send_ops_flags has an operation that this type of QP lacks"};
  }

  ibv_qp_cap granted{};
  abi::CreateQpReply rings{};
  Command command(UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE);
  command.in(UVERBS_ATTR_CREATE_QP_USER_HANDLE, reinterpret_cast<std::uintptr_t>(&qp_base))
      .in(UVERBS_ATTR_CREATE_QP_CAP, attr.cap)
      .constant(UVERBS_ATTR_CREATE_QP_TYPE, attr.qp_type)
      .in(UVERBS_ATTR_CREATE_QP_FLAGS, attr.sq_sig_all != 0 ? IB_UVERBS_QP_CREATE_SQ_SIG_ALL : 0)
      .in(UVERBS_ATTR_UHW_IN, abi::CreateQpRequest{capabilities_for(operations)})
      .out(UVERBS_ATTR_CREATE_QP_RESP_CAP, granted)
      .out(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, qp_base.qp_num)
      .out(UVERBS_ATTR_UHW_OUT, rings);
  const auto use = [&]<class T>(std::uint16_t id, T*& field, T* object) {
    field = object;
    if (object != nullptr) command.handle(id, object->handle);
  };
  if (only_receives) {
    if (has(IBV_QP_INIT_ATTR_XRCD) && attr.xrcd != nullptr) {
      command.handle(UVERBS_ATTR_CREATE_QP_XRCD_HANDLE,
                     static_cast<Xrcd*>(attr.xrcd)->kernel_handle());
    }
  } else {
    use(UVERBS_ATTR_CREATE_QP_PD_HANDLE, qp_base.pd, has(IBV_QP_INIT_ATTR_PD) ? attr.pd : nullptr);
    use(UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, qp_base.send_cq, attr.send_cq);
    if (attr.qp_type != IBV_QPT_XRC_SEND) {
      use(UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, qp_base.recv_cq, attr.recv_cq);
      use(UVERBS_ATTR_CREATE_QP_SRQ_HANDLE, qp_base.srq, attr.srq);
    }
  }
  qp_base.handle = adopt(owner, UVERBS_OBJECT_QP,
                         command.create(owner.kernel().fd, UVERBS_ATTR_CREATE_QP_HANDLE));
  if (rings.send.handle != 0) send_ring_.emplace(owner, rings.send);
  if (rings.receive.handle != 0) receive_ring_.emplace(owner, rings.receive);
  if (has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) {
    install_batch_calls();
    library::mark_extended(*this);
  }
  attr.cap = granted;
}

Qp::Qp(Context& owner, const ibv_qp_open_attr& attr)
    : Qp(owner, (attr.comp_mask & IBV_QP_OPEN_ATTR_CONTEXT) != 0 ? attr.qp_context : nullptr,
         attr.qp_type) {
  constexpr std::uint32_t kNeeded =
      IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
  if (attr.comp_mask >= IBV_QP_OPEN_ATTR_RESERVED) throw Error{EOPNOTSUPP, "unknown comp_mask"};
  if ((attr.comp_mask & kNeeded) != kNeeded) {
    throw Error{EINVAL, "comp_mask must have IBV_QP_OPEN_ATTR_NUM, _XRCD and _TYPE"};
  }
  const ib_uverbs_open_qp request{
      .user_handle = reinterpret_cast<std::uintptr_t>(&qp_base),
      .pd_handle = static_cast<Xrcd&>(required(attr.xrcd, "xrcd")).kernel_handle(),
      .qpn = attr.qp_num,
      .qp_type = static_cast<std::uint8_t>(attr.qp_type)};
  ib_uverbs_create_qp_resp reply{};
  Command::legacy(IB_USER_VERBS_CMD_OPEN_QP)
      .in(UVERBS_ATTR_CORE_IN, request)
      .out(UVERBS_ATTR_CORE_OUT, reply)
      .run(owner.kernel().fd);
  qp_base.handle = adopt(owner, UVERBS_OBJECT_QP, reply.qp_handle);
  qp_base.qp_num = reply.qpn;
  qp_base.state = IBV_QPS_UNKNOWN;
}

void Qp::modify(const ibv_qp_attr& attr, int mask) {
  ib_uverbs_modify_qp request{.qp_handle = qp_base.handle};
  convert(attr, mask, request);
  Command::legacy(IB_USER_VERBS_CMD_MODIFY_QP)
      .in(UVERBS_ATTR_CORE_IN, request)
      .run(context_.kernel().fd);
  if ((mask & IBV_QP_STATE) == 0) return;
  qp_base.state = attr.qp_state;
  if (attr.qp_state != IBV_QPS_RESET) return;
  discard_completions();
  if (send_ring_) send_ring_->restart();
  if (receive_ring_) receive_ring_->restart();
}

void Qp::query(ibv_qp_attr& attr, ibv_qp_init_attr& init_attr) const {
  const ib_uverbs_query_qp request{.qp_handle = qp_base.handle};
  ib_uverbs_query_qp_resp from{};
  Command::legacy(IB_USER_VERBS_CMD_QUERY_QP)
      .in(UVERBS_ATTR_CORE_IN, request)
      .out(UVERBS_ATTR_CORE_OUT, from)
      .run(context_.kernel().fd);
  attr = {.qp_state = static_cast<ibv_qp_state>(from.qp_state),
          .cur_qp_state = static_cast<ibv_qp_state>(from.cur_qp_state),
          .path_mtu = static_cast<ibv_mtu>(from.path_mtu),
          .qkey = from.qkey,
          .rq_psn = from.rq_psn,
          .sq_psn = from.sq_psn,
          .dest_qp_num = from.dest_qp_num,
          .qp_access_flags = from.qp_access_flags,
          .cap = {from.max_send_wr, from.max_recv_wr, from.max_send_sge, from.max_recv_sge,
                  from.max_inline_data},
          .ah_attr = to_verbs(from.dest),
          .sq_draining = from.sq_draining,
          .max_rd_atomic = from.max_rd_atomic,
          .max_dest_rd_atomic = from.max_dest_rd_atomic,
          .min_rnr_timer = from.min_rnr_timer,
          .port_num = from.port_num,
          .timeout = from.timeout,
          .retry_cnt = from.retry_cnt,
          .rnr_retry = from.rnr_retry};
  init_attr = {qp_base.qp_context, qp_base.send_cq, qp_base.recv_cq, qp_base.srq,
               attr.cap,           qp_base.qp_type, from.sq_sig_all};
}

void Qp::set_membership(const ibv_gid& group, std::uint16_t lid, bool attached) const {
  static_assert(sizeof(ib_uverbs_attach_mcast) == sizeof(ib_uverbs_detach_mcast));
  ib_uverbs_attach_mcast request{.qp_handle = qp_base.handle, .mlid = lid};
  std::ranges::copy(group.raw, request.gid);
  Command::legacy(attached ? IB_USER_VERBS_CMD_ATTACH_MCAST : IB_USER_VERBS_CMD_DETACH_MCAST)
      .in(UVERBS_ATTR_CORE_IN, request)
      .run(context_.kernel().fd);
}

KernelObject::Events Qp::destroy(std::uint32_t public_handle) {
  const KernelObject::Events events = Handle::destroy(public_handle);
  discard_completions();
  send_ring_.reset();
  receive_ring_.reset();
  return events;
}

void Qp::discard_completions() {
  ibv_cq* receive_cq = qp_base.srq != nullptr ? Srq::of(qp_base.srq).cq() : nullptr;
  if (receive_cq == nullptr) receive_cq = qp_base.recv_cq;
  if (qp_base.send_cq != nullptr) Cq::of(qp_base.send_cq).discard_entries_of(qp_base.qp_num);
  if (receive_cq != nullptr && receive_cq != qp_base.send_cq) {
    Cq::of(receive_cq).discard_entries_of(qp_base.qp_num);
  }
}

void Qp::post(ibv_recv_wr*& request) {
  if (!receive_ring_) throw Error{EINVAL, "the QP has no receive queue of its own"};
  if (qp_base.state == IBV_QPS_RESET) throw Error{EINVAL, "the QP is in RESET; move it to INIT"};
  receive_ring_->post(request);
}

}  // namespace hblsim::provider::next
