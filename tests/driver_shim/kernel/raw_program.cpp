// Sends one write between two cards with raw ioctls and no library, as a program under hblsim run.
// The argument names a mistake to make on the way.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string_view>

#include "tests/driver_shim/kernel/linux.h"

namespace hblsim::test {
namespace {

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
