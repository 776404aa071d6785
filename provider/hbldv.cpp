// The direct verbs, which are all that the library exports.
#include <infiniband/hbldv.h>

#include "provider/common/error.h"
#include "provider/gaudi/cq.h"
#include "provider/gaudi/device.h"
#include "provider/gaudi/objects.h"
#include "provider/gaudi/port.h"
#include "provider/gaudi/qp.h"
#include "provider/next/device.h"

using namespace hblsim::provider;

namespace {

void require_ours(const ibv_device* device) {
  if (next::is_next(device))
    throw Error{EOPNOTSUPP, "only Gaudi has this verb; next takes standard verbs"};
  if (!is_ours(device)) throw Error{EOPNOTSUPP, "not an hbl device"};
}

ibv_context* context_of(ibv_context& context) { return &context; }
ibv_context* context_of(ibv_cq& cq) { return cq.context; }
ibv_context* context_of(ibv_qp& qp) { return qp.context; }
ibv_context* context_of(hbldv_usr_fifo& fifo) { return static_cast<Fifo&>(fifo).context().verbs(); }
ibv_context* context_of(hbldv_encap& encap) { return static_cast<Encap&>(encap).context().verbs(); }

// Unlike a standard verb, a direct one can be handed another provider's object.
template <class Object, class Body>
auto direct(const char* verb, Object* object, Body body) {
  return guard(verb, [&] {
    ibv_context* verbs_context = context_of(required(object, "the first argument"));
    require_ours(verbs_context->device);
    Context& context = Context::of(verbs_context);
    const std::lock_guard lock(context.mutex);
    return body(context);
  });
}

hbl::ModifyQpRequest request_for(const hbldv_qp_attr& attr) {
  const auto has = [&](std::uint64_t capability) { return (attr.caps & capability) != 0; };
  return {.local_key = attr.local_key,
          .remote_key = attr.remote_key,
          .congestion_wnd = attr.congestion_wnd,
          .dest_wq_size = attr.dest_wq_size,
          .priority = attr.priority,
          .wq_type = static_cast<hbl::WqType>(attr.wq_type),
          .loopback = has(HBLDV_QP_CAP_LOOPBACK),
          .congestion_en = has(HBLDV_QP_CAP_CONG_CTRL),
          .compression_en = has(HBLDV_QP_CAP_COMPRESSION),
          .encap_en = has(HBLDV_QP_CAP_ENCAP),
          .encap_num = attr.encap_num,
          .wq_granularity = static_cast<hbl::Granularity>(attr.wq_granularity)};
}

}  // namespace

bool hbldv_is_supported(ibv_device* device) { return is_ours(device) || next::is_next(device); }

ibv_context* hbldv_open_device(ibv_device* device, hbldv_ucontext_attr* attr) {
  return guard(__func__, [&] {
    if (!next::is_next(device)) require_ours(device);
    return library::open_device(device, attr);
  });
}

int hbldv_query_device(ibv_context* context, hbldv_device_attr* attr) {
  if (context != nullptr && next::is_next(context->device)) {
    return guard(__func__, [&] { required(attr, "attr") = next::describe(context); });
  }
  return direct(__func__, context, [&](Context& self) {
    const bool congestion = (self.grant().cap_mask & hbl::context_cap::kCongestionControl) != 0;
    required(attr, "attr") = {congestion ? std::uint64_t{HBLDV_DEVICE_ATTR_CAP_CC} : 0,
                              self.grant().ports_mask};
  });
}

int hbldv_set_port_ex(ibv_context* context, hbldv_port_ex_attr* attr) {
  return direct(__func__, context,
                [&](Context& self) { set_up_port(self, required(attr, "attr")); });
}

int hbldv_query_port(ibv_context* context, std::uint32_t port_num, hbldv_query_port_attr* attr) {
  return direct(__func__, context,
                [&](Context& self) { query_port(self, port_num, required(attr, "attr")); });
}

ibv_cq* hbldv_create_cq(ibv_context* context, int cqe, ibv_comp_channel* channel, int comp_vector,
                        hbldv_cq_attr* attr) {
  return direct(__func__, context, [&](Context& self) -> ibv_cq* {
    Cq* cq = self.cqs.make(self, cqe, channel, comp_vector, &required(attr, "attr"));
    // ibv_create_cq would count this reference, and ibv_destroy_cq will drop it.
    if (channel != nullptr) {
      pthread_mutex_lock(&context->mutex);
      ++channel->refcnt;
      pthread_mutex_unlock(&context->mutex);
    }
    return cq;
  });
}

int hbldv_query_cq(ibv_cq* cq, hbldv_query_cq_attr* attr) {
  return direct(__func__, cq, [&](Context&) { required(attr, "attr") = Cq::of(cq).describe(); });
}

int hbldv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask, hbldv_qp_attr* hbl_attr) {
  return direct(__func__, qp, [&](Context&) {
    const hbl::ModifyQpRequest extra =
        request_for(hbl_attr != nullptr ? *hbl_attr : hbldv_qp_attr{});
    Qp::of(qp).claim_for_program();
    Qp::of(qp).modify(required(attr, "attr"), attr_mask, hbl_attr != nullptr ? &extra : nullptr);
  });
}

int hbldv_query_qp(ibv_qp* qp, hbldv_query_qp_attr* attr) {
  return direct(__func__, qp, [&](Context&) {
    Qp::of(qp).claim_for_program();
    const KernelQp& known = Qp::of(qp).kernel_qp();
    required(attr, "attr") = {known.hardware_number(), known.send_wq(), known.receive_wq()};
  });
}

hbldv_usr_fifo* hbldv_create_usr_fifo(ibv_context* context, hbldv_usr_fifo_attr* attr) {
  return direct(__func__, context, [&](Context& self) -> hbldv_usr_fifo* {
    return self.fifos.make(self, required(attr, "attr"));
  });
}

int hbldv_destroy_usr_fifo(hbldv_usr_fifo* usr_fifo) {
  return direct(__func__, usr_fifo, [&](Context& self) {
    auto* fifo = static_cast<Fifo*>(usr_fifo);
    fifo->destroy();
    self.fifos.release(fifo);
  });
}

hbldv_encap* hbldv_create_encap(ibv_context* context, hbldv_encap_attr* attr) {
  return direct(__func__, context, [&](Context& self) -> hbldv_encap* {
    return self.encaps.make(self, required(attr, "attr"));
  });
}

int hbldv_destroy_encap(hbldv_encap* encap) {
  return direct(__func__, encap, [&](Context& self) {
    auto* ours = static_cast<Encap*>(encap);
    ours->destroy();
    self.encaps.release(ours);
  });
}
