// Gives a QP the state machine and the qp_num of standard verbs, on a driver that has neither.
#pragma once

#include "provider/gaudi/context.h"
#include "provider/gaudi/kernel_qp.h"
#include "provider/gaudi/standard/send_queue.h"

namespace hblsim::provider {

class Connection {
 public:
  static constexpr int kInitMask =
      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;

  // What to ask of the driver for a QP that the program wants with `cap`.
  static ibv_qp_cap kernel_cap(ibv_qp_cap cap);

  // Sets qp.qp_num.
  Connection(Context& context, ibv_qp& qp, KernelQp& kernel_qp, const ibv_qp_cap& cap,
             bool signal_all);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  void modify(const ibv_qp_attr& attr, int mask, const hbl::ModifyQpRequest& extra);
  ibv_qp_attr query();

  // Asks the driver whether the QP has failed, and if so completes its work with errors.
  void check_health();

  ibv_qp_state state() const { return send_queue_.failed() ? IBV_QPS_ERR : kernel_qp_.state(); }
  SendQueue& send_queue() { return send_queue_; }

  // Events of the driver's QPs that have since been replaced.
  std::uint32_t earlier_events() const { return earlier_events_; }

 private:
  void change_state(ibv_qp_attr attr, int mask, const hbl::ModifyQpRequest& extra);
  void enter_init(const ibv_qp_attr& attr, int mask);
  void start_sending();
  void stop(ibv_wc_status status, std::uint32_t syndrome);
  void detach();
  void remember(const ibv_qp_attr& attr, int mask);

  Context& context_;
  StandardPath& path_;
  ibv_qp& qp_;
  KernelQp& kernel_qp_;
  Completions& completions_;
  ibv_qp_attr attr_;  // the driver keeps almost none of these
  SendQueue send_queue_;
  bool attached_ = false;
  std::uint32_t earlier_events_ = 0;
};

}  // namespace hblsim::provider
