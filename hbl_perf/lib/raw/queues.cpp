#include "hbl_perf/lib/raw/queues.h"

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
  check(hbldv_set_port_ex(card.context(), &attr), "setting up " + card.port_name(port));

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

}  // namespace

Port::Port(const Card& card, unsigned number, const PortSize& size)
    : transport::Port(card, number, size),
      card_(card),
      cq_(set_up_with_cq(card, static_cast<std::uint8_t>(number), size)),
      fifo_(create_fifo(card, static_cast<std::uint8_t>(number))),
      completions_(card.generation(), place_of(cq_.get()), size.cq_entries / 4),
      doorbell_(card.generation(), offset(fifo_->regs_cpu_addr, fifo_->regs_offset),
                fifo_->ci_cpu_addr, fifo_->size) {}

std::unique_ptr<transport::QueuePair> Port::make_qp() { return std::make_unique<QueuePair>(*this); }

void Port::poll() {
  if (congestion_) congestion_->poll();
  completions_.drain([this](const abi::Completion& completion) {
    if (auto* owner = find_qp(completion.qpn)) static_cast<QueuePair*>(owner)->take(completion);
  });
}

QueuePair::QueuePair(Port& port)
    : transport::QueuePair(port),
      port_(port),
      qp_(create_qp(port.card().pd(), port.cq_.get(), port.size().wq_entries)) {
  modify({.qp_state = IBV_QPS_INIT, .port_num = port_number()},
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, {.wq_type = HBLDV_WQ_WRITE});
  Endpoint own{hardware().qp_num};
  if (port.card().is_external(port.number())) {
    const ibv_gid_entry entry = port.card().ipv4_gid(port.number());
    own.gid = entry.gid;
    gid_index_ = static_cast<std::uint8_t>(entry.gid_index);
  }
  set_endpoint(own);
}

QueuePair::~QueuePair() {
  if (port_.congestion_) port_.congestion_->remove(endpoint().qpn);
}

std::uint32_t QueuePair::start(const Endpoint& peer, const Path& path) {
  ibv_qp_attr attr{.qp_state = IBV_QPS_RTR, .dest_qp_num = peer.qpn};
  attr.path_mtu = static_cast<ibv_mtu>(IBV_MTU_1024 + std::countr_zero(path.mtu / 1024));
  attr.ah_attr.port_num = port_number();
  if (gid_index_) {
    attr.ah_attr.is_global = 1;
    attr.ah_attr.grh = {.dgid = peer.gid, .sgid_index = *gid_index_, .hop_limit = 64};
  }
  // The driver wants the masks of any RC QP, and ignores the PSNs, retry counts and read limits.
  modify(attr,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER,
         {.local_key = path.local_key});
  const bool controlled = gid_index_ && !path.cc.empty();
  if (controlled && !port_.congestion_) {
    port_.congestion_.emplace(port_.card(), port_number(), port_.size().qps);
  }
  modify({.qp_state = IBV_QPS_RTS, .timeout = path.timeout},
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
             IBV_QP_MAX_QP_RD_ATOMIC,
         {.caps = controlled ? std::uint64_t{HBLDV_QP_CAP_CONG_CTRL} : 0,
          .remote_key = path.remote_key,
          .priority = 1});
  if (controlled) port_.congestion_->add(endpoint().qpn, path);

  const hbldv_query_qp_attr rings = hardware();
  work_.emplace(port_.card().generation(), rings.swq_cpu_addr, rings.rwq_cpu_addr,
                port_.size().wq_entries);
  return work_->capacity();
}

void QueuePair::push(const Write& write, transport::Keys /*keys*/) { work_->push(write); }

void QueuePair::ring_doorbell() { port_.doorbell_.ring(endpoint().qpn, work_->producer_index()); }

void QueuePair::modify(ibv_qp_attr attr, int mask, hbldv_qp_attr hardware) {
  check(hbldv_modify_qp(qp_.get(), &attr, IBV_QP_STATE | mask, &hardware),
        "hbldv_modify_qp on " + port_.name());
}

hbldv_query_qp_attr QueuePair::hardware() const {
  hbldv_query_qp_attr attr{};
  check(hbldv_query_qp(qp_.get(), &attr), "hbldv_query_qp");
  return attr;
}

void QueuePair::take(const abi::Completion& completion) {
  if (completion.requester) {
    work_->retire_through(completion.wqe_index);
    note_completed(work_->retired());
  } else {
    note_received(completion.tag);
  }
}

}  // namespace hbl
