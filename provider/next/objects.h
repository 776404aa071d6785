// The objects that are little more than a handle.
#pragma once

#include "provider/next/context.h"

namespace hblsim::provider::next {

// What the program holds is `Public`, and what the kernel holds lasts as long.
template <class Public>
class Handle : public Public {
 public:
  KernelObject::Events destroy(std::uint32_t public_handle) {
    return object_->destroy(public_handle);
  }
  std::uint32_t kernel_handle() const { return object_->handle(); }

 protected:
  Handle() : Public{} {}
  std::uint32_t adopt(const Context& owner, std::uint16_t kind, std::uint32_t given) {
    object_ = std::make_unique<KernelObject>(owner.kernel(), kind, given);
    return given;
  }

 private:
  std::unique_ptr<KernelObject> object_;
};

class Pd : public Handle<ibv_pd> {
 public:
  explicit Pd(const Context& owner);
};

class Mr : public Handle<VerbsMr> {
 public:
  Mr(const Context& owner, const ibv_pd& pd, void* address, std::size_t bytes, std::uint64_t iova,
     int flags);

  // The arguments are those of ibv_rereg_mr.
  void change(const Context& owner, int what, const ibv_pd* pd, void* address, std::size_t bytes,
              int flags);
};

class Mw : public Handle<ibv_mw> {
 public:
  Mw(const Context& owner, ibv_pd& domain, ibv_mw_type its_type);
};

class Ah : public Handle<ibv_ah> {
 public:
  Ah(const Context& owner, const ibv_pd& domain, const ibv_ah_attr& attr);

  abi::CreateAhReply address{};
};

class Xrcd : public Handle<ibv_xrcd> {
 public:
  Xrcd(const Context& owner, const ibv_xrcd_init_attr& attr);
};

}  // namespace hblsim::provider::next
