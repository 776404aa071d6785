// The attributes of one RDMA_VERBS_IOCTL, checked against its method's list.
#pragma once

#include <rdma/rdma_user_ioctl_cmds.h>

#include <vector>

#include "driver_shim/kernel/base/call.h"

namespace hblsim::kernel {

struct AttributeSpec {
  enum class Kind : std::uint8_t {
    kIn,
    kStructIn,  // may be longer than `max_bytes`, if the rest is zero
    kOut,
    kHandle,  // or a descriptor
  };

  std::uint16_t id;
  std::string_view name;
  Kind kind;
  bool required;
  std::uint16_t min_bytes = 0;
  std::uint16_t max_bytes = 0;
};

class Attributes {
 public:
  // `address` is that of the first of `count` attributes.
  Attributes(Call& call, std::uint64_t address, unsigned count,
             std::span<const AttributeSpec> specs);

  bool has(std::uint16_t id) const { return find(id) != nullptr; }
  std::size_t length(std::uint16_t id) const { return has(id) ? find(id)->raw.len : 0; }
  // A handle or descriptor, which must be present.
  std::uint64_t handle(std::uint16_t id) const { return find(id)->raw.data; }
  bool is_zero_from(std::uint16_t id, std::size_t offset) const;

  // What the program left out reads as zero.
  template <class T>
  T read(std::uint16_t id) const {
    T value{};
    read_bytes(id, writable_bytes_of(value));
    return value;
  }

  // Writes what fits, if the attribute is present, and zeroes the rest of the buffer.
  template <class T>
  void write(std::uint16_t id, const T& value) const {
    write_bytes(id, bytes_of(value));
  }
  void write_bytes(std::uint16_t id, std::span<const std::uint8_t> from) const;
  void write_handle(std::uint16_t id, std::uint64_t handle) const;

 private:
  struct Given {
    ib_uverbs_attr raw;
    std::uint64_t address;
    const AttributeSpec* spec;
  };

  const Given* find(std::uint16_t id) const;
  void check(const Given& given) const;
  void read_bytes(std::uint16_t id, std::span<std::uint8_t> into) const;

  Call& call_;
  std::vector<Given> given_;
};

}  // namespace hblsim::kernel
