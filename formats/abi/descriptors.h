// The program's end of a FIFO of Gaudi3's direct patcher: its messages, and its room.
#pragma once

#include <optional>

#include "formats/gaudi3.h"
#include "formats/patcher.h"

namespace hblsim::formats::abi {

// One transfer on each of `ports`. Sizes, strides and residues count units.
struct Descriptor {
  // Makes it a whole write or read, and not one half of a rendezvous.
  struct Remote {
    std::uint64_t base = 0;
    std::uint32_t tag = 0;
    std::uint32_t signal = 0;
  };

  std::uint32_t qp = 0;  // the collective id
  unsigned opcode = opcode::kWrite;
  std::uint32_t ports = 0;
  std::uint64_t base = 0;
  unsigned unit = patcher::unit::kElement;
  std::uint32_t reduction = 0;  // as bits 16 to 27 of the SWQE; 0 is none, with elements of a byte
  std::uint32_t port_size = 0;
  std::uint32_t port_residue = 0;
  std::uint32_t rank_stride = 0;
  std::uint32_t rank_residue = 0;
  bool ignore_rank = false;
  bool ignore_lag = false;
  bool ack_request = false;
  std::uint32_t signal = 0;  // as the SWQE's last word
  std::optional<Remote> remote = std::nullopt;
};

// The signal that adds 1 to a sync object of a manager's first group.
inline std::uint32_t increment_signal(unsigned manager, unsigned id) {
  Bytes<swqe::kBytes> entry{};
  set(entry, gaudi3::swqe::kSyncManager, manager);
  set(entry, gaudi3::swqe::kSyncId, id);
  set(entry, gaudi3::swqe::kSyncCommand, gaudi3::sync_command::kIncrement);
  set(entry, swqe::kCompletionType, completion::kSyncObject);
  return get<std::uint32_t>(entry, swqe::kSignalWord);
}

inline patcher::Message begin_message(unsigned command, std::uint32_t qp) {
  patcher::Message message{};
  set(message, patcher::kCommand, command);
  set(message, patcher::kQp, qp);
  return message;
}

inline patcher::Message encode(const Descriptor& from) {
  using namespace patcher;
  Message message = begin_message(from.remote ? command::kWrite : command::kSendReceive, from.qp);
  set(message, kReduction, from.reduction);
  set(message, kAckRequest, from.ack_request ? 1 : 0);
  set(message, kOpcode, from.opcode);
  set(message, kRankResidue, from.rank_residue);
  set(message, kRankStride, from.rank_stride);
  set(message, kPortSize, from.port_size);
  set(message, kPortResidue, from.port_residue);
  set(message, kLocalBase, from.base);
  set(message, kPorts, from.ports);
  set(message, kUnit, from.unit);
  set(message, kIgnoreRank, from.ignore_rank ? 1 : 0);
  set(message, kIgnoreLag, from.ignore_lag ? 1 : 0);
  set(message, kLocalSignal, from.signal);
  if (!from.remote) return message;
  set(message, kRemoteBase, from.remote->base);
  set(message, kRemoteTag, from.remote->tag);
  set(message, kRemoteSignal, from.remote->signal);
  return message;
}

using RankOfPort = std::array<std::uint16_t, patcher::kPorts.width>;

inline patcher::Message set_ranks(std::uint32_t qp, const RankOfPort& ranks) {
  patcher::Message message = begin_message(patcher::command::kSetRanks, qp);
  for (unsigned port = 0; port < ranks.size(); ++port)
    set(message, patcher::rank_of(port), ranks[port]);
  return message;
}

inline patcher::Message set_last_rank(std::uint32_t qp, std::uint32_t ports) {
  patcher::Message message = begin_message(patcher::command::kSetLastRank, qp);
  set(message, patcher::kLastRankPorts, ports);
  return message;
}

inline patcher::Message pad(unsigned words) {
  patcher::Message message{};
  set(message, patcher::kPadWords, words);
  return message;
}

// Keeps a FIFO from overrunning. It owns no memory and takes no lock.
class DescriptorWriter {
 public:
  explicit DescriptorWriter(std::uint32_t fifo_bytes) : words_(fifo_bytes / patcher::kWordBytes) {}

  bool fits(const patcher::Message& message, std::uint32_t consumer_index) const {
    constexpr std::uint32_t kIndexModulus = 2048;
    return (produced_ - consumer_index) % kIndexModulus + patcher::words_in(message) <= words_;
  }

  // Hands `store` the message in pieces of 8 bytes, and perhaps a last one of 4. Needs fits().
  template <class Store>
  void write(const patcher::Message& message, Store store) {
    produced_ += patcher::words_counted(message);
    const std::size_t bytes = patcher::words_in(message) * patcher::kWordBytes;
    for (std::size_t done = 0; done < bytes; done += 8)
      store(std::span(message).subspan(done, std::min<std::size_t>(bytes - done, 8)));
  }

 private:
  std::size_t words_;
  std::uint32_t produced_ = 0;
};

}  // namespace hblsim::formats::abi
