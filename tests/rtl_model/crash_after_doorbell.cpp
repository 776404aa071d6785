// Dies of a segmentation fault in the middle of a long write.
#include <unistd.h>

#include <csignal>

#include "hbl_perf/lib/raw/memory.h"
#include "hbl_perf/lib/raw/queues.h"

int main() {
  constexpr std::uint32_t kBytes = 1 << 20;
  hbl::Card near(0);
  hbl::Card far(1);
  const hbl::Buffer from(near, hbl::Memory::kHost, kBytes);
  const hbl::Buffer to(far, hbl::Memory::kHost, kBytes);
  hbl::Port near_port(near, 1);
  hbl::Port far_port(far, 1);
  hbl::QueuePair sender(near_port);
  hbl::QueuePair receiver(far_port);
  sender.connect(receiver.endpoint());
  receiver.connect(sender.endpoint());

  sender.post({.local = from.address(), .remote = to.address(), .size = kBytes});
  sender.ring();
  usleep(20);
  return std::raise(SIGSEGV);
}
