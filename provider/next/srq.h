// A shared receive queue: basic, XRC or tag-matching.
#pragma once

#include "provider/next/objects.h"
#include "provider/next/rings.h"

namespace hblsim::provider::next {

class Srq : public Handle<ibv_srq> {
 public:
  // Puts the real sizes in `attr`.
  Srq(Context& owner, ibv_srq_init_attr_ex& attr);

  static Srq& of(ibv_srq* srq) { return *static_cast<Srq*>(srq); }

  // Puts the real size in `attr`, if it is to change.
  void modify(ibv_srq_attr& attr, int mask);
  ibv_srq_attr query() const;

  ibv_srq_type type() const { return type_; }
  // Null where completions go to the QP's CQ.
  ibv_cq* cq() const { return cq_; }
  ReceiveRing& ring() { return *ring_; }

 private:
  const Kernel& kernel_;
  ibv_srq_type type_;
  ibv_cq* cq_;
  std::optional<ReceiveRing> ring_;
};

}  // namespace hblsim::provider::next
