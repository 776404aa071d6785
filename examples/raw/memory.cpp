#include "examples/raw/memory.h"

#include <sys/mman.h>

#include <cstdio>
#include <memory>

namespace hbl {

using abi::accel::MemoryArgs;
using abi::accel::MemoryOp;

constexpr std::size_t kHugePageBytes = 2 << 20;

Buffer::Buffer(const Card& card, Memory kind, std::size_t bytes) : card_(card), bytes_(bytes) {
  try {
    if (kind == Memory::kDevice) {
      map_device();
    } else {
      map_host(kind == Memory::kHugeHost ? kHugePageBytes : 1);
    }
  } catch (const std::system_error&) {
    release();
    throw;
  }
}

Buffer::~Buffer() { release(); }

void Buffer::map_host(std::size_t alignment) {
  const std::size_t bytes = (bytes_ + alignment - 1) / alignment * alignment;
  std::size_t room = bytes + alignment - 1;
  void* pages = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  check(pages == MAP_FAILED ? errno : 0, "allocating host memory");
  mapping_ = {static_cast<std::uint8_t*>(pages), room};
  std::align(alignment, bytes, pages, room);
  if (alignment == kHugePageBytes) {
    check(madvise(pages, bytes, MADV_HUGEPAGE) != 0 ? errno : 0, "asking for huge pages");
  }
  host_ = {static_cast<std::uint8_t*>(pages), bytes_};

  MemoryArgs args{};
  args.op = MemoryOp::kMap;
  args.flags = abi::accel::memory_flag::kUserPointer;
  args.map_host = {.pointer = reinterpret_cast<std::uintptr_t>(pages), .size = bytes};
  card_.memory_request(args, "mapping host memory");
  address_ = args.address;
}

void Buffer::map_device() {
  MemoryArgs args{};
  args.op = MemoryOp::kAlloc;
  args.alloc = {.size = bytes_};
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
  if (!mapping_.empty()) munmap(mapping_.data(), mapping_.size());
}

}  // namespace hbl
