#pragma once

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "tests/driver_shim/kernel/raw_client.h"

namespace hblsim::test {

// libc's calls, for a client that runs as a program under hblsim.
class Linux : public Os {
 public:
  int open(const std::string& path, int& fd) override {
    fd = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
    return fd < 0 ? errno : 0;
  }
  int ioctl(int fd, std::uint32_t request, u64 argument) override {
    return ::ioctl(fd, request, argument) < 0 ? errno : 0;
  }
  int mmap(int fd, u64 offset, u64 bytes, std::uint8_t*& address) override {
    void* mapped =
        ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, static_cast<off_t>(offset));
    address = static_cast<std::uint8_t*>(mapped);
    return mapped == MAP_FAILED ? errno : 0;
  }
  void munmap(std::uint8_t* address, u64 bytes) override { ::munmap(address, bytes); }
  void store(std::uint8_t* address, u64 value, unsigned /*bytes*/) override {
    *reinterpret_cast<volatile u64*>(address) = value;
  }
  void close(int fd) override { ::close(fd); }
};

}  // namespace hblsim::test
