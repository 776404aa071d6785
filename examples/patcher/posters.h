// Two ways to put one half of a write rendezvous on many ports. Both give the same WQEs.
#pragma once

#include <cstring>

#include "formats/abi/descriptors.h"
#include "formats/abi/rings.h"
#include "node.h"

namespace example {

namespace formats = hblsim::formats;
namespace abi = formats::abi;

struct Transfer {
  Role role;
  std::uint32_t ports;
  std::uint64_t base;
  std::uint32_t words;  // for each peer, shared among its ports
  bool by_rank;         // each peer has its own place after `base`
};

class Poster {
 public:
  virtual ~Poster() = default;
  // A send adds 1 to the node's sync object for each port, and a receive 2.
  virtual void post(const Transfer& transfer) = 0;

  std::uint64_t register_stores = 0;
  std::uint64_t wq_bytes = 0;  // that the program has written

 protected:
  static unsigned opcode_of(Role role) {
    return role == kSend ? formats::opcode::kWrite : formats::opcode::kWriteRendezvous;
  }
  static void* register_of(const hbldv_usr_fifo& fifo) {
    return static_cast<std::uint8_t*>(fifo.regs_cpu_addr) + fifo.regs_offset;
  }

  const std::uint32_t signal_ = abi::increment_signal(kSyncManager, 0);
};

// The same descriptor goes to each macro, whose patcher makes the WQEs for its two ports.
class PatcherPoster : public Poster {
 public:
  explicit PatcherPoster(const Node& node) : node_(node) {
    abi::RankOfPort ranks{};
    std::uint32_t ports = 0;
    for (const auto& [port, cable] : node.cables) {
      ranks[port] = static_cast<std::uint16_t>(cable.peer_card);
      ports |= 1U << port;
    }
    for (unsigned even = 0; even < ranks.size(); even += 2) {
      const unsigned pair = ports >> even & 3;
      if (pair == 0) continue;
      auto fifo =
          node.make_fifo(pair == 2 ? even + 1 : even, HBLDV_USR_FIFO_TYPE_COLL_DIR_OPS_SHORT, pair);
      const abi::DescriptorWriter writer(fifo->size);
      macros_.push_back({pair << even, std::move(fifo), writer});
    }
    push(abi::set_ranks(node.collective_id(kReceive), ranks), ports);
  }

  void post(const Transfer& transfer) override {
    constexpr auto kFp32 = static_cast<std::uint32_t>(formats::reduction::Type::kFp32);
    push(abi::encode({.qp = node_.collective_id(transfer.role),
                      .opcode = opcode_of(transfer.role),
                      .ports = transfer.ports,
                      .base = transfer.base,
                      .reduction = kFp32 << 6,  // no reduction, but its type gives the unit
                      .port_size = transfer.words / kLagSize,
                      .port_residue = transfer.words % kLagSize,
                      .rank_stride = transfer.words,
                      .ignore_rank = !transfer.by_rank,
                      .signal = signal_}),
         transfer.ports);
  }

 private:
  struct Macro {
    std::uint32_t ports;
    hbl::Handle<hbldv_usr_fifo> fifo;
    abi::DescriptorWriter writer;
    std::uint32_t consumed = 0;
  };

  void push(const formats::patcher::Message& message, std::uint32_t ports) {
    for (Macro& macro : macros_) {
      if ((macro.ports & ports) == 0) continue;
      while (!macro.writer.fits(message, macro.consumed))
        macro.consumed = *static_cast<volatile std::uint32_t*>(macro.fifo->ci_cpu_addr);
      macro.writer.write(message, [&](std::span<const std::uint8_t> piece) {
        ++register_stores;
        void* const target = register_of(*macro.fifo);
        if (piece.size() == 8) {
          *static_cast<volatile std::uint64_t*>(target) = get(piece, formats::Field{0, 64});
        } else {
          *static_cast<volatile std::uint32_t*>(target) =
              formats::get<std::uint32_t>(piece, {0, 32});
        }
      });
    }
  }

  const Node& node_;
  std::vector<Macro> macros_;
};

// The program writes each port's WQE itself, and rings that port's doorbell.
class HostPoster : public Poster {
 public:
  explicit HostPoster(const Node& node) {
    for (const auto& [port, cable] : node.cables) {
      auto fifo = node.make_fifo(port, HBLDV_USR_FIFO_TYPE_DB);
      const abi::DoorbellFifo doorbell(abi::Generation::kGaudi3, register_of(*fifo),
                                       fifo->ci_cpu_addr, fifo->size);
      links_.push_back({port,
                        cable,
                        std::move(fifo),
                        doorbell,
                        {node.qp(port, kReceive), node.qp(port, kSend)}});
    }
  }

  void post(const Transfer& transfer) override {
    const std::uint32_t share = transfer.words / kLagSize;
    for (Link& link : links_) {
      if ((transfer.ports >> link.port & 1) == 0) continue;
      const std::uint64_t rank = transfer.by_rank ? link.cable.peer_card : 0;
      const std::uint64_t first =
          rank * transfer.words + std::uint64_t{link.cable.lag_index} * share;
      const bool last = link.cable.lag_index + 1 == kLagSize;
      write_wqe(link, transfer.role, transfer.base + 4 * first,
                4 * (share + (last ? transfer.words % kLagSize : 0)));
      link.doorbell.ring(link.qps[transfer.role].qp_num, ++link.posted[transfer.role]);
      ++register_stores;
    }
  }

 private:
  struct Link {
    unsigned port;
    Cable cable;
    hbl::Handle<hbldv_usr_fifo> fifo;
    abi::DoorbellFifo doorbell;
    std::array<hbldv_query_qp_attr, 2> qps;
    std::array<std::uint32_t, 2> posted{};
  };

  void write_wqe(const Link& link, Role role, std::uint64_t address, std::uint32_t bytes) {
    using namespace formats;
    const std::size_t slot = link.posted[role] % kWqEntries;
    const std::size_t size = role == kSend ? bytes : swqe::kInlineOffset;
    Bytes<swqe::kBytes> send{};
    set(send, swqe::kOpcode, opcode_of(role));
    set(send, swqe::kSize, size);
    set(send, role == kSend ? swqe::kLocalAddress : swqe::kRemoteAddress, address);
    if (role == kReceive) {
      set(send, swqe::kInline, 1);
      set(send, gaudi3::swqe::kWriteRemotePi, link.posted[role]);
      set(send, swqe::kSignalWord, signal_);
    }
    Bytes<rwqe::kBytes> receive{};
    set(receive, rwqe::kOpcode, opcode_of(role));
    set(receive, rwqe::kIndex, slot);
    set(receive, Field{32, 32}, signal_);
    set(receive, rwqe::kSize, size);

    // The second half of a sender's entry comes from the receiver.
    const std::size_t own_bytes = role == kSend ? swqe::kInlineOffset : send.size();
    std::memcpy(static_cast<char*>(link.qps[role].swq_cpu_addr) + slot * send.size(), send.data(),
                own_bytes);
    std::memcpy(static_cast<char*>(link.qps[role].rwq_cpu_addr) + slot * receive.size(),
                receive.data(), receive.size());
    wq_bytes += own_bytes + receive.size();
  }

  std::vector<Link> links_;
};

}  // namespace example
