// What an open device has on every chip.
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>

#include <map>
#include <memory>
#include <mutex>

#include "provider/common/error.h"
#include "provider/common/kernel.h"
#include "provider/common/library.h"

namespace hblsim::provider {

// A context's objects of one kind.
template <class T>
class Owned {
 public:
  template <class... Arguments>
  T* make(Arguments&&... arguments) {
    auto object = std::make_unique<T>(std::forward<Arguments>(arguments)...);
    T* key = object.get();
    objects_.emplace(key, std::move(object));
    return key;
  }
  std::unique_ptr<T> release(T* object) { return std::move(objects_.extract(object).mapped()); }
  void clear() { objects_.clear(); }

  template <class Predicate>
  bool any(Predicate predicate) const {
    for (const auto& entry : objects_) {
      if (predicate(*entry.second)) return true;
    }
    return false;
  }

 private:
  std::map<T*, std::unique_ptr<T>> objects_;
};

// `Context` is the chip's own, which derives from this.
template <class Context>
class BasicContext {
 public:
  BasicContext(const BasicContext&) = delete;
  BasicContext& operator=(const BasicContext&) = delete;

  static Context& of(ibv_context* context) {
    return static_cast<Context&>(*static_cast<BasicContext*>(library::provider_data(context)));
  }

  // Runs a verb as guard() does, with the context locked.
  template <class Body>
  static auto locked(const char* verb, ibv_context* verbs_context, Body body) {
    return guard(verb, [&] {
      Context& context = of(verbs_context);
      const std::lock_guard lock(context.mutex);
      return body(context);
    });
  }

  ibv_context* verbs() const { return verbs_.get(); }
  const Kernel& kernel() const { return kernel_; }

  // Held by every verb that touches an object.
  std::mutex mutex;

 protected:
  BasicContext(VerbsDevice& device, int command_fd, std::span<const Verb> verbs)
      : verbs_(library::new_context(&device.device, command_fd, verbs), library::delete_context),
        kernel_{command_fd} {
    library::provider_data(verbs_.get()) = this;
  }
  ~BasicContext() = default;

  void get_context(VerbsDevice& device, const auto& request, auto& reply) {
    Command(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT)
        .out(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, verbs_->num_comp_vectors)
        .out(UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, device.core_support)
        .in(UVERBS_ATTR_UHW_IN, request)
        .out(UVERBS_ATTR_UHW_OUT, reply)
        .run(kernel_.fd);
  }

  // From here on, objects are only unmapped; the kernel frees them when the descriptor closes.
  void begin_closing() { kernel_.closing = true; }

 private:
  std::unique_ptr<ibv_context, void (*)(ibv_context*)> verbs_;
  Kernel kernel_;
};

}  // namespace hblsim::provider
