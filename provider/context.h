// An open device, and the owner of everything made on it.
#pragma once

#include <infiniband/hbldv.h>

#include <map>
#include <memory>
#include <mutex>

#include "provider/kernel.h"
#include "provider/library.h"

namespace hblsim::provider {

class Cq;
class Encap;
class Fifo;
class Pd;
class Qp;
class StandardPath;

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

class Context {
 public:
  // Without `direct`, the driver sets up every port and the standard data path is on.
  Context(VerbsDevice& device, int command_fd, std::span<const Verb> verbs,
          const hbldv_ucontext_attr* direct);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  static Context& of(ibv_context* context) {
    return *static_cast<Context*>(library::provider_data(context));
  }

  ibv_context* verbs() const { return verbs_.get(); }
  const Kernel& kernel() const { return kernel_; }
  const hbl::GetContextReply& grant() const { return grant_; }

  // Null where only direct verbs work.
  StandardPath* standard() const { return standard_.get(); }

  // Held by every verb that touches an object.
  std::mutex mutex;
  Owned<Pd> pds;
  Owned<Cq> cqs;
  Owned<Qp> qps;
  Owned<Fifo> fifos;
  Owned<Encap> encaps;

 private:
  class AccelFile {
   public:
    AccelFile() = default;
    AccelFile(const AccelFile&) = delete;
    AccelFile& operator=(const AccelFile&) = delete;
    ~AccelFile();
    int open(const ibv_device& device);

   private:
    int fd_ = -1;
  };

  AccelFile accel_;
  std::unique_ptr<ibv_context, void (*)(ibv_context*)> verbs_;
  Kernel kernel_;
  hbl::GetContextReply grant_{};
  std::unique_ptr<StandardPath> standard_;
};

}  // namespace hblsim::provider
