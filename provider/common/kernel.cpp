#include "provider/common/kernel.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <cstring>

#include "provider/common/error.h"

namespace hblsim::provider {

Command::Command(std::uint16_t object, std::uint16_t method) {
  static_assert(sizeof(Attribute) == sizeof(ib_uverbs_attr) &&
                offsetof(Message, attributes) == sizeof(ib_uverbs_ioctl_hdr));
  message_.length = offsetof(Message, attributes);
  message_.object = object;
  message_.method = method;
  message_.driver_id = hbl::kDriverId;
}

Command Command::legacy(std::uint32_t number) {
  return Command(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE)
      .constant(UVERBS_ATTR_WRITE_CMD, number);
}

Command& Command::add(std::uint16_t id, std::size_t length, std::uint64_t data) {
  message_.attributes.at(message_.count++) = {id, static_cast<std::uint16_t>(length),
                                              UVERBS_ATTR_F_MANDATORY, 0, data};
  message_.length += sizeof(Attribute);
  return *this;
}

Command& Command::in_bytes(std::uint16_t id, const void* data, std::size_t bytes) {
  std::uint64_t word = 0;
  if (bytes > sizeof word) return add(id, bytes, reinterpret_cast<std::uintptr_t>(data));
  std::memcpy(&word, data, bytes);
  return add(id, bytes, word);
}

Command& Command::out_bytes(std::uint16_t id, void* data, std::size_t bytes) {
  return add(id, bytes, reinterpret_cast<std::uintptr_t>(data));
}

Command& Command::handle(std::uint16_t id, std::uint32_t handle_or_fd) {
  return add(id, 0, handle_or_fd);
}

void Command::run(int fd) {
  if (ioctl(fd, RDMA_VERBS_IOCTL, &message_) != 0) throw Error{errno};
}

std::uint32_t Command::create(int fd, std::uint16_t handle_id) {
  handle(handle_id, 0).run(fd);
  return static_cast<std::uint32_t>(message_.attributes[message_.count - 1].data);
}

KernelObject& KernelObject::operator=(KernelObject&& other) noexcept {
  std::swap(kernel_, other.kernel_);
  std::swap(type_, other.type_);
  std::swap(handle_, other.handle_);
  return *this;
}

KernelObject::~KernelObject() {
  if (kernel_ != nullptr && !kernel_->closing) guard("clean-up", [this] { destroy(); });
}

KernelObject::Events KernelObject::destroy(std::uint32_t handle) {
  Events events;
  static_assert(sizeof events == sizeof(ib_uverbs_destroy_cq_resp));
  const auto by_command = [&](std::uint32_t number) {
    Command::legacy(number).in(UVERBS_ATTR_CORE_IN, handle).run(kernel_->fd);
  };
  switch (type_) {
    case UVERBS_OBJECT_PD:
      Command(type_, UVERBS_METHOD_PD_DESTROY)
          .handle(UVERBS_ATTR_DESTROY_PD_HANDLE, handle)
          .run(kernel_->fd);
      break;
    case UVERBS_OBJECT_CQ:
      Command(type_, UVERBS_METHOD_CQ_DESTROY)
          .handle(UVERBS_ATTR_DESTROY_CQ_HANDLE, handle)
          .out(UVERBS_ATTR_DESTROY_CQ_RESP, events)
          .run(kernel_->fd);
      break;
    case UVERBS_OBJECT_QP:
      Command(type_, UVERBS_METHOD_QP_DESTROY)
          .handle(UVERBS_ATTR_DESTROY_QP_HANDLE, handle)
          .out(UVERBS_ATTR_DESTROY_QP_RESP, events.async)
          .run(kernel_->fd);
      break;
    case UVERBS_OBJECT_SRQ:
      Command::legacy(IB_USER_VERBS_CMD_DESTROY_SRQ)
          .in(UVERBS_ATTR_CORE_IN, ib_uverbs_destroy_srq{.srq_handle = handle})
          .out(UVERBS_ATTR_CORE_OUT, events.async)
          .run(kernel_->fd);
      break;
    case UVERBS_OBJECT_MR:
      by_command(IB_USER_VERBS_CMD_DEREG_MR);
      break;
    case UVERBS_OBJECT_MW:
      Command::legacy(IB_USER_VERBS_CMD_DEALLOC_MW)
          .in(UVERBS_ATTR_CORE_IN, ib_uverbs_dealloc_mw{.mw_handle = handle})
          .run(kernel_->fd);
      break;
    case UVERBS_OBJECT_AH:
      by_command(IB_USER_VERBS_CMD_DESTROY_AH);
      break;
    case UVERBS_OBJECT_XRCD:
      by_command(IB_USER_VERBS_CMD_CLOSE_XRCD);
      break;
    default:
      Command(type_, hbl::method::kDestroy)
          .handle(hbl::attribute::kDestroyHandle, handle)
          .run(kernel_->fd);
  }
  kernel_ = nullptr;
  return events;
}

Mapping::Mapping(const Kernel& kernel, std::uint64_t handle, std::size_t bytes) {
  if (handle != 0) map(bytes, MAP_SHARED, kernel.fd, handle);
}

Mapping Mapping::anonymous(std::size_t bytes) {
  Mapping mapping;
  mapping.map(bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return mapping;
}

void Mapping::map(std::size_t bytes, int flags, int fd, std::uint64_t offset) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, fd, static_cast<off_t>(offset));
  if (data == MAP_FAILED) throw Error{errno};
  bytes_ = {static_cast<std::uint8_t*>(data), bytes};
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace hblsim::provider
