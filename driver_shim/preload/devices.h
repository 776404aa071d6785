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

// Their first use makes the process join.
long open_device(const char* path, int flags);
long read_fake_file(int fd, const channel::FakeFile& file, void* into, std::size_t bytes);
long write_fake_file(int fd, const channel::FakeFile& file, const void* from, std::size_t bytes);

}  // namespace hblsim::preload
