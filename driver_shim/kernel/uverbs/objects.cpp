#include "driver_shim/kernel/uverbs/objects.h"

namespace hblsim::kernel {

std::uint32_t ObjectTable::next_handle() const {
  // Enough for every QP of the largest card.
  constexpr std::size_t kMaxObjects = 1 << 20;
  if (objects_.size() == kMaxObjects) {
    refuse(ENOMEM, "the context has {} objects; destroy some", kMaxObjects);
  }
  return handles_.next();
}

void ObjectTable::add(Call& call, std::unique_ptr<Object> object) {
  const std::uint32_t handle = handles_.take();
  call.out("handle={}", handle);
  object->origin = call.origin();
  objects_.emplace(handle, std::move(object));
}

Object& ObjectTable::find_any(std::string_view field, std::uint64_t handle) const {
  const auto found = objects_.find(handle);
  if (found == objects_.end()) {
    refuse(ENOENT, "{} {} names no object of this context; give one that is not yet destroyed",
           field, handle);
  }
  return *found->second;
}

void ObjectTable::destroy(Call& call, std::uint64_t handle) {
  Object& object = *objects_.at(handle);
  if (object.users() != 0) {
    refuse(EBUSY, "{} is in use by a QP; destroy its QPs first", object.name());
  }
  object.before_destroy(call);
  objects_.erase(handle);
  handles_.give_back(static_cast<std::uint32_t>(handle));
}

std::vector<Leak> ObjectTable::list() const {
  std::vector<Leak> all;
  all.reserve(objects_.size());
  for (const auto& [handle, object] : objects_) all.push_back({object->name(), object->origin});
  return all;
}

void ObjectTable::list_resources(std::uint32_t context,
                                 std::optional<NetlinkResource> (*describe)(const Object&,
                                                                            std::uint32_t),
                                 std::vector<NetlinkResource>& into) const {
  into.push_back(
      {RDMA_NLDEV_ATTR_RES_CTX,
       {{RDMA_NLDEV_ATTR_RES_CTXN, context}, {RDMA_NLDEV_ATTR_RES_PID, creator_.pid()}}});
  for (const auto& [handle, object] : objects_) {
    std::optional<NetlinkResource> resource = describe(*object, static_cast<std::uint32_t>(handle));
    if (!resource) continue;
    resource->fields[RDMA_NLDEV_ATTR_RES_PID] = object->origin.pid();
    if (resource->table == RDMA_NLDEV_ATTR_RES_PD || resource->table == RDMA_NLDEV_ATTR_RES_CQ) {
      resource->fields[RDMA_NLDEV_ATTR_RES_CTXN] = context;
      resource->fields[RDMA_NLDEV_ATTR_RES_USECNT] = object->users();
    }
    into.push_back(std::move(*resource));
  }
}

void ObjectTable::clear() {
  while (!objects_.empty()) {
    std::erase_if(objects_, [](const auto& entry) { return entry.second->users() == 0; });
  }
}

}  // namespace hblsim::kernel
