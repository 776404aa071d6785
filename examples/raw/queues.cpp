#include "examples/raw/queues.h"

#include <netinet/in.h>

#include <bit>

namespace hbl {
namespace {

Handle<ibv_cq> set_up_with_cq(const Card& card, std::uint8_t port, const PortSize& size) {
  hbldv_port_ex_attr attr{};
  attr.port_num = port;
  attr.caps = HBLDV_PORT_CAP_ADVANCED;  // Gaudi3 writes no remote CQEs without it
  // QP numbers start at 1, and each has the WQ of its number.
  attr.wq_arr_attr[HBLDV_WQ_ARRAY_TYPE_GENERIC] = {size.qps + 1, size.wq_entries, HBLDV_MEM_HOST,
                                                   HBLDV_SWQE_GRAN_32B};
  check(hbldv_set_port_ex(card.context(), &attr), "setting up port " + std::to_string(port));

  hbldv_cq_attr cq_attr{port, HBLDV_CQ_TYPE_QP};
  return own(
      hbldv_create_cq(card.context(), static_cast<int>(size.cq_entries), nullptr, 0, &cq_attr),
      ibv_destroy_cq, "hbldv_create_cq");
}

Handle<hbldv_usr_fifo> create_fifo(const Card& card, std::uint8_t port) {
  hbldv_usr_fifo_attr attr{.port_num = port, .usr_fifo_type = HBLDV_USR_FIFO_TYPE_DB};
  return own(hbldv_create_usr_fifo(card.context(), &attr), hbldv_destroy_usr_fifo,
             "hbldv_create_usr_fifo");
}

void* offset(void* page, std::uint32_t bytes) { return static_cast<std::uint8_t*>(page) + bytes; }

abi::CompletionRing::Place place_of(ibv_cq* cq) {
  hbldv_query_cq_attr attr{};
  check(hbldv_query_cq(cq, &attr), "hbldv_query_cq");
  return {attr.mem_cpu_addr, attr.pi_cpu_addr, offset(attr.regs_cpu_addr, attr.regs_offset),
          attr.cq_num, static_cast<std::uint32_t>(cq->cqe)};
}

Handle<ibv_qp> create_qp(ibv_pd* pd, ibv_cq* cq, std::uint32_t entries) {
  ibv_qp_init_attr attr{
      .send_cq = cq, .recv_cq = cq, .cap = {entries, entries, 1, 1}, .qp_type = IBV_QPT_RC};
  return own(ibv_create_qp(pd, &attr), ibv_destroy_qp, "ibv_create_qp");
}

ibv_gid_entry find_ipv4_gid(ibv_context* context, std::uint8_t port) {
  ibv_port_attr attr{};
  check(ibv_query_port(context, port, &attr), "ibv_query_port");
  for (int index = 0; index < attr.gid_tbl_len; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(context, port, index, &entry, 0) == 0 &&
        entry.gid_type == IBV_GID_TYPE_ROCE_V2 && IN6_IS_ADDR_V4MAPPED(entry.gid.raw)) {
      return entry;
    }
  }
  throw std::runtime_error("external port " + std::to_string(port) + " has no IPv4 address");
}

}  // namespace

Port::Port(const Card& card, unsigned number, const PortSize& size)
    : card_(card),
      number_(static_cast<std::uint8_t>(number)),
      size_(size),
      cq_(set_up_with_cq(card, number_, size)),
      fifo_(create_fifo(card, number_)),
      completions_(card.generation(), place_of(cq_.get()), size.cq_entries / 4),
      doorbell_(card.generation(), offset(fifo_->regs_cpu_addr, fifo_->regs_offset),
                fifo_->ci_cpu_addr, fifo_->size) {}

void Port::poll() {
  completions_.drain([this](const abi::Completion& completion) {
    const auto owner = qps_.find(completion.qpn);
    if (owner != qps_.end()) owner->second->take(completion);
  });
}

QueuePair::QueuePair(Port& port)
    : port_(port), qp_(create_qp(port.card().pd(), port.cq_.get(), port.size_.wq_entries)) {
  modify({.qp_state = IBV_QPS_INIT, .port_num = port.number_},
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, {.wq_type = HBLDV_WQ_WRITE});
  endpoint_.qpn = hardware().qp_num;
  if (port.card().is_external(port.number_)) {
    const ibv_gid_entry entry = find_ipv4_gid(port.card().context(), port.number_);
    endpoint_.gid = entry.gid;
    gid_index_ = static_cast<std::uint8_t>(entry.gid_index);
  }
  port.qps_[endpoint_.qpn] = this;
}

QueuePair::~QueuePair() { port_.qps_.erase(endpoint_.qpn); }

void QueuePair::connect(const Endpoint& peer, const Path& path) {
  ibv_qp_attr attr{.qp_state = IBV_QPS_RTR, .dest_qp_num = peer.qpn};
  attr.path_mtu = static_cast<ibv_mtu>(IBV_MTU_1024 + std::countr_zero(path.mtu / 1024));
  attr.ah_attr.port_num = port_.number_;
  if (gid_index_) {
    attr.ah_attr.is_global = 1;
    attr.ah_attr.grh = {.dgid = peer.gid, .sgid_index = *gid_index_, .hop_limit = 64};
  }
  // The driver wants the masks of any RC QP, and ignores the PSNs, retry counts and read limits.
  modify(attr,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER,
         {.local_key = path.local_key});
  modify({.qp_state = IBV_QPS_RTS, .timeout = path.timeout},
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
             IBV_QP_MAX_QP_RD_ATOMIC,
         {.remote_key = path.remote_key, .priority = 1});

  const hbldv_query_qp_attr rings = hardware();
  work_.emplace(port_.card().generation(), rings.swq_cpu_addr, rings.rwq_cpu_addr,
                port_.size_.wq_entries);
}

void QueuePair::post(const Write& write) {
  if (full()) {
    ring();
    await_completed(completed() + 1);
  }
  work_->push(write);
}

void QueuePair::ring() {
  if (std::exchange(rung_, posted()) == posted()) return;
  port_.doorbell_.ring(endpoint_.qpn, work_->producer_index());
}

void QueuePair::await_completed(std::uint64_t count) {
  port_.card().wait("an acknowledgement", [&] {
    if (completed() < count) port_.poll();
    return completed() >= count;
  });
}

void QueuePair::await_received(std::uint64_t count) {
  port_.card().wait("the peer's write", [&] {
    if (received_ < count) port_.poll();
    return received_ >= count;
  });
}

void QueuePair::write_and_wait(Write write) {
  write.local_cqe = true;
  post(write);
  ring();
  await_completed(posted());
}

void QueuePair::modify(ibv_qp_attr attr, int mask, hbldv_qp_attr hardware) {
  check(hbldv_modify_qp(qp_.get(), &attr, IBV_QP_STATE | mask, &hardware),
        "hbldv_modify_qp on port " + std::to_string(port_.number_));
}

hbldv_query_qp_attr QueuePair::hardware() const {
  hbldv_query_qp_attr attr{};
  check(hbldv_query_qp(qp_.get(), &attr), "hbldv_query_qp");
  return attr;
}

void QueuePair::take(const abi::Completion& completion) {
  if (completion.requester) {
    work_->retire_through(completion.wqe_index);
    if (on_completed) on_completed();
    return;
  }
  ++received_;
  last_tag_ = completion.tag;
}

}  // namespace hbl
