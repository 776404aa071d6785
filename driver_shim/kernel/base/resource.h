// What RDMA netlink tells of an object, as `rdma resource` shows it.
#pragma once

#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_netlink.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <map>

namespace hblsim::kernel {

struct NetlinkResource {
  rdma_nldev_attr table;  // such as RDMA_NLDEV_ATTR_RES_QP
  std::map<rdma_nldev_attr, std::uint64_t> fields;
  std::map<rdma_nldev_attr, std::array<std::uint8_t, sizeof(sockaddr_storage)>> addresses{};
};

inline NetlinkResource cq_resource(std::uint32_t number, std::uint32_t entries) {
  return {RDMA_NLDEV_ATTR_RES_CQ,
          {{RDMA_NLDEV_ATTR_RES_CQN, number}, {RDMA_NLDEV_ATTR_RES_CQE, entries}}};
}

inline NetlinkResource qp_resource(std::uint32_t number, unsigned type,
                                   const ib_uverbs_query_qp_resp& now) {
  constexpr unsigned kRc = 2, kUc = 3;
  NetlinkResource qp{RDMA_NLDEV_ATTR_RES_QP,
                     {{RDMA_NLDEV_ATTR_RES_LQPN, number},
                      {RDMA_NLDEV_ATTR_RES_TYPE, type},
                      {RDMA_NLDEV_ATTR_RES_STATE, now.qp_state},
                      {RDMA_NLDEV_ATTR_RES_SQ_PSN, now.sq_psn}}};
  if (now.port_num != 0) qp.fields[RDMA_NLDEV_ATTR_PORT_INDEX] = now.port_num;
  if (type == kRc || type == kUc) {
    qp.fields[RDMA_NLDEV_ATTR_RES_RQPN] = now.dest_qp_num;
    qp.fields[RDMA_NLDEV_ATTR_RES_RQ_PSN] = now.rq_psn;
    qp.fields[RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE] = now.path_mig_state;
  }
  return qp;
}

}  // namespace hblsim::kernel
