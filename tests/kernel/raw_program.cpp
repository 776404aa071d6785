// Sends one write between two cards with raw ioctls and no library, as a program under hblsim run.
// The argument names a mistake to make on the way.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string_view>

#include "tests/kernel/raw_client.h"

namespace hblsim::test {
namespace {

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

int write_once(std::string_view mistake) {
  Linux os;
  Endpoint a(os, 0);
  Endpoint b(os, 1);
  a.connect(b.qpn);
  b.connect(a.qpn);
  std::memcpy(a.buffer.data(), "raw bytes", 10);
  a.post(b.buffer_address, 10, {}, mistake == "sizes" ? Fields{{8, 4, 1}} : Fields{});
  a.ring();
  if (mistake == "changed") a.send_ring[24] ^= 1;
  if (mistake == "in-flight") a.memory(3, {{0, 8, a.buffer_address}});
  while (a.produced() == 0 || b.produced() == 0) continue;
  a.consume(mistake == "cq-index" ? 2 : 1);
  std::printf("%s at %#lx, tag %#lx\n", reinterpret_cast<const char*>(b.buffer.data()),
              b.buffer_address, b.cqe(0).at(8, 4));

  if (mistake == "leak" || mistake == "in-flight") return 0;
  if (mistake == "map-failed") munmap(MAP_FAILED, 4096);
  if (mistake == "leak-mapping") {
    std::uint8_t* again = nullptr;
    os.mmap(a.command_fd, a.cq.driver.at(8, 8), 4096, again);
  }
  a.finish();
  if (mistake == "unmap-twice") munmap(a.cq_ring, 4096);
  b.finish();
  return 0;
}

}  // namespace
}  // namespace hblsim::test

int main(int argc, char** argv) {
  try {
    return hblsim::test::write_once(argc > 1 ? argv[1] : "");
  } catch (const std::runtime_error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
