// The verbs that libibverbs dispatches for `next`. The rest keep its EOPNOTSUPP.
#include <algorithm>
#include <thread>

#include "provider/common/queries.h"
#include "provider/next/qp.h"

namespace hblsim::provider::next {
namespace {

template <class T, class... Arguments>
T* make(const char* verb, ibv_context* context, Owned<T> Context::*all, Arguments&&... arguments) {
  return Context::locked(verb, context, [&](Context& self) {
    return (self.*all).make(self, std::forward<Arguments>(arguments)...);
  });
}

// `acknowledged` waits for the program to acknowledge the events that it has read.
template <class T, class Wait>
int destroy(const char* verb, ibv_context* context, Owned<T> Context::*all, T& object,
            std::uint32_t handle, Wait acknowledged) {
  KernelObject::Events events;
  const int error =
      Context::locked(verb, context, [&](Context&) { events = object.destroy(handle); });
  if (error != 0) return error;
  acknowledged(events);
  return Context::locked(verb, context, [&](Context& self) { (self.*all).release(&object); });
}

template <class T>
int destroy(const char* verb, ibv_context* context, Owned<T> Context::*all, T& object,
            std::uint32_t handle) {
  return destroy(verb, context, all, object, handle, [](KernelObject::Events) {});
}

template <class Request, class Post>
int post(const char* verb, ibv_context* context, Request* request, Request** refused, Post body) {
  const int error = Context::locked(verb, context, [&](Context&) { body(request); });
  if (error != 0 && refused != nullptr) *refused = request;
  return error;
}

void free_context(ibv_context* context) { delete &Context::of(context); }

int query_device_ex(ibv_context* context, const ibv_query_device_ex_input* input,
                    ibv_device_attr_ex* attr, std::size_t bytes) {
  return guard("query_device", [&] {
    give_attributes(query_device(Context::of(context).kernel()), input, attr, bytes);
  });
}

int query_verbs_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attr) {
  return guard("query_port", [&] { query_port(Context::of(context).kernel(), port, *attr); });
}

ibv_pd* alloc_pd(ibv_context* context) { return make("alloc_pd", context, &Context::pds); }

int dealloc_pd(ibv_pd* pd) {
  return destroy("dealloc_pd", pd->context, &Context::pds, *static_cast<Pd*>(pd), pd->handle);
}

ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t bytes, std::uint64_t iova, int access) {
  Mr* region = make("reg_mr", pd->context, &Context::mrs, *pd, address, bytes, iova, access);
  return region != nullptr ? &region->mr : nullptr;
}

int dereg_mr(VerbsMr* region) {
  return destroy("dereg_mr", region->mr.context, &Context::mrs, *static_cast<Mr*>(region),
                 region->mr.handle);
}

int rereg_mr(VerbsMr* region, int what, ibv_pd* pd, void* address, std::size_t bytes, int access) {
  return Context::locked("rereg_mr", region->mr.context, [&](Context& self) {
    static_cast<Mr*>(region)->change(self, what, pd, address, bytes, access);
  });
}

ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) {
  return make("alloc_mw", pd->context, &Context::mws, *pd, type);
}

int bind_mw(ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* request) {
  return Context::locked("bind_mw", qp->context, [&](Context&) { Qp::of(qp).bind(*mw, *request); });
}

int dealloc_mw(ibv_mw* mw) {
  return destroy("dealloc_mw", mw->context, &Context::mws, *static_cast<Mw*>(mw), mw->handle);
}

ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  return make("create_ah", pd->context, &Context::ahs, *pd, *attr);
}

int destroy_ah(ibv_ah* ah) {
  return destroy("destroy_ah", ah->context, &Context::ahs, *static_cast<Ah*>(ah), ah->handle);
}

ibv_xrcd* open_xrcd(ibv_context* context, ibv_xrcd_init_attr* attr) {
  return make("open_xrcd", context, &Context::xrcds, *attr);
}

