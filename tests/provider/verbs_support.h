// The QP transitions, as any verbs program makes them.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "hbl_perf/lib/check.h"

namespace hblsim::test {

inline int move_to(ibv_qp* qp, ibv_qp_state state, ibv_qp_attr attr = {}, int mask = 0) {
  attr.qp_state = state;
  return ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask);
}

inline int to_init(ibv_qp* qp, std::uint8_t port = 1) {
  return move_to(qp, IBV_QPS_INIT, {.qp_access_flags = IBV_ACCESS_REMOTE_WRITE, .port_num = port},
                 IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

inline int to_rtr(ibv_qp* qp, std::uint32_t peer, std::uint8_t port = 1,
                  ibv_mtu mtu = IBV_MTU_4096) {
  return move_to(qp, IBV_QPS_RTR,
                 {.path_mtu = mtu, .dest_qp_num = peer, .ah_attr = {.port_num = port}},
                 IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

inline int to_rts(ibv_qp* qp, std::uint8_t timeout = 4) {
  return move_to(qp, IBV_QPS_RTS, {.timeout = timeout},
                 IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                     IBV_QP_MAX_QP_RD_ATOMIC);
}

inline int connect(ibv_qp* qp, std::uint32_t peer, std::uint8_t port = 1) {
  int error = to_init(qp, port);
  if (error == 0) error = to_rtr(qp, peer, port);
  return error != 0 ? error : to_rts(qp);
}

inline ibv_qp_attr query(ibv_qp* qp) {
  ibv_qp_attr attr{};
  ibv_qp_init_attr init_attr{};
  hbl::check(ibv_query_qp(qp, &attr, IBV_QP_STATE | IBV_QP_CAP, &init_attr), "ibv_query_qp");
  return attr;
}

}  // namespace hblsim::test
