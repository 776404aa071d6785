// The objects that are little more than a handle.
#pragma once

#include "provider/gaudi/context.h"

namespace hblsim::provider {

class Pd : public ibv_pd {
 public:
  explicit Pd(const Context& owner);
  void destroy() { object_.destroy(); }

 private:
  KernelObject object_;
};

class Fifo : public hbldv_usr_fifo {
 public:
  Fifo(Context& owner, const hbl::CreateFifoRequest& request);
  void destroy() { object_.destroy(); }
  Context& context() const { return context_; }

 private:
  Context& context_;
  hbl::CreateFifoReply reply_{};
  KernelObject object_;
  Mapping consumer_index_;
  Mapping registers_;
};

class Encap : public hbldv_encap {
 public:
  Encap(Context& owner, const hbldv_encap_attr& attr);
  void destroy() { object_.destroy(); }
  Context& context() const { return context_; }

 private:
  Context& context_;
  hbl::CreateEncapReply reply_{};
  KernelObject object_;
};

}  // namespace hblsim::provider
