#include "provider/gaudi/qp.h"

#include "provider/common/error.h"
#include "provider/gaudi/cq.h"

namespace hblsim::provider {
namespace {

bool is_standard(const ibv_qp& qp) {
  const auto provider_reads = [](ibv_cq* cq) {
    return cq != nullptr && Cq::of(cq).completions() != nullptr;
  };
  return qp.qp_type == IBV_QPT_RC && provider_reads(qp.send_cq) && provider_reads(qp.recv_cq);
}

ibv_qp checked_base(const Context& owner, const ibv_qp_init_attr_ex& attr) {
  const auto has = [&](std::uint32_t bit) { return (attr.comp_mask & bit) != 0; };
  constexpr std::uint32_t kKnown = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
                                   IBV_QP_INIT_ATTR_MAX_TSO_HEADER |
                                   IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  if (has(~kKnown) || attr.srq != nullptr || attr.qp_type == IBV_QPT_XRC_SEND ||
      attr.qp_type == IBV_QPT_XRC_RECV) {
    throw Error{EOPNOTSUPP, "the NIC has no XRC, SRQ or receive-side scaling"};
  }
  if ((has(IBV_QP_INIT_ATTR_CREATE_FLAGS) && attr.create_flags != 0) ||
      (has(IBV_QP_INIT_ATTR_MAX_TSO_HEADER) && attr.max_tso_header != 0)) {
    throw Error{EOPNOTSUPP, "create_flags and max_tso_header must be 0"};
  }
  if (!has(IBV_QP_INIT_ATTR_PD) || attr.pd == nullptr) throw Error{EINVAL, "a QP needs a PD"};

  const ibv_qp qp{.context = owner.verbs(),
                  .qp_context = attr.qp_context,
                  .pd = attr.pd,
                  .send_cq = attr.send_cq,
                  .recv_cq = attr.recv_cq,
                  .state = IBV_QPS_RESET,
                  .qp_type = attr.qp_type,
                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                  .cond = PTHREAD_COND_INITIALIZER};
  if (has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
      (!is_standard(qp) ||
       (attr.send_ops_flags & ~std::uint64_t{IBV_QP_EX_WITH_RDMA_WRITE}) != 0)) {
    throw Error{EOPNOTSUPP, "send_ops_flags may ask only for RDMA write, on a standard RC QP"};
  }
  return qp;
}

}  // namespace

Qp::Qp(Context& owner, const ibv_qp_init_attr_ex& attr)
    : ibv_qp_ex{checked_base(owner, attr)},
      context_(owner),
      cap_(attr.cap),
      signal_all_(attr.sq_sig_all != 0),
      kernel_qp_(owner.kernel(), qp_base,
                 is_standard(qp_base) ? Connection::kernel_cap(cap_) : cap_, signal_all_) {
  qp_base.qp_num = kernel_qp_.verbs_number();
  if (is_standard(qp_base)) {
    connection_ = std::make_unique<Connection>(owner, qp_base, kernel_qp_, cap_, signal_all_);
  }
  if ((attr.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0) {
    Batch::install(*this);
    library::mark_extended(*this);
  }
  publish();
}

void Qp::modify(const ibv_qp_attr& attr, int mask, const hbl::ModifyQpRequest* extra) try {
  if (connection_) {
    connection_->modify(attr, mask, extra != nullptr ? *extra : kDefaultQpSettings);
  } else if (extra != nullptr) {
    kernel_qp_.modify(attr, mask, *extra);
  } else if ((mask & IBV_QP_STATE) == 0 || attr.qp_state <= IBV_QPS_RTS) {
    kernel_qp_.modify(attr, mask, kDefaultQpSettings);
  } else {
    throw Error{EINVAL, "the driver moves a raw QP only to RESET, INIT, RTR or RTS"};
  }
  publish();
} catch (const Error&) {
  publish();
  throw;
}

void Qp::query(ibv_qp_attr& attr, ibv_qp_init_attr& init_attr) {
  attr = connection_ ? connection_->query() : kernel_qp_.query();
  init_attr = {qp_base.qp_context, qp_base.send_cq, qp_base.recv_cq,    nullptr,
               attr.cap,           qp_base.qp_type, signal_all_ ? 1 : 0};
  publish();
}

void Qp::on_error_event() {
  if (connection_) {
    connection_->check_health();
  } else if (kernel_qp_.state() != IBV_QPS_RESET) {
    kernel_qp_.note_error();
  }
  publish();
}

KernelObject::Events Qp::destroy() {
  KernelObject::Events events = kernel_qp_.destroy();
  events.async += connection_ ? connection_->earlier_events() : earlier_events_;
  connection_.reset();
  return events;
}

void Qp::claim_for_program() {
  if (!connection_ || connection_->state() > IBV_QPS_INIT) return;
  // The driver's QP was made with rings of the provider's size, so it has to be replaced.
  KernelQp raw(context_.kernel(), qp_base, cap_, signal_all_);
  const ibv_qp_attr so_far = connection_->query();
  earlier_events_ = destroy().async;
  kernel_qp_ = std::move(raw);
  qp_base.qp_num = kernel_qp_.verbs_number();
  publish();
  if (so_far.qp_state == IBV_QPS_INIT) modify(so_far, Connection::kInitMask, nullptr);
}

SendQueue& Qp::send_queue() {
  if (!connection_) {
    throw Error{EOPNOTSUPP,
                "posting needs an RC QP made from ibv_open_device and ibv_create_cq, that no "
                "hbldv call has touched"};
  }
  return connection_->send_queue();
}

void Qp::publish() {
  qp_base.handle = kernel_qp_.handle();
  qp_base.state = connection_ ? connection_->state() : kernel_qp_.state();
}

}  // namespace hblsim::provider
