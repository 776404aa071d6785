// Moves a message between two cards of the imagined chip `next`, by whichever means they have: the
// sender writes it, or else the receiver reads it.
//
//   hblsim run --chip next -- build/bin/write_or_read
//   hblsim run --chip next --set next.rdma_write=false -- build/bin/write_or_read
#include <infiniband/hbldv_next.h>

#include <array>
#include <cstdio>

#include "hbl_perf/lib/verbs.h"

using namespace hbl::verbs;

std::uint64_t capabilities(const Device& device) {
  hbldv_device_attr attr{};
  hbl::check(hbldv_query_device(device.context.get(), &attr), "hbldv_query_device");
  if ((attr.caps & HBLDV_NEXT_CAP_PRESENT) == 0) throw std::runtime_error("this needs --chip next");
  return attr.caps;
}

int main() try {
  const Device sender(0), receiver(1);
  const std::uint64_t shared = capabilities(sender) & capabilities(receiver);
  const bool can_write = (shared & HBLDV_NEXT_CAP_RDMA_WRITE) != 0;
  if (!can_write && (shared & HBLDV_NEXT_CAP_RDMA_READ) == 0) {
    throw std::runtime_error("the cards can neither write nor read");
  }

  // A region may ask only for rights that the card has, so the choice comes before registration.
  std::array<char, 32> message{"Hello over RDMA"}, inbox{};
  const Region from(sender, message.data(), message.size(), can_write ? 0 : IBV_ACCESS_REMOTE_READ);
  const Region to(receiver, inbox.data(), inbox.size(),
                  can_write ? kWritable : IBV_ACCESS_LOCAL_WRITE);
  const Qp sending(sender), receiving(receiver);
  connect(sending, receiving);

  if (can_write) {
    sending.post(rdma(IBV_WR_RDMA_WRITE, to.address(), to.rkey()), from.whole());
    sender.next_success();
  } else {
    receiving.post(rdma(IBV_WR_RDMA_READ, from.address(), from.rkey()), to.whole());
    receiver.next_success();
  }
  std::printf("by %s: %s\n", can_write ? "write" : "read", inbox.data());
  return inbox == message ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "write_or_read: %s\n", error.what());
  return 1;
}
