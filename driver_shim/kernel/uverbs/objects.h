// The objects that a context owns, and the handles by which a program names them.
#pragma once

#include <map>
#include <memory>

#include "driver_shim/kernel/base/call.h"
#include "driver_shim/kernel/base/id_pool.h"
#include "driver_shim/kernel/base/resource.h"

namespace hblsim::kernel {

class Object {
 public:
  Object() = default;
  virtual ~Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  virtual std::string name() const = 0;
  // The program has asked to destroy it, and nothing uses it.
  virtual void before_destroy(Call& /*call*/) {}

  // It cannot be destroyed while the result lives.
  Cleanup use() {
    ++users_;
    return Cleanup([this] { --users_; });
  }
  unsigned users() const { return users_; }

  Origin origin;

 private:
  unsigned users_ = 0;
};

class ObjectTable {
 public:
  ~ObjectTable() { clear(); }

  // Who opened the context.
  void set_creator(Origin origin) { creator_ = std::move(origin); }

  // The handle that add() will give, so that the reply can be written first.
  std::uint32_t next_handle() const;
  void add(Call& call, std::unique_ptr<Object> object);

  template <class T>
  T& find(std::string_view field, std::uint64_t handle) const {
    Object& object = find_any(field, handle);
    auto* typed = dynamic_cast<T*>(&object);
    if (typed == nullptr) {
      refuse(EINVAL, "{} {} names {}, but must name a {}", field, handle, object.name(), T::kKind);
    }
    return *typed;
  }

  void destroy(Call& call, std::uint64_t handle);
  std::vector<Leak> list() const;
  // Adds the context, whose number is given, and those of its objects that `describe` knows.
  void list_resources(std::uint32_t context,
                      std::optional<NetlinkResource> (*describe)(const Object&,
                                                                 std::uint32_t handle),
                      std::vector<NetlinkResource>& into) const;
  // Users go before what they use.
  void clear();

 private:
  Object& find_any(std::string_view field, std::uint64_t handle) const;

  Origin creator_;
  IdPool handles_;
  std::map<std::uint64_t, std::unique_ptr<Object>> objects_;
};

}  // namespace hblsim::kernel
