#include "provider/gaudi/kernel_qp.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>

#include <cstring>

#include "provider/common/error.h"
#include "provider/common/qp_attr.h"

namespace hblsim::provider {
namespace {

KernelObject create(const Kernel& kernel, const ibv_qp& owner, ibv_qp_cap& cap, bool signal_all,
                    std::uint32_t& number) {
  static_assert(sizeof cap == sizeof(ib_uverbs_qp_cap));
  Command command(UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE);
  command.handle(UVERBS_ATTR_CREATE_QP_PD_HANDLE, owner.pd->handle)
      .in(UVERBS_ATTR_CREATE_QP_USER_HANDLE, reinterpret_cast<std::uintptr_t>(&owner))
      .in(UVERBS_ATTR_CREATE_QP_CAP, cap)
      .constant(UVERBS_ATTR_CREATE_QP_TYPE, owner.qp_type)
      .handle(UVERBS_ATTR_CREATE_QP_EVENT_FD, owner.context->async_fd)
      .out(UVERBS_ATTR_CREATE_QP_RESP_CAP, cap)
      .out(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, number);
  if (owner.send_cq != nullptr) {
    command.handle(UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, owner.send_cq->handle);
  }
  if (owner.recv_cq != nullptr) {
    command.handle(UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, owner.recv_cq->handle);
  }
  if (signal_all) {
    command.in(UVERBS_ATTR_CREATE_QP_FLAGS, std::uint32_t{IB_UVERBS_QP_CREATE_SQ_SIG_ALL});
  }
  return {kernel, UVERBS_OBJECT_QP, command.create(kernel.fd, UVERBS_ATTR_CREATE_QP_HANDLE)};
}

}  // namespace

KernelQp::KernelQp(const Kernel& kernel, const ibv_qp& owner, ibv_qp_cap cap, bool signal_all)
    : kernel_(&kernel), object_(create(kernel, owner, cap, signal_all, verbs_number_)) {}

void KernelQp::modify(const ibv_qp_attr& attr, int mask, const hbl::ModifyQpRequest& extra) {
  try {
    const hbl::ModifyQpReply reply = send_modify(attr, mask, extra);
    const ibv_qp_state target = (mask & IBV_QP_STATE) != 0 ? attr.qp_state : IBV_QPS_RESET;
    // The driver accepts ERR and SQD, and stays where it was.
    if (target > IBV_QPS_RTS) return;
    enter(target);
    if (target == IBV_QPS_INIT) {
      hardware_number_ = reply.qp_num;
      if ((mask & IBV_QP_PORT) != 0) port_ = attr.port_num;
    }
    if (target == IBV_QPS_RTS) map_queues(reply);
  } catch (const Error&) {
    // Some refusals change nothing, and others reset the QP.
    guard("query after a refusal", [this] { query(); });
    throw;
  }
}

void KernelQp::reset() {
  if (state_ != IBV_QPS_RESET) modify({.qp_state = IBV_QPS_RESET}, IBV_QP_STATE, {});
}

ibv_qp_attr KernelQp::query() {
  const ib_uverbs_query_qp request{.qp_handle = handle(), .attr_mask = IBV_QP_STATE};
  ib_uverbs_query_qp_resp from{};
  Command::legacy(IB_USER_VERBS_CMD_QUERY_QP)
      .in(UVERBS_ATTR_CORE_IN, request)
      .out(UVERBS_ATTR_CORE_OUT, from)
      .run(kernel_->fd);
  enter(static_cast<ibv_qp_state>(from.qp_state));
  // The driver reports nothing else.
  return {.qp_state = state_,
          .cur_qp_state = static_cast<ibv_qp_state>(from.cur_qp_state),
          .dest_qp_num = from.dest_qp_num,
          .qp_access_flags = from.qp_access_flags,
          .cap = {from.max_send_wr, from.max_recv_wr, from.max_send_sge, from.max_recv_sge,
                  from.max_inline_data},
          .port_num = from.port_num};
}

hbl::ModifyQpReply KernelQp::send_modify(const ibv_qp_attr& attr, int mask,
                                         const hbl::ModifyQpRequest& extra) const {
  ib_uverbs_ex_modify_qp request{};
  request.base.qp_handle = handle();
  convert(attr, mask, request.base);
  ib_uverbs_ex_modify_qp_resp core_reply{};
  hbl::ModifyQpReply reply{};
  Command::legacy(IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_MODIFY_QP)
      .in(UVERBS_ATTR_CORE_IN, request)
      .out(UVERBS_ATTR_CORE_OUT, core_reply)
      .in(UVERBS_ATTR_UHW_IN, extra)
      .out(UVERBS_ATTR_UHW_OUT, reply)
      .run(kernel_->fd);
  return reply;
}

void KernelQp::enter(ibv_qp_state state) {
  state_ = state;
  if (state != IBV_QPS_RESET) return;
  hardware_number_ = 0;
  send_wq_ = {};
  receive_wq_ = {};
}

void KernelQp::map_queues(const hbl::ModifyQpReply& reply) try {
  send_wq_ = Mapping(*kernel_, reply.swq_mem_handle, reply.swq_mem_size);
  receive_wq_ = Mapping(*kernel_, reply.rwq_mem_handle, reply.rwq_mem_size);
} catch (const Error&) {
  // The driver leaves a QP in RESET when it fails at RTS, so do the same.
  guard("reset after a failed mmap", [this] { reset(); });
  throw;
}

}  // namespace hblsim::provider
