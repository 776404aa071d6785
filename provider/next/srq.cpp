#include "provider/next/srq.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>

namespace hblsim::provider::next {

Srq::Srq(Context& owner, ibv_srq_init_attr_ex& attr)
    : kernel_(owner.kernel()),
      type_((attr.comp_mask & IBV_SRQ_INIT_ATTR_TYPE) != 0 ? attr.srq_type : IBV_SRQT_BASIC),
      cq_(type_ != IBV_SRQT_BASIC ? attr.cq : nullptr) {
  if (attr.comp_mask >= IBV_SRQ_INIT_ATTR_RESERVED) throw Error{EOPNOTSUPP, "unknown comp_mask"};
  const auto require = [&](std::uint32_t bit, bool given, const std::string& field) {
    if ((attr.comp_mask & bit) != 0 && given) return;
    throw Error{EINVAL, "this type of SRQ needs " + field + ", with its bit in comp_mask"};
  };
  require(IBV_SRQ_INIT_ATTR_PD, attr.pd != nullptr, "pd");
  ib_uverbs_create_xsrq request{
      .user_handle = reinterpret_cast<std::uintptr_t>(static_cast<ibv_srq*>(this)),
      .srq_type = type_,
      .pd_handle = attr.pd->handle,
      .max_wr = attr.attr.max_wr,
      .max_sge = attr.attr.max_sge};
  abi::CreateSrqRequest extra{};
  if (type_ != IBV_SRQT_BASIC) {
    require(IBV_SRQ_INIT_ATTR_CQ, cq_ != nullptr, "cq");
    request.cq_handle = cq_->handle;
  }
  if (type_ == IBV_SRQT_XRC) {
    require(IBV_SRQ_INIT_ATTR_XRCD, attr.xrcd != nullptr, "xrcd");
    request.xrcd_handle = static_cast<Xrcd*>(attr.xrcd)->kernel_handle();
  } else if (type_ == IBV_SRQT_TM) {
    require(IBV_SRQ_INIT_ATTR_TM, true, "tm_cap");
    request.max_num_tags = attr.tm_cap.max_num_tags;
    extra.max_tag_ops = attr.tm_cap.max_ops;
  }

  ib_uverbs_create_srq_resp reply{};
  abi::CreateSrqReply rings{};
  Command::legacy(IB_USER_VERBS_CMD_CREATE_XSRQ)
      .in(UVERBS_ATTR_CORE_IN, request)
      .in(UVERBS_ATTR_UHW_IN, extra)
      .out(UVERBS_ATTR_CORE_OUT, reply)
      .out(UVERBS_ATTR_UHW_OUT, rings)
      .run(kernel_.fd);
  static_cast<ibv_srq&>(*this) = {.context = owner.verbs(),
                                  .srq_context = attr.srq_context,
                                  .pd = attr.pd,
                                  .handle = adopt(owner, UVERBS_OBJECT_SRQ, reply.srq_handle),
                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .cond = PTHREAD_COND_INITIALIZER};
  ring_.emplace(owner, rings.receive);
  if (type_ == IBV_SRQT_TM) ring_->tags.emplace(owner, rings.tag_ops, request.max_num_tags);
  attr.attr.max_wr = reply.max_wr;
  attr.attr.max_sge = reply.max_sge;
}

void Srq::modify(ibv_srq_attr& attr, int mask) {
  const bool resizes = (mask & IBV_SRQ_MAX_WR) != 0;
  if (resizes && attr.max_wr < ring_->outstanding()) {
    throw Error{EINVAL, "max_wr is less than the number of requests that the SRQ holds"};
  }
  const ib_uverbs_modify_srq request{handle, static_cast<std::uint32_t>(mask), attr.max_wr,
                                     attr.srq_limit};
  abi::ModifySrqReply change{};
  Command::legacy(IB_USER_VERBS_CMD_MODIFY_SRQ)
      .in(UVERBS_ATTR_CORE_IN, request)
      .out(UVERBS_ATTR_UHW_OUT, change)
      .run(kernel_.fd);
  if (change.receive.handle != 0) ring_->move_to(change.receive);
  if (resizes) attr.max_wr = ring_->entries();
}

ibv_srq_attr Srq::query() const {
  const ib_uverbs_query_srq request{.srq_handle = handle};
  ib_uverbs_query_srq_resp reply{};
  Command::legacy(IB_USER_VERBS_CMD_QUERY_SRQ)
      .in(UVERBS_ATTR_CORE_IN, request)
      .out(UVERBS_ATTR_CORE_OUT, reply)
      .run(kernel_.fd);
  return {reply.max_wr, reply.max_sge, reply.srq_limit};
}

}  // namespace hblsim::provider::next
