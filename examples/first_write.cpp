// The smallest whole RDMA write on Gaudi: one process opens two cards, and copies a message from
// one's host buffer to the other's, over the cable between their first ports.
//
//   hblsim run -- build/bin/first_write
//
// The classes are thin: read ../hbl_perf/lib/raw/ for the calls that each one makes, and
// formats/abi/rings.h for the bits of a WQE and a doorbell.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string_view>

#include "hbl_perf/lib/raw/memory.h"
#include "hbl_perf/lib/raw/queues.h"

namespace {

constexpr unsigned kPort = 1;  // verbs count ports from 1
constexpr std::size_t kBufferBytes = 4096;
constexpr std::uint32_t kTag = 0xcafe;
constexpr std::string_view kMessage = "Hello over RDMA";

// All that one end of the connection needs.
struct End {
  explicit End(unsigned index)
      : card(index), buffer(card, hbl::Memory::kHost, kBufferBytes), port(card, kPort), qp(port) {}

  // A card is two devices: /dev/accel/accelN owns the address space, and hbl_N is the NIC.
  hbl::Card card;

  // There is no ibv_reg_mr here. The accel device maps the pages, and returns the device virtual
  // address by which the NIC knows them.
  hbl::Buffer buffer;

  // Each port has its own completion queue and doorbell FIFO, mapped into this process.
  hbl::Port port;

  // A queue pair belongs to one port. It starts in INIT, where it gets its hardware number.
  hbl::QueuePair qp;
};

bool write_once() {
  End sender(0);
  End receiver(1);

  // Each QP is told the other's number, and moves through RTR to RTS. Two processes would swap
  // these, and the receiver's buffer address, over a socket.
  sender.qp.connect(receiver.qp.endpoint());
  receiver.qp.connect(sender.qp.endpoint());

  std::copy(kMessage.begin(), kMessage.end(), sender.buffer.host().begin());
  const auto start = std::chrono::steady_clock::now();

  // From here on the kernel plays no part. Posting only writes a WQE into a ring in memory...
  sender.qp.post({
      .local = sender.buffer.address(),
      .remote = receiver.buffer.address(),
      .size = static_cast<std::uint32_t>(kMessage.size()),
      .local_cqe = true,   // tell the sender when the write is acknowledged
      .remote_cqe = true,  // tell the receiver when it has landed
      .tag = kTag,
  });
  // ...and one store to a register makes the NIC fetch it.
  sender.qp.ring();

  // The receiver posted nothing: Gaudi has no receive queue. It only watches its CQ.
  receiver.qp.await_received(1);
  const auto landed = std::chrono::steady_clock::now();

  // Until this returns, the NIC may read the sender's buffer again, to resend a lost packet.
  sender.qp.await_completed(1);
  const auto acknowledged = std::chrono::steady_clock::now();

  const auto microseconds = [&](auto time) {
    return std::chrono::duration<double, std::micro>(time - start).count();
  };
  const auto* text = reinterpret_cast<const char*>(receiver.buffer.host().data());
  std::printf("received \"%s\" with tag 0x%x\n", text, receiver.qp.last_tag());
  std::printf("landed after %.2f us, acknowledged after %.2f us\n", microseconds(landed),
              microseconds(acknowledged));
  return text == kMessage;
}

}  // namespace

int main() {
  try {
    return write_once() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "first_write: %s\n", error.what());
    return 1;
  }
}
