// Memory that the NIC can reach. There are no memory regions: a WQE holds device virtual
// addresses, which the accel device hands out.
#pragma once

#include <span>

#include "examples/raw/card.h"

namespace hbl {

enum class Memory { kHost, kHugeHost, kDevice };

class Buffer {
 public:
  // Host memory is page-aligned and zeroed.
  Buffer(const Card& card, Memory kind, std::size_t bytes);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  // For WQEs, on this card or its peer.
  std::uint64_t address() const { return address_; }
  std::size_t size() const { return bytes_; }
  // Empty for device memory, which the program can reach only by RDMA.
  std::span<std::uint8_t> host() const { return host_; }

  // Takes the buffer from the NIC; host() stays valid.
  void unmap();

 private:
  void map_host(std::size_t alignment);
  void map_device();
  void release();

  const Card& card_;
  std::size_t bytes_;
  std::span<std::uint8_t> mapping_;  // host_, and what aligns it
  std::span<std::uint8_t> host_;
  std::uint64_t device_handle_ = 0;
  std::uint64_t address_ = 0;
};

}  // namespace hbl
