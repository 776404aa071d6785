#include "provider/gaudi/verbs.h"

#include <algorithm>

#include "provider/common/error.h"
#include "provider/common/queries.h"
#include "provider/gaudi/cq.h"
#include "provider/gaudi/device.h"
#include "provider/gaudi/objects.h"
#include "provider/gaudi/qp.h"
#include "provider/gaudi/standard/path.h"

namespace hblsim::provider {
namespace {

int query_device_ex(ibv_context* verbs_context, const ibv_query_device_ex_input* input,
                    ibv_device_attr_ex* attr, std::size_t bytes) {
  return Context::locked("query_device", verbs_context, [&](Context& context) {
    ibv_device_attr_ex all = query_device(context.kernel());
    if (context.standard() != nullptr) Regions::advertise(all.orig_attr);
    give_attributes(all, input, attr, bytes);
  });
}

int query_verbs_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attr) {
  return guard("query_port", [&] {
    query_port(Context::of(context).kernel(), port, *attr);
    if (const StandardPath* path = Context::of(context).standard()) attr->lid = path->lid(port);
  });
}

ibv_pd* alloc_pd(ibv_context* verbs_context) {
  return Context::locked("alloc_pd", verbs_context,
                         [](Context& context) -> ibv_pd* { return context.pds.make(context); });
}

int dealloc_pd(ibv_pd* verbs_pd) {
  return Context::locked("dealloc_pd", verbs_pd->context, [&](Context& context) {
    if (context.standard() != nullptr && !context.standard()->regions().empty()) {
      throw Error{EBUSY, "the PD still has memory regions"};
    }
    auto* pd = static_cast<Pd*>(verbs_pd);
    pd->destroy();
    context.pds.release(pd);
  });
}

ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t bytes, std::uint64_t iova, int access) {
  return Context::locked("reg_mr", pd->context, [&](Context& context) {
    if (context.standard() == nullptr) {
      throw Error{EOPNOTSUPP, "after hbldv_open_device, map memory through the accel device"};
    }
    return context.standard()->regions().add(address, bytes, iova, access);
  });
}

int dereg_mr(VerbsMr* region) {
  return Context::locked("dereg_mr", region->mr.context, [&](Context& context) {
    context.standard()->regions().remove(region->mr);
  });
}

ibv_cq* create_cq(ibv_context* verbs_context, int entries, ibv_comp_channel* channel, int vector) {
  return Context::locked("create_cq", verbs_context, [&](Context& context) -> ibv_cq* {
    return context.cqs.make(context, entries, channel, vector, nullptr);
  });
}

int destroy_cq(ibv_cq* cq) {
  std::unique_ptr<Cq> dying;
  KernelObject::Events events;
  const int error = Context::locked("destroy_cq", cq->context, [&](Context& context) {
    events = Cq::of(cq).destroy();
    dying = context.cqs.release(&Cq::of(cq));
  });
  if (error != 0) return error;
  await_acknowledgements(*cq, [&] {
    return cq->comp_events_completed == events.completion &&
           cq->async_events_completed == events.async;
  });
  return 0;
}

int poll_cq(ibv_cq* cq, int most, ibv_wc* completions) {
  int count = 0;
  const int error = Context::locked("poll_cq", cq->context, [&](Context&) {
    Completions* queue = Cq::of(cq).completions();
    if (queue == nullptr) throw Error{EOPNOTSUPP, "the program reads a direct CQ's ring itself"};
    count = queue->poll({completions, static_cast<std::size_t>(std::max(most, 0))});
  });
  return error != 0 ? -error : count;
}

ibv_qp* create_qp_ex(ibv_context* verbs_context, ibv_qp_init_attr_ex* attr) {
  return Context::locked("create_qp", verbs_context, [&](Context& context) {
    return &context.qps.make(context, *attr)->qp_base;
  });
}

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) {
  ibv_qp_init_attr_ex extended{attr->qp_context, attr->send_cq,       attr->recv_cq,
                               attr->srq,        attr->cap,           attr->qp_type,
                               attr->sq_sig_all, IBV_QP_INIT_ATTR_PD, pd};
  return create_qp_ex(pd->context, &extended);
}

int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) {
  return Context::locked("modify_qp", qp->context, [&](Context&) {
    Qp::of(qp).modify(required(attr, "attr"), mask, nullptr);
  });
}

int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*mask*/, ibv_qp_init_attr* init_attr) {
  return Context::locked("query_qp", qp->context, [&](Context&) {
    Qp::of(qp).query(required(attr, "attr"), required(init_attr, "init_attr"));
  });
}

int destroy_qp(ibv_qp* qp) {
  std::unique_ptr<Qp> dying;
  KernelObject::Events events;
  const int error = Context::locked("destroy_qp", qp->context, [&](Context& context) {
    events = Qp::of(qp).destroy();
    dying = context.qps.release(&Qp::of(qp));
  });
  if (error != 0) return error;
  await_acknowledgements(*qp, [&] { return qp->events_completed == events.async; });
  return 0;
}

int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
  const int error = Context::locked("post_send", qp->context,
                                    [&](Context&) { Qp::of(qp).send_queue().post_list(request); });
  if (error != 0) *refused = request;
  return error;
}

int post_recv(ibv_qp* /*qp*/, ibv_recv_wr* request, ibv_recv_wr** refused) {
  *refused = request;
  report("post_recv", {EOPNOTSUPP, "the NIC has no receive queue"});
  return EOPNOTSUPP;
}

void on_async_event(ibv_context* context, ibv_async_event* event) {
  if (event->event_type != IBV_EVENT_QP_FATAL && event->event_type != IBV_EVENT_QP_REQ_ERR) return;
  Context::locked("async_event", context,
                  [&](Context&) { Qp::of(event->element.qp).on_error_event(); });
}

}  // namespace

std::span<const Verb> verbs() {
  static const std::array<Verb, 18> kVerbs{{
      {Slot::kAllocPd, alloc_pd},
      {Slot::kAsyncEvent, on_async_event},
      {Slot::kCreateCq, create_cq},
      {Slot::kCreateQp, create_qp},
      {Slot::kCreateQpEx, create_qp_ex},
      {Slot::kDeallocPd, dealloc_pd},
      {Slot::kDeregMr, dereg_mr},
      {Slot::kDestroyCq, destroy_cq},
      {Slot::kDestroyQp, destroy_qp},
      {Slot::kFreeContext, close_context},
      {Slot::kModifyQp, modify_qp},
      {Slot::kPollCq, poll_cq},
      {Slot::kPostRecv, post_recv},
      {Slot::kPostSend, post_send},
      {Slot::kQueryDeviceEx, query_device_ex},
      {Slot::kQueryPort, query_verbs_port},
      {Slot::kQueryQp, query_qp},
      {Slot::kRegMr, reg_mr},
  }};
  return kVerbs;
}

}  // namespace hblsim::provider
