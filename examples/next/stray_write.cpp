// A peer that was given one buffer writes outside it. Gaudi's single key lets that land; the
// per-region keys of the imagined chip `next` stop it.
//
//   hblsim run --chip gaudi3 -- build/bin/stray_write
//   hblsim run --chip next -- build/bin/stray_write
#include <array>
#include <cstdio>

#include "hbl_perf/lib/verbs.h"

using namespace hbl::verbs;

struct alignas(4096) Memory {
  std::array<std::uint64_t, 8> mailbox;  // the peer may write this,
  std::uint64_t neighbour;               // but not this, which is not registered,
  alignas(4096) std::uint64_t weight;    // nor this, which is registered for sending from
};

int main() try {
  const Device peer(0), owner(1);
  Memory memory{};
  std::uint64_t value = 0xBAD;
  const Region source(peer, &value, sizeof value);
  const Region mailbox(owner, &memory.mailbox, sizeof memory.mailbox, kWritable);
  const Region weights(owner, &memory.weight, sizeof memory.weight, 0);

  const auto write_to = [&](const char* what, const volatile std::uint64_t& target) {
    // A refused write ends its connection, so each has one of its own.
    const Qp from(peer), to(owner);
    connect(from, to);
    from.post(rdma(IBV_WR_RDMA_WRITE, reinterpret_cast<std::uintptr_t>(&target), mailbox.rkey()),
              source.whole());
    const ibv_wc_status status = peer.next_completion().status;
    std::printf("%s: %s (%s)\n", what, target == value ? "landed" : "stopped",
                ibv_wc_status_str(status));
  };
  write_to("the mailbox's last word", memory.mailbox.back());
  write_to("one word past it", memory.neighbour);
  write_to("another, read-only region", memory.weight);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "stray_write: %s\n", error.what());
  return 1;
}
