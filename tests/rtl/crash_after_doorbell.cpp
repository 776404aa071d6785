// Dies of a segmentation fault in the middle of a long write.
#include <unistd.h>

#include <csignal>

#include "examples/raw/memory.h"
#include "examples/raw/queues.h"

int main() {
  constexpr std::uint32_t kBytes = 1 << 20;
  hbl::Card cards[]{hbl::Card(0), hbl::Card(1)};
  const hbl::Buffer from(cards[0], hbl::Memory::kHost, kBytes);
  const hbl::Buffer to(cards[1], hbl::Memory::kHost, kBytes);
  hbl::Port ports[]{{cards[0], 1}, {cards[1], 1}};
  hbl::QueuePair sender(ports[0]);
  hbl::QueuePair receiver(ports[1]);
  sender.connect(receiver.endpoint());
  receiver.connect(sender.endpoint());

  sender.post({.local = from.address(), .remote = to.address(), .size = kBytes});
  sender.ring();
  usleep(20);
  return std::raise(SIGSEGV);
}
