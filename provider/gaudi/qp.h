// A queue pair. It is either standard, and the provider drives its WQs, or raw, and the program
// does. A raw QP adds nothing to what the driver does.
#pragma once

#include <memory>

#include "provider/gaudi/context.h"
#include "provider/gaudi/kernel_qp.h"
#include "provider/gaudi/standard/batch.h"
#include "provider/gaudi/standard/connection.h"

namespace hblsim::provider {

class Qp : public ibv_qp_ex {
 public:
  Qp(Context& owner, const ibv_qp_init_attr_ex& attr);

  static Qp& of(ibv_qp* qp) { return *static_cast<Qp*>(reinterpret_cast<ibv_qp_ex*>(qp)); }

  // `extra` is null for plain ibv_modify_qp.
  void modify(const ibv_qp_attr& attr, int mask, const hbl::ModifyQpRequest* extra);
  void query(ibv_qp_attr& attr, ibv_qp_init_attr& init_attr);
  void on_error_event();
  KernelObject::Events destroy();

  // A direct verb on a QP that is not yet connected shows that the program will drive it.
  void claim_for_program();

  const KernelQp& kernel_qp() const { return kernel_qp_; }
  Batch& batch() { return batch_; }
  // Throws for a raw QP.
  SendQueue& send_queue();

 private:
  void publish();

  [[maybe_unused]] std::array<std::uint8_t, library::kQpTailBytes> library_tail_{};
  Context& context_;
  ibv_qp_cap cap_;
  bool signal_all_;
  KernelQp kernel_qp_;
  std::unique_ptr<Connection> connection_;  // null for a raw QP
  std::uint32_t earlier_events_ = 0;        // from its time as a standard QP
  Batch batch_;
};

}  // namespace hblsim::provider
