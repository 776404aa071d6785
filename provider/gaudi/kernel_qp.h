// A QP as the driver knows it, with the mappings of its WQs.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>

#include "provider/common/kernel.h"

namespace hblsim::provider {

// What a QP gets from plain ibv_modify_qp.
inline constexpr hbl::ModifyQpRequest kDefaultQpSettings{.priority = 1,
                                                         .wq_type = hbl::WqType::kWrite};

class KernelQp {
 public:
  // `owner` gives the PD, CQs and type, and is named in events. Both WQs get cap.max_send_wr
  // entries.
  KernelQp(const Kernel& kernel, const ibv_qp& owner, ibv_qp_cap cap, bool signal_all);

  // Whether this succeeds or throws, state() and the mappings then agree with the driver.
  void modify(const ibv_qp_attr& attr, int mask, const hbl::ModifyQpRequest& extra);
  void reset();
  // After an event, qp_access_flags holds its syndrome.
  ibv_qp_attr query();
  void note_error() { state_ = IBV_QPS_ERR; }
  KernelObject::Events destroy() { return object_.destroy(); }

  std::uint32_t handle() const { return object_.handle(); }
  std::uint32_t verbs_number() const { return verbs_number_; }
  std::uint32_t hardware_number() const { return hardware_number_; }  // 0 in RESET
  std::uint8_t port() const { return port_; }
  ibv_qp_state state() const { return state_; }
  void* send_wq() const { return send_wq_.data(); }
  void* receive_wq() const { return receive_wq_.data(); }

 private:
  hbl::ModifyQpReply send_modify(const ibv_qp_attr& attr, int mask,
                                 const hbl::ModifyQpRequest& extra) const;
  void enter(ibv_qp_state state);
  void map_queues(const hbl::ModifyQpReply& reply);

  const Kernel* kernel_;
  std::uint32_t verbs_number_ = 0;
  KernelObject object_;
  std::uint32_t hardware_number_ = 0;
  std::uint8_t port_ = 0;
  ibv_qp_state state_ = IBV_QPS_RESET;
  Mapping send_wq_;
  Mapping receive_wq_;
};

}  // namespace hblsim::provider
