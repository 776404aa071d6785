// Requests on the uverbs descriptor, and owners for what they hand out.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "formats/abi/hbl.h"

namespace hblsim::provider {

namespace hbl = formats::abi::hbl;

// One RDMA_VERBS_IOCTL. Buffers given to it must outlive run().
class Command {
 public:
  Command(std::uint16_t object, std::uint16_t method);

  // A command of the older numbering, carried in an ioctl.
  static Command legacy(std::uint32_t number);

  template <class T>
  Command& in(std::uint16_t id, const T& value) {
    return in_bytes(id, &value, sizeof value);
  }
  template <class T>
  Command& out(std::uint16_t id, T& value) {
    return out_bytes(id, &value, sizeof value);
  }
  Command& out_bytes(std::uint16_t id, void* data, std::size_t bytes);
  Command& constant(std::uint16_t id, std::uint64_t value) { return in(id, value); }
  Command& handle(std::uint16_t id, std::uint32_t handle_or_fd);

  // Throws the kernel's errno.
  void run(int fd);
  // Runs a method that makes an object, and returns its handle.
  std::uint32_t create(int fd, std::uint16_t handle_id);

 private:
  struct Attribute {
    std::uint16_t id, length, flags, reserved;
    std::uint64_t data;
  };
  struct Message {
    std::uint16_t length, object, method, count;
    std::uint64_t reserved0;
    std::uint32_t driver_id, reserved1;
    std::array<Attribute, 16> attributes;
  };

  Command& in_bytes(std::uint16_t id, const void* data, std::size_t bytes);
  Command& add(std::uint16_t id, std::size_t length, std::uint64_t data);

  Message message_{};
};

struct Kernel {
  int fd;
  bool closing = false;  // the kernel is about to free every object by itself
};

// An object in the kernel. Going out of scope destroys it, which undoes a creation that failed
// half-way; a verb calls destroy() instead, to hear a refusal.
class KernelObject {
 public:
  KernelObject(const Kernel& kernel, std::uint16_t type, std::uint32_t handle)
      : kernel_(&kernel), type_(type), handle_(handle) {}
  KernelObject(KernelObject&& other) noexcept
      : kernel_(std::exchange(other.kernel_, nullptr)),
        type_(other.type_),
        handle_(other.handle_) {}
  KernelObject& operator=(KernelObject&& other) noexcept;
  ~KernelObject();

  // Events that the program has read for this object, and must acknowledge.
  struct Events {
    std::uint32_t completion = 0;
    std::uint32_t async = 0;
  };
  Events destroy() { return destroy(handle_); }
  // By the handle that the program's structure has now, as rdma-core's providers do.
  Events destroy(std::uint32_t handle);

  std::uint32_t handle() const { return handle_; }

 private:
  const Kernel* kernel_;
  std::uint16_t type_;
  std::uint32_t handle_;
};

inline constexpr std::size_t kPageBytes = 4096;

class Mapping {
 public:
  Mapping() = default;
  // Maps nothing for handle 0.
  Mapping(const Kernel& kernel, std::uint64_t handle, std::size_t bytes = kPageBytes);
  static Mapping anonymous(std::size_t bytes);

  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  std::uint8_t* data() const { return bytes_.data(); }

 private:
  void map(std::size_t bytes, int flags, int fd, std::uint64_t offset);

  std::span<std::uint8_t> bytes_;
};

}  // namespace hblsim::provider