int close_xrcd(ibv_xrcd* xrcd) {
  auto& domain = *static_cast<Xrcd*>(xrcd);
  return destroy("close_xrcd", xrcd->context, &Context::xrcds, domain, domain.kernel_handle());
}

ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr) {
  return make("create_cq", context, &Context::cqs, *attr);
}

ibv_cq* create_cq(ibv_context* context, int entries, ibv_comp_channel* channel, int vector) {
  ibv_cq_init_attr_ex attr{.cqe = static_cast<std::uint32_t>(entries),
                           .channel = channel,
                           .comp_vector = static_cast<std::uint32_t>(vector)};
  return ibv_cq_ex_to_cq(create_cq_ex(context, &attr));
}

int destroy_cq(ibv_cq* cq) {
  return destroy("destroy_cq", cq->context, &Context::cqs, Cq::of(cq), cq->handle,
                 [cq](auto events) {
                   await_acknowledgements(*cq, [&] {
                     return cq->comp_events_completed == events.completion &&
                            cq->async_events_completed == events.async;
                   });
                 });
}

int resize_cq(ibv_cq* cq, int entries) {
  // The completions that are on their way count against a smaller size too.
  if (entries < cq->cqe) std::this_thread::sleep_for(std::chrono::microseconds(50));
  return Context::locked("resize_cq", cq->context,
                         [&](Context&) { Cq::of(cq).resize(static_cast<std::uint32_t>(entries)); });
}

int poll_cq(ibv_cq* cq, int most, ibv_wc* completions) {
  return Cq::of(cq).poll({completions, static_cast<std::size_t>(std::max(most, 0))});
}

int req_notify_cq(ibv_cq* cq, int solicited_only) {
  return Context::locked("req_notify_cq", cq->context,
                         [&](Context&) { Cq::of(cq).arm(solicited_only != 0); });
}

ibv_srq* create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* attr) {
  return make("create_srq", context, &Context::srqs, *attr);
}

ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) {
  ibv_srq_init_attr_ex extended{attr->srq_context, attr->attr, IBV_SRQ_INIT_ATTR_PD, {}, pd};
  ibv_srq* srq = create_srq_ex(pd->context, &extended);
  attr->attr = extended.attr;
  return srq;
}

int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) {
  return Context::locked("modify_srq", srq->context,
                         [&](Context&) { Srq::of(srq).modify(required(attr, "attr"), mask); });
}

int query_srq(ibv_srq* srq, ibv_srq_attr* attr) {
  return guard("query_srq", [&] { required(attr, "attr") = Srq::of(srq).query(); });
}

int get_srq_num(ibv_srq* srq, std::uint32_t* number) {
  return guard("get_srq_num", [&] {
    if (Srq::of(srq).type() != IBV_SRQT_XRC) throw Error{EOPNOTSUPP, "not an XRC SRQ"};
    required(number, "srq_num") = Srq::of(srq).ring().number();
  });
}

int destroy_srq(ibv_srq* srq) {
  return destroy(
      "destroy_srq", srq->context, &Context::srqs, Srq::of(srq), srq->handle, [srq](auto events) {
        await_acknowledgements(*srq, [&] { return srq->events_completed == events.async; });
      });
}

int post_srq_recv(ibv_srq* srq, ibv_recv_wr* list, ibv_recv_wr** refused) {
  return post("post_srq_recv", srq->context, list, refused,
              [&](ibv_recv_wr*& request) { Srq::of(srq).ring().post(request); });
}

int post_srq_ops(ibv_srq* srq, ibv_ops_wr* list, ibv_ops_wr** refused) {
  return post("post_srq_ops", srq->context, list, refused, [&](ibv_ops_wr*& request) {
    std::optional<TagList>& tags = Srq::of(srq).ring().tags;
    if (!tags) throw Error{EINVAL, "not a tag-matching SRQ"};
    tags->post(request);
  });
}

ibv_qp* base_of(Qp* qp) { return qp != nullptr ? &qp->qp_base : nullptr; }

ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr) {
  return base_of(make("create_qp", context, &Context::qps, *attr));
}

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) {
  ibv_qp_init_attr_ex extended{attr->qp_context, attr->send_cq,       attr->recv_cq,
                               attr->srq,        attr->cap,           attr->qp_type,
                               attr->sq_sig_all, IBV_QP_INIT_ATTR_PD, pd};
  ibv_qp* qp = create_qp_ex(pd->context, &extended);
  attr->cap = extended.cap;
  return qp;
}

