// The fake devices' paths, mapped onto the tree of real files that the fake kernel keeps.
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <array>
#include <climits>
#include <cstddef>

namespace hblsim::preload {

class MappedPath {
 public:
  explicit MappedPath(const char* path, int folder = AT_FDCWD);
  MappedPath(const MappedPath&) = delete;
  MappedPath& operator=(const MappedPath&) = delete;

  // What to give the real kernel: the caller's own path, unless it is one of ours.
  const char* real() const { return real_; }
  bool mapped() const { return usual_ != nullptr; }
  // If it is mapped: its absolute name on a machine with cards.
  const char* usual() const { return usual_; }
  // If it is a device node, its number; else 0.
  dev_t device() const;

 private:
  const char* real_;
  const char* usual_ = nullptr;
  std::array<char, 2048> buffer_;
};

// Takes the tree's own name off the front of a path. Returns the new length.
std::size_t unmap_path(char* path, std::size_t length);

}  // namespace hblsim::preload
