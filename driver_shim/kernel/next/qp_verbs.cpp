// SRQs and QPs.
#include "driver_shim/kernel/next/qp.h"
#include "driver_shim/kernel/next/verbs.h"

namespace hblsim::kernel::next::verbs {
namespace {

template <class T>
T& needed(const Request& request, std::string_view field, std::uint16_t attribute) {
  if (!request.attributes.has(attribute)) refuse(EINVAL, "a QP of this type needs {}", field);
  return request.object<T>(field, attribute);
}

regs::QpType checked_type(const Request& request, std::uint64_t type) {
  request.call.in("type={}", type);
  if (type == IB_UVERBS_QPT_XRC_INI || type == IB_UVERBS_QPT_XRC_TGT) {
    request.device.require(abi::capability::kXrc, "an XRC QP");
  } else if (type == IB_UVERBS_QPT_UC) {
    request.device.require(abi::capability::kUc, "a UC QP");
  } else if (type != IB_UVERBS_QPT_RC && type != IB_UVERBS_QPT_UD) {
    const bool known = type == IB_UVERBS_QPT_RAW_PACKET || type == IB_UVERBS_QPT_DRIVER;
    refuse(known ? EOPNOTSUPP : EINVAL,
           "qp_type {} must be 2 (RC), 3 (UC), 4 (UD), 9 (XRC_SEND) or 10 (XRC_RECV)", type);
  }
  return static_cast<regs::QpType>(type);
}

QueuePair::Creation decode_creation(const Request& request) {
  const Attributes& attributes = request.attributes;
  QueuePair::Creation creation{
      checked_type(request, attributes.read<std::uint64_t>(UVERBS_ATTR_CREATE_QP_TYPE))};
  const auto flags = attributes.read<std::uint64_t>(UVERBS_ATTR_CREATE_QP_FLAGS);
  if ((flags & ~std::uint64_t{IB_UVERBS_QP_CREATE_SQ_SIG_ALL}) != 0) {
    refuse(EOPNOTSUPP, "creation flags {:#x} may have only SQ_SIG_ALL", flags);
  }
  request.device.require(request.driver_data<abi::CreateQpRequest>().capabilities,
                         "an operation in send_ops_flags");
  if (creation.type == regs::QpType::kXrcReceive) {
    creation.xrcd = &needed<Xrcd>(request, "xrcd", UVERBS_ATTR_CREATE_QP_XRCD_HANDLE);
    return creation;
  }

  creation.signal_all = flags != 0;
  creation.capacities = attributes.read<ib_uverbs_qp_cap>(UVERBS_ATTR_CREATE_QP_CAP);
  request.call.in("max_send_wr={}, max_recv_wr={}", creation.capacities.max_send_wr,
                  creation.capacities.max_recv_wr);
  creation.pd = &needed<Pd>(request, "pd", UVERBS_ATTR_CREATE_QP_PD_HANDLE);
  creation.send_cq = &needed<Cq>(request, "send_cq", UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE);
  if (creation.type == regs::QpType::kXrcSend) return creation;

  creation.receive_cq = &needed<Cq>(request, "recv_cq", UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE);
  if (!attributes.has(UVERBS_ATTR_CREATE_QP_SRQ_HANDLE)) return creation;
  creation.srq = &request.object<ReceiveQueue>("srq", UVERBS_ATTR_CREATE_QP_SRQ_HANDLE);
  if (creation.srq->setup().xrc_domain != 0) {
    refuse(EINVAL, "{} is for XRC, whose senders name it; give a basic SRQ", creation.srq->name());
  }
  if (creation.srq->setup().max_tags != 0 && creation.type != regs::QpType::kRc) {
    refuse(EINVAL, "{} matches tags, which only RC QPs can use", creation.srq->name());
  }
  return creation;
}

}  // namespace

void create_srq(const Request& request) {
  const auto given = request.command<ib_uverbs_create_xsrq>();
  request.call.in("type={}, max_wr={}", given.srq_type, given.max_wr);
  check_range("srq_type", given.srq_type, IB_UVERBS_SRQT_BASIC, IB_UVERBS_SRQT_TM);
  ReceiveQueue::Creation creation{request.find<Pd>("pd", given.pd_handle),
                                  given.max_wr,
                                  true,
                                  {request.context().async_events, given.user_handle}};
  if (given.srq_type == IB_UVERBS_SRQT_XRC) {
    request.device.require(abi::capability::kXrc, "an XRC SRQ");
    creation.xrcd = &request.find<Xrcd>("xrcd", given.xrcd_handle);
  } else if (given.srq_type == IB_UVERBS_SRQT_TM) {
    request.device.require(abi::capability::kTagMatching, "a tag-matching SRQ");
    const std::uint64_t ops = request.driver_data<abi::CreateSrqRequest>().max_tag_ops;
    check_range("tm_cap.max_num_tags", given.max_num_tags, 1, kMaxTags);
    check_range("tm_cap.max_ops", ops, 1, kMaxWorkRequests);
    creation.max_tags = given.max_num_tags;
    creation.max_tag_ops = static_cast<std::uint32_t>(ops);
  }
  if (given.srq_type != IB_UVERBS_SRQT_BASIC) {
    creation.cq = &request.find<Cq>("cq", given.cq_handle);
  }
  check_range("max_wr", given.max_wr, 1, kMaxWorkRequests);
  check_range("max_sge", given.max_sge, 0, hw::kMaxSges);

  auto srq = std::make_unique<ReceiveQueue>(request.context(), creation);
  const abi::CreateSrqReply rings = srq->describe();
  request.driver_reply(rings);
  request.call.out("srq_num={}", srq->number());
  request.add(std::move(srq), [&](std::uint32_t handle) {
    request.reply(std::array{handle, rings.receive.entries, hw::kMaxSges, rings.receive.number});
  });
}

void modify_srq(const Request& request) {
  constexpr std::uint32_t kSize = 1, kLimit = 2;
  const auto given = request.command<ib_uverbs_modify_srq>();
  auto& srq = request.find<ReceiveQueue>("handle", given.srq_handle);
  request.call.in("attr_mask={:#x}, max_wr={}, srq_limit={}", given.attr_mask, given.max_wr,
                  given.srq_limit);
  if (given.attr_mask > (kSize | kLimit)) {
    refuse(EINVAL, "attr_mask {:#x} may have only IBV_SRQ_MAX_WR and IBV_SRQ_LIMIT",
           given.attr_mask);
  }
  const auto value = [mask = given.attr_mask](std::uint32_t bit, std::uint32_t field) {
    return (mask & bit) != 0 ? std::optional(field) : std::nullopt;
  };
  const auto entries = value(kSize, given.max_wr);
  if (entries) request.device.require(abi::capability::kResize, "IBV_SRQ_MAX_WR");
  request.driver_reply(srq.modify(request.context(), entries, value(kLimit, given.srq_limit)));
}

void query_srq(const Request& request) {
  const auto& srq =
      request.find<ReceiveQueue>("handle", request.command<ib_uverbs_query_srq>().srq_handle);
  request.reply(
      ib_uverbs_query_srq_resp{srq.describe().receive.entries, hw::kMaxSges, srq.limit()});
}

void destroy_srq(const Request& request) {
  request.reply(request.destroy<ReceiveQueue>(request.command<ib_uverbs_destroy_srq>().srq_handle));
}

void create_qp(const Request& request) {
  const Attributes& attributes = request.attributes;
  const QueuePair::Creation creation = decode_creation(request);
  const EventTarget target{request.async_events(UVERBS_ATTR_CREATE_QP_EVENT_FD),
                           attributes.read<std::uint64_t>(UVERBS_ATTR_CREATE_QP_USER_HANDLE)};
  const auto pair = std::make_shared<QueuePair>(request.context(), creation);
  request.driver_reply(pair->describe());
  attributes.write(UVERBS_ATTR_CREATE_QP_RESP_CAP, pair->capacities());
  attributes.write(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, pair->number());
  request.call.out("qp_num={}", pair->number());
  request.add(std::make_unique<Qp>(pair, creation.xrcd, target), [&](std::uint32_t handle) {
    attributes.write_handle(UVERBS_ATTR_CREATE_QP_HANDLE, handle);
  });
}

void open_qp(const Request& request) {
  const auto given = request.command<ib_uverbs_open_qp>();
  Xrcd& xrcd = request.find<Xrcd>("xrcd", given.pd_handle);
  request.call.in("qp_num={}, type={}", given.qpn, given.qp_type);
  QueuePair* pair = request.device.qps.find(given.qpn);
  if (given.qp_type != IB_UVERBS_QPT_XRC_TGT || pair == nullptr ||
      pair->xrc_domain() != xrcd.number()) {
    refuse(EINVAL, "qp_num {} and qp_type {} must name an XRC_RECV QP of {}", given.qpn,
           given.qp_type, xrcd.name());
  }
  const EventTarget target{request.context().async_events, given.user_handle};
  request.add(std::make_unique<Qp>(pair->shared_from_this(), &xrcd, target),
              [&, qpn = given.qpn](std::uint32_t handle) {
                request.reply(std::array{handle, qpn});
              });
}

void modify_qp(const Request& request) {
  const auto given = request.command<ib_uverbs_modify_qp>();
  const Qp& qp = request.find<Qp>("handle", given.qp_handle);
  request.call.in("attr_mask={:#x}, state={}", given.attr_mask,
                  name_of(static_cast<QpState>(given.qp_state)));
  if ((given.attr_mask & qp_attr::kAddressVector) != 0) {
    request.call.in("dest_qp_num={}, dgid={}", given.dest_qp_num,
                    to_string(std::to_array(given.dest.dgid)));
  }
  qp.pair().modify(request.call, given);
}

void query_qp(const Request& request) {
  const Qp& qp = request.find<Qp>("handle", request.command<ib_uverbs_query_qp>().qp_handle);
  const ib_uverbs_query_qp_resp reply = qp.pair().query();
  request.reply(reply);
  request.call.out("state={}", name_of(static_cast<QpState>(reply.qp_state)));
}

void attach_mcast(const Request& request) {
  const auto given = request.command<ib_uverbs_attach_mcast>();
  const Qp& qp = request.find<Qp>("handle", given.qp_handle);
  request.call.in("gid={}", to_string(std::to_array(given.gid)));
  qp.pair().attach(std::to_array(given.gid));
}

void detach_mcast(const Request& request) {
  const auto given = request.command<ib_uverbs_detach_mcast>();
  const Qp& qp = request.find<Qp>("handle", given.qp_handle);
  request.call.in("gid={}", to_string(std::to_array(given.gid)));
  qp.pair().detach(std::to_array(given.gid));
}

void destroy_qp(const Request& request) {
  const auto events = request.destroy<Qp>(request.attributes.handle(UVERBS_ATTR_DESTROY_QP_HANDLE));
  request.attributes.write(UVERBS_ATTR_DESTROY_QP_RESP, events);
}

}  // namespace hblsim::kernel::next::verbs
