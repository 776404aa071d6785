// For tests that are RDMA programs on `next`.
#pragma once

#include <gtest/gtest.h>
#include <poll.h>

#include <array>

#include "hbl_perf/lib/verbs.h"

namespace hblsim::test {

using namespace hbl::verbs;

inline constexpr int kAllRights = kWritable | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

// A context with some registered memory.
struct Node : Device {
  explicit Node(unsigned card, int rights = kAllRights)
      : Device(card), region(*this, words.data(), sizeof words, rights) {}

  ibv_sge word(std::size_t index) const { return region.part(8 * index, 8); }
  bool has_no_completion() const {
    ibv_wc completion{};
    return ibv_poll_cq(cq.get(), 1, &completion) == 0;
  }

  std::array<std::uint64_t, 512> words{};
  Region region;
};

inline ibv_qp_init_attr_ex xrc_receiver(ibv_xrcd* domain) {
  return {.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = domain};
}

inline ibv_send_wr fetch_add(std::uint64_t address, std::uint32_t rkey, std::uint64_t add) {
  return {.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .wr = {.atomic = {address, add, 0, rkey}}};
}

// The errno with which `action` fails, or 0.
inline int error_of(const std::function<void()>& action) try {
  action();
  return 0;
} catch (const std::system_error& error) {
  return error.code().value();
}

inline ibv_qp_state state_of(ibv_qp* qp) {
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  hbl::check(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init), "ibv_query_qp");
  return attr.qp_state;
}

// Waits for it, and acknowledges it.
inline ibv_event_type next_event(const Device& device) {
  ibv_async_event event{};
  hbl::check_call(ibv_get_async_event(device.context.get(), &event), "ibv_get_async_event");
  ibv_ack_async_event(&event);
  return event.event_type;
}

inline bool has_event(const Device& device) {
  pollfd events{device.context->async_fd, POLLIN, 0};
  return poll(&events, 1, 1) == 1;
}

inline void receive(const Qp& qp, std::uint64_t wr_id, ibv_sge buffer) {
  ibv_recv_wr request{wr_id, nullptr, &buffer, 1};
  ibv_recv_wr* refused = nullptr;
  hbl::check(ibv_post_recv(qp.get(), &request, &refused), "ibv_post_recv");
}

inline int move_to(const Qp& qp, ibv_qp_state state, int mask = 0) {
  ibv_qp_attr attr{.qp_state = state, .en_sqd_async_notify = 1};
  return ibv_modify_qp(qp.get(), &attr, IBV_QP_STATE | mask);
}

inline ibv_qp_init_attr_ex with_srq(const Device& device, ibv_srq* srq) {
  ibv_qp_init_attr_ex attributes = Qp::defaults(device);
  attributes.srq = srq;
  return attributes;
}

inline hbl::Handle<ibv_cq> make_cq(const Device& device, int entries,
                                   ibv_comp_channel* channel = nullptr) {
  return hbl::own(ibv_create_cq(device.context.get(), entries, nullptr, channel, 0), ibv_destroy_cq,
                  "ibv_create_cq");
}

inline hbl::Handle<ibv_mr> make_mr(const Device& device, void* data, std::size_t bytes,
                                   int rights) {
  return hbl::own(ibv_reg_mr_iova2(device.pd.get(), data, bytes,
                                   reinterpret_cast<std::uintptr_t>(data), rights),
                  ibv_dereg_mr, "ibv_reg_mr");
}

inline hbl::Handle<ibv_mw> make_window(const Device& device, ibv_mw_type type) {
  return hbl::own(ibv_alloc_mw(device.pd.get(), type), ibv_dealloc_mw, "ibv_alloc_mw");
}

inline ibv_ah_attr address_of(const ibv_gid& gid) {
  return {.grh = {.dgid = gid}, .is_global = 1, .port_num = kPort};
}

inline hbl::Handle<ibv_ah> make_ah(const Device& device, ibv_ah_attr address) {
  return hbl::own(ibv_create_ah(device.pd.get(), &address), ibv_destroy_ah, "ibv_create_ah");
}

// ::ffff:239.0.0.0 plus `number`.
inline ibv_gid group_gid(unsigned number) {
  return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 239, 0, static_cast<std::uint8_t>(number >> 8),
           static_cast<std::uint8_t>(number)}};
}

// From RESET to RTR, or for UC and UD to RTS.
inline void bring_up(const Qp& qp, ibv_qp_state last, ibv_qp_attr attr) {
  const bool datagrams = qp.get()->qp_type == IBV_QPT_UD;
  const int path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  const int responder =
      qp.get()->qp_type == IBV_QPT_RC ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0;
  const std::array<int, 3> masks{
      IBV_QP_PKEY_INDEX | IBV_QP_PORT | (datagrams ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS),
      datagrams ? 0 : path | responder, IBV_QP_SQ_PSN};
  attr.path_mtu = IBV_MTU_256;
  attr.qp_access_flags = kAllRights;
  if (attr.port_num == 0) attr.port_num = kPort;
  for (int state = IBV_QPS_INIT; state <= last; ++state) {
    attr.qp_state = static_cast<ibv_qp_state>(state);
    hbl::check(ibv_modify_qp(qp.get(), &attr, IBV_QP_STATE | masks.at(state - 1)), "ibv_modify_qp");
  }
}

class Connected : public testing::Test {
 protected:
  Connected() { connect(from, to); }
  void send(std::uint64_t wr_id = 0, unsigned flags = 0) {
    from.post({.wr_id = wr_id, .opcode = IBV_WR_SEND, .send_flags = flags}, a.word(0));
  }

  Node a{0}, b{1};
  Qp from{a}, to{b};
};

}  // namespace hblsim::test
