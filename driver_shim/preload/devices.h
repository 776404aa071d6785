// Descriptors of the fake kernel's files. They are known by inode, so there is no table to keep in
// step with dup, fork and exec.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "driver_shim/channel/channel.h"

namespace hblsim::preload {

// Null for a real file.
const channel::FakeFile* fake_file(int fd);
const channel::FakeFile* fake_file_with_inode(std::uint64_t inode);

// These return as libc does. Their first use makes the process join.
int open_device(const char* path, int flags);
ssize_t read_fake_file(int fd, const channel::FakeFile& file, void* into, std::size_t bytes);

// mmap and munmap.
void* map_memory(void* address, std::size_t bytes, int protection, int flags, int fd, off_t offset);
int unmap_memory(void* address, std::size_t bytes);

}  // namespace hblsim::preload