ibv_qp* open_qp(ibv_context* context, ibv_qp_open_attr* attr) {
  return base_of(make("open_qp", context, &Context::qps, *attr));
}

int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) {
  return Context::locked("modify_qp", qp->context,
                         [&](Context&) { Qp::of(qp).modify(required(attr, "attr"), mask); });
}

int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*mask*/, ibv_qp_init_attr* init_attr) {
  return guard("query_qp",
               [&] { Qp::of(qp).query(required(attr, "attr"), required(init_attr, "init_attr")); });
}

int destroy_qp(ibv_qp* qp) {
  return destroy(
      "destroy_qp", qp->context, &Context::qps, Qp::of(qp), qp->handle, [qp](auto events) {
        await_acknowledgements(*qp, [&] { return qp->events_completed == events.async; });
      });
}

int attach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) {
  return guard("attach_mcast", [&] { Qp::of(qp).set_membership(required(gid, "gid"), lid, true); });
}

int detach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) {
  return guard("detach_mcast",
               [&] { Qp::of(qp).set_membership(required(gid, "gid"), lid, false); });
}

int post_send(ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** refused) {
  return post("post_send", qp->context, list, refused,
              [&](ibv_send_wr*& request) { Qp::of(qp).post(request); });
}

int post_recv(ibv_qp* qp, ibv_recv_wr* list, ibv_recv_wr** refused) {
  return post("post_recv", qp->context, list, refused,
              [&](ibv_recv_wr*& request) { Qp::of(qp).post(request); });
}

}  // namespace

std::span<const Verb> verbs() {
  static const auto kVerbs = std::to_array<Verb>({
      {Slot::kAllocMw, alloc_mw},
      {Slot::kAllocPd, alloc_pd},
      {Slot::kAttachMcast, attach_mcast},
      {Slot::kBindMw, bind_mw},
      {Slot::kCloseXrcd, close_xrcd},
      {Slot::kCreateAh, create_ah},
      {Slot::kCreateCq, create_cq},
      {Slot::kCreateCqEx, create_cq_ex},
      {Slot::kCreateQp, create_qp},
      {Slot::kCreateQpEx, create_qp_ex},
      {Slot::kCreateSrq, create_srq},
      {Slot::kCreateSrqEx, create_srq_ex},
      {Slot::kDeallocMw, dealloc_mw},
      {Slot::kDeallocPd, dealloc_pd},
      {Slot::kDeregMr, dereg_mr},
      {Slot::kDestroyAh, destroy_ah},
      {Slot::kDestroyCq, destroy_cq},
      {Slot::kDestroyQp, destroy_qp},
      {Slot::kDestroySrq, destroy_srq},
      {Slot::kDetachMcast, detach_mcast},
      {Slot::kFreeContext, free_context},
      {Slot::kGetSrqNum, get_srq_num},
      {Slot::kModifyQp, modify_qp},
      {Slot::kModifySrq, modify_srq},
      {Slot::kOpenQp, open_qp},
      {Slot::kOpenXrcd, open_xrcd},
      {Slot::kPollCq, poll_cq},
      {Slot::kPostRecv, post_recv},
      {Slot::kPostSend, post_send},
      {Slot::kPostSrqOps, post_srq_ops},
      {Slot::kPostSrqRecv, post_srq_recv},
      {Slot::kQueryDeviceEx, query_device_ex},
      {Slot::kQueryPort, query_verbs_port},
      {Slot::kQueryQp, query_qp},
      {Slot::kQuerySrq, query_srq},
      {Slot::kRegMr, reg_mr},
      {Slot::kReqNotifyCq, req_notify_cq},
      {Slot::kReregMr, rereg_mr},
      {Slot::kResizeCq, resize_cq},
  });
  return kVerbs;
}

}  // namespace hblsim::provider::next
