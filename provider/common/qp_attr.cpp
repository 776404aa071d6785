#include "provider/common/qp_attr.h"

#include <cstring>

namespace hblsim::provider {
namespace {

void convert(const ibv_ah_attr& from, ib_uverbs_qp_dest& to) {
  std::memcpy(to.dgid, from.grh.dgid.raw, sizeof to.dgid);
  to.flow_label = from.grh.flow_label;
  to.sgid_index = from.grh.sgid_index;
  to.hop_limit = from.grh.hop_limit;
  to.traffic_class = from.grh.traffic_class;
  to.dlid = from.dlid;
  to.sl = from.sl;
  to.src_path_bits = from.src_path_bits;
  to.static_rate = from.static_rate;
  to.is_global = from.is_global;
  to.port_num = from.port_num;
}

}  // namespace

void convert(const ibv_qp_attr& from, int mask, ib_uverbs_modify_qp& to) {
  // By reference: what the mask leaves out may be uninitialised.
  const auto copy = [mask]<class Field>(int bit, Field& field, const auto& value) {
    if ((mask & bit) != 0) field = static_cast<Field>(value);
  };
  to.attr_mask = mask;
  copy(IBV_QP_STATE, to.qp_state, from.qp_state);
  copy(IBV_QP_CUR_STATE, to.cur_qp_state, from.cur_qp_state);
  copy(IBV_QP_EN_SQD_ASYNC_NOTIFY, to.en_sqd_async_notify, from.en_sqd_async_notify);
  copy(IBV_QP_ACCESS_FLAGS, to.qp_access_flags, from.qp_access_flags);
  copy(IBV_QP_PKEY_INDEX, to.pkey_index, from.pkey_index);
  copy(IBV_QP_PORT, to.port_num, from.port_num);
  copy(IBV_QP_QKEY, to.qkey, from.qkey);
  copy(IBV_QP_TIMEOUT, to.timeout, from.timeout);
  copy(IBV_QP_RETRY_CNT, to.retry_cnt, from.retry_cnt);
  copy(IBV_QP_RNR_RETRY, to.rnr_retry, from.rnr_retry);
  copy(IBV_QP_RQ_PSN, to.rq_psn, from.rq_psn);
  copy(IBV_QP_MAX_QP_RD_ATOMIC, to.max_rd_atomic, from.max_rd_atomic);
  copy(IBV_QP_MIN_RNR_TIMER, to.min_rnr_timer, from.min_rnr_timer);
  copy(IBV_QP_SQ_PSN, to.sq_psn, from.sq_psn);
  copy(IBV_QP_MAX_DEST_RD_ATOMIC, to.max_dest_rd_atomic, from.max_dest_rd_atomic);
  copy(IBV_QP_PATH_MIG_STATE, to.path_mig_state, from.path_mig_state);
  copy(IBV_QP_DEST_QPN, to.dest_qp_num, from.dest_qp_num);
  copy(IBV_QP_ALT_PATH, to.alt_pkey_index, from.alt_pkey_index);
  copy(IBV_QP_ALT_PATH, to.alt_port_num, from.alt_port_num);
  copy(IBV_QP_ALT_PATH, to.alt_timeout, from.alt_timeout);
  copy(IBV_QP_PATH_MTU, to.path_mtu, from.path_mtu);
  if ((mask & IBV_QP_AV) != 0) convert(from.ah_attr, to.dest);
  if ((mask & IBV_QP_ALT_PATH) != 0) convert(from.alt_ah_attr, to.alt_dest);
}

}  // namespace hblsim::provider
