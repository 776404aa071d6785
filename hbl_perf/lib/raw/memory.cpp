#include "hbl_perf/lib/raw/memory.h"

#include <cstdio>
#include <utility>

namespace hbl {

using abi::accel::MemoryArgs;
using abi::accel::MemoryOp;

Buffer::Buffer(const Card& card, Memory kind, std::size_t bytes)
    : transport::Buffer(kind, bytes), card_(card) {
  try {
    kind == Memory::kDevice ? map_device() : map_host();
  } catch (const std::system_error&) {
    release();
    throw;
  }
}

Buffer::~Buffer() { release(); }

void Buffer::map_host() {
  MemoryArgs args{};
  args.op = MemoryOp::kMap;
  args.flags = abi::accel::memory_flag::kUserPointer;
  args.map_host = {.pointer = reinterpret_cast<std::uintptr_t>(pages().data()),
                   .size = pages().size()};
  card_.memory_request(args, "mapping host memory");
  address_ = args.address;
}

void Buffer::map_device() {
  MemoryArgs args{};
  args.op = MemoryOp::kAlloc;
  args.alloc = {.size = size()};
  card_.memory_request(args, "allocating device memory");
  device_handle_ = args.handle;

  args = {};
  args.op = MemoryOp::kMap;
  args.map_device = {.handle = device_handle_};
  card_.memory_request(args, "mapping device memory");
  address_ = args.address;
}

void Buffer::unmap() {
  if (address_ == 0) return;
  MemoryArgs args{};
  args.op = MemoryOp::kUnmap;
  args.address = std::exchange(address_, 0);
  card_.memory_request(args, "unmapping memory");
}

void Buffer::release() {
  try {
    unmap();
    if (device_handle_ != 0) {
      MemoryArgs args{};
      args.op = MemoryOp::kFree;
      args.handle = device_handle_;
      card_.memory_request(args, "freeing device memory");
    }
  } catch (const std::system_error& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
}

}  // namespace hbl
