// A queue pair: RC, UC, UD, or either end of XRC.
#pragma once

#include <vector>

#include "provider/next/cq.h"
#include "provider/next/srq.h"

namespace hblsim::provider::next {

// The library reads a flag word just past an ibv_qp_ex.
struct PublicQp : ibv_qp_ex {
  std::array<std::uint8_t, library::kQpTailBytes> library_tail;
};

// The operations of a type of QP, as send_ops_flags.
std::uint64_t operations_of(ibv_qp_type type);
// The bits of abi::capability that those operations need.
std::uint64_t capabilities_for(std::uint64_t operations);

class Qp : public Handle<PublicQp> {
 public:
  // Puts the real sizes in `attr`.
  Qp(Context& owner, ibv_qp_init_attr_ex& attr);
  Qp(Context& owner, const ibv_qp_open_attr& attr);

  static Qp& of(ibv_qp* qp) { return *static_cast<Qp*>(reinterpret_cast<ibv_qp_ex*>(qp)); }

  void modify(const ibv_qp_attr& attr, int mask);
  void query(ibv_qp_attr& attr, ibv_qp_init_attr& init_attr) const;
  KernelObject::Events destroy(std::uint32_t public_handle);
  void set_membership(const ibv_gid& group, std::uint16_t lid, bool attached) const;
  // Of a window of type 1.
  void bind(ibv_mw& window, const ibv_mw_bind& request);

  // These leave `request` at one that fails.
  void post(ibv_send_wr*& request);
  void post(ibv_recv_wr*& request);

 private:
  // The ibv_wr_* calls.
  class Batch;

  Qp(Context& owner, void* user_context, ibv_qp_type type);
  void install_batch_calls();
  void discard_completions();
  SendRing& ready_send_ring();
  void check(const hw::SendWqe& wqe) const;

  Context& context_;
  std::optional<SendRing> send_ring_;
  std::optional<ReceiveRing> receive_ring_;

  std::mutex batch_open_;
  std::vector<hw::SendWqe> batch_;
  int batch_error_ = 0;  // the calls return nothing, so a failure waits for ibv_wr_complete
};

}  // namespace hblsim::provider::next
