// The direct verbs, which are all that the library exports. Compiled once for each ABI.
#include <infiniband/hbldv.h>

#include <cstdio>

#include "formats/registers.h"
#include "provider/common/error.h"
#include "provider/gaudi/cq.h"
#include "provider/gaudi/device.h"
#include "provider/gaudi/objects.h"
#include "provider/gaudi/qp.h"
#include "provider/next/device.h"
#include "provider/structures.h"

using namespace hblsim::provider;

namespace {

void require_ours(const ibv_device* device) {
  if (next::is_next(device))
    throw Error{EOPNOTSUPP, "only Gaudi has this verb; next takes standard verbs"};
  if (!is_ours(device)) throw Error{EOPNOTSUPP, "not an hbl device"};
}

ibv_context* context_of(ibv_context& context) { return &context; }
[[maybe_unused]] ibv_context* context_of(ibv_pd& pd) { return pd.context; }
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

#ifdef HBLDV_SHIPPING
// A program cannot have known, so this is said whatever VERBS_LOG_LEVEL is.
[[noreturn]] void refuse_aloud(const char* what, const char* why) {
  std::fprintf(stderr, "libhbl: %s is not supported: %s\n", what, why);
  throw Error{EOPNOTSUPP};
}

constexpr const char* kNoMigration =
    "what the driver carries over to the new QP is not public; connect a new QP instead";
#endif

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
    constexpr std::uint64_t kAllPorts = (std::uint64_t{2} << hblsim::formats::regs::kPorts) - 2;
    return guard(__func__, [&] {
      required(attr, "attr") = describe(*context->device, next::device_caps(context), kAllPorts);
    });
  }
  return direct(__func__, context, [&](Context& self) {
    required(attr, "attr") =
        describe(*context->device, device_caps(self.grant()), self.grant().ports_mask);
  });
}

int hbldv_set_port_ex(ibv_context* context, hbldv_port_ex_attr* attr) {
  return direct(__func__, context, [&](Context& self) {
    Command(hbl::object::kSetPortEx, hbl::method::kSetPortEx)
        .in(hbl::attribute::kIn, request_for(required(attr, "attr")))
        .run(self.kernel().fd);
  });
}

int hbldv_query_port(ibv_context* context, std::uint32_t port_num, hbldv_query_port_attr* attr) {
  return direct(__func__, context, [&](Context& self) {
    hbldv_query_port_attr& result = required(attr, "attr");
    hbl::QueryPortReply reply{};
    Command(hbl::object::kQueryPort, hbl::method::kQueryPort)
        .in(hbl::attribute::kIn, hbl::QueryPortRequest{port_num})
        .out(hbl::attribute::kOut, reply)
        .run(self.kernel().fd);
    convert(reply, result);
  });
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
#ifdef HBLDV_SHIPPING
    if (hbl_attr != nullptr && (hbl_attr->caps & HBLDV_QP_CAP_MIGRATE) != 0) {
      refuse_aloud("HBLDV_QP_CAP_MIGRATE", kNoMigration);
    }
#endif
    // Not copied, since the structure is shorter in releases up to 1.18.
    const hbl::ModifyQpRequest extra =
        hbl_attr != nullptr ? request_for(*hbl_attr) : hbl::ModifyQpRequest{};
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

#ifdef HBLDV_SHIPPING
int hbldv_reserve_coll_qps(ibv_pd* pd, hbldv_coll_qp_attr* attr, hbldv_coll_qp* coll_qp) {
  return direct(__func__, pd, [&](Context& self) {
    const hbldv_coll_qp_attr& wanted = required(attr, "attr");
    hbldv_coll_qp& result = required(coll_qp, "coll_qp");
    hbl::ReserveQpsReply reply{};
    Command(hbl::object::kCollectiveQp, hbl::method::kReserve)
        .in(hbl::attribute::kIn, hbl::ReserveQpsRequest{wanted.is_scale_out, {}, wanted.ports_mask})
        .out(hbl::attribute::kOut, reply)
        .run(self.kernel().fd);
    result.qp_num = reply.qp_num;
  });
}

int hbldv_migrate_qp(ibv_qp* qp) {
  return direct(__func__, qp, [](Context&) { refuse_aloud("hbldv_migrate_qp", kNoMigration); });
}

int hbldv_reserve_coll_sched_resources(ibv_context* context, hbldv_coll_sched_resources*) {
  return direct(__func__, context, [](Context&) {
    refuse_aloud("hbldv_reserve_coll_sched_resources", "it is for a chip after Gaudi3");
  });
}
#endif

hbldv_usr_fifo* hbldv_create_usr_fifo(ibv_context* context, hbldv_usr_fifo_attr* attr) {
  return direct(__func__, context, [&](Context& self) -> hbldv_usr_fifo* {
    return self.fifos.make(self, request_for(required(attr, "attr")));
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
