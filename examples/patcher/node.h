// One Gaudi3 with two collective QPs, for receiving and sending, on each port that leads to another
// card. It uses the ABI that Intel ships. Ports have their hardware numbers, which count from 0.
#pragma once

#include <infiniband/hbldv.h>

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "formats/abi/accel.h"
#include "hbl_perf/lib/check.h"
#include "hbl_perf/lib/file.h"

namespace example {

inline constexpr unsigned kLagSize = 3;  // the ports that join two cards
inline constexpr std::uint32_t kWqEntries = 64;
inline constexpr unsigned kSyncManager = 1;

enum Role : std::uint8_t { kReceive, kSend };

struct Cable {
  unsigned peer_card;
  unsigned peer_port;
  unsigned lag_index;  // the same at both ends
};
using Cables = std::map<unsigned, Cable>;  // by port

class Node {
 public:
  // The patcher can use WQs in device memory, and the program only those in its own.
  Node(unsigned index, Cables its_cables, hbldv_mem_id wq_memory);
  ~Node();

  void connect(unsigned port, const Node& peer);

  std::uint32_t collective_id(Role role) const { return ids_[role]; }
  hbldv_query_qp_attr qp(unsigned port, Role role) const;
  hbl::Handle<hbldv_usr_fifo> make_fifo(unsigned port, hbldv_usr_fifo_type type,
                                        unsigned macro_ports = 0) const;

  // These give the address for the NIC, which holds as long as the node.
  std::uint64_t map(std::span<std::uint32_t> host);
  std::uint64_t allocate(std::uint64_t bytes);

  // Waits until sync object 0 of kSyncManager has grown by so much.
  void await_signals(unsigned count);

  const Cables cables;

 private:
  struct Port {
    hbl::Handle<ibv_cq> cq;
    std::vector<hbl::Handle<ibv_qp>> qps;  // by role
  };

  hblsim::formats::abi::accel::MemoryArgs request(hblsim::formats::abi::accel::MemoryArgs args);
  std::uint64_t map(const hblsim::formats::abi::accel::MemoryArgs& args);
  void make_qp(unsigned port, Role role);
  void map_sync_object();

  hbl::File accel_;
  hbl::Handle<ibv_context> context_;
  hbl::Handle<ibv_pd> pd_;
  std::map<unsigned, Port> ports_;
  std::array<std::uint32_t, 2> ids_{};
  std::vector<hblsim::formats::abi::accel::MemoryArgs> releases_;
  const volatile std::uint32_t* sync_object_ = nullptr;
  std::uint32_t signals_ = 0;
};

}  // namespace example
