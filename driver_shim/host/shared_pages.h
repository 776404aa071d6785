// A fast path: a buffer that the cards keep using is moved onto pages that the
// simulator maps too, so that DMA needs no system call. The shim takes the pages back before any
// call that could tell, such as fork, madvise or munmap.
#pragma once

#include <cstdint>
#include <span>

#include "driver_shim/host/posix.h"

namespace hblsim::host {

class SharedPages {
 public:
  // It is empty if Linux has no room for it.
  explicit SharedPages(std::size_t bytes);
  ~SharedPages();
  SharedPages(const SharedPages&) = delete;
  SharedPages& operator=(const SharedPages&) = delete;

  std::span<std::uint8_t> bytes() const { return bytes_; }
  // For the program to map, once.
  Fd take_file() { return std::move(file_); }

 private:
  Fd file_;
  std::span<std::uint8_t> bytes_;
};

}  // namespace hblsim::host
