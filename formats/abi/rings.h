// The program's end of the three queues that it shares with the NIC. The two generations count
// differently, and those rules are kept here. None of these classes owns memory or takes a lock.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <optional>

#include "formats/gaudi2.h"
#include "formats/gaudi3.h"
#include "formats/queues.h"

namespace hblsim::formats::abi {

enum class Generation : std::uint8_t { kGaudi2, kGaudi3 };

constexpr std::optional<Generation> generation_of(std::uint32_t pci_device) {
  constexpr std::uint32_t kGaudi3Variants = 4;
  if (pci_device == gaudi2::kPciDevice) return Generation::kGaudi2;
  if (pci_device - gaudi3::kPciDevice < kGaudi3Variants) return Generation::kGaudi3;
  return std::nullopt;
}

// Two ports of a Gaudi3 share one set of QP numbers, and the second port's start this much higher.
// `port` counts from 1, as verbs does.
constexpr std::uint32_t qp_number_offset(Generation generation, unsigned port) {
  return generation == Generation::kGaudi3 && port % 2 == 0 ? 8192 : 0;
}

// A linear write between two device virtual addresses. With size 0 it is posted as a NOP.
struct Write {
  std::uint64_t local = 0;
  std::uint64_t remote = 0;
  std::uint32_t size = 0;
  bool local_cqe = false;
  bool remote_cqe = false;
  std::uint32_t tag = 0;  // for the remote CQE
  bool add_fp32 = false;  // add to the destination instead of replacing it
  bool add_bf16 = false;
};

// A QP's send and receive WQs, of 32-byte and 16-byte entries.
class WorkRing {
 public:
  WorkRing(Generation generation, void* send, void* receive, std::uint32_t entries)
      : generation_(generation),
        send_(static_cast<std::uint8_t*>(send)),
        receive_(static_cast<std::uint8_t*>(receive)),
        entries_(entries) {}

  // Gaudi2 takes a full ring for an empty one.
  std::uint32_t capacity() const { return entries_ - (is_gaudi2() ? 1 : 0); }
  bool full() const { return posted_ - retired_ == capacity(); }
  std::uint64_t posted() const { return posted_; }
  std::uint64_t retired() const { return retired_; }

  // What a doorbell must carry to hand over all that was pushed.
  std::uint64_t producer_index() const { return is_gaudi2() ? posted_ % entries_ : posted_; }

  void push(const Write& write) {
    const std::uint64_t slot = posted_++ % entries_;
    const unsigned operation = write.size != 0 ? opcode::kWrite : opcode::kNop;

    Bytes<swqe::kBytes> send{};
    set(send, swqe::kOpcode, operation);
    if (is_gaudi2()) set(send, gaudi2::swqe::kIndex, slot);
    if (write.add_fp32) set_add(send, reduction::Type::kFp32);
    if (write.add_bf16) set_add(send, reduction::Type::kBf16);
    set(send, swqe::kAckRequest, write.local_cqe ? 1 : 0);
    set(send, swqe::kSize, write.size);
    set(send, swqe::kLocalAddress, write.local);
    set(send, swqe::kRemoteAddress, write.remote);
    set(send, swqe::kTag, write.tag);
    set(send, swqe::kCompletionType, write.remote_cqe ? completion::kCqe : 0);
    std::memcpy(send_ + slot * send.size(), send.data(), send.size());

    Bytes<rwqe::kBytes> receive{};
    set(receive, rwqe::kOpcode, operation);
    set(receive, rwqe::kIndex, slot);
    set(receive, rwqe::kCompletionType, write.local_cqe ? completion::kCqe : 0);
    set(receive, rwqe::kSize, write.size);
    std::memcpy(receive_ + slot * receive.size(), receive.data(), receive.size());
  }

  // Frees the entry that a requester CQE names, and those before it.
  void retire_through(std::uint32_t wqe_index) {
    retired_ += (wqe_index + entries_ - retired_ % entries_) % entries_ + 1;
  }

 private:
  bool is_gaudi2() const { return generation_ == Generation::kGaudi2; }

  void set_add(Bytes<swqe::kBytes>& send, reduction::Type type) const {
    set(send, is_gaudi2() ? gaudi2::swqe::kReductionEnable : gaudi3::swqe::kReductionEnable, 1);
    set(send, is_gaudi2() ? gaudi2::swqe::kReductionType : gaudi3::swqe::kReductionType,
        static_cast<unsigned>(type));
  }

  Generation generation_;
  std::uint8_t* send_;
  std::uint8_t* receive_;
  std::uint32_t entries_;
  std::uint64_t posted_ = 0;
  std::uint64_t retired_ = 0;
};

class DoorbellFifo {
 public:
  DoorbellFifo(Generation generation, void* doorbell, const void* consumer_index,
               std::uint32_t bytes)
      : doorbell_(static_cast<volatile std::uint64_t*>(doorbell)),
        consumer_index_(static_cast<const volatile std::uint32_t*>(consumer_index)),
        units_per_doorbell_(generation == Generation::kGaudi2 ? 1 : 2),
        index_mask_(generation == Generation::kGaudi2 ? 63 : 2047),
        capacity_(bytes / std::uint32_t{doorbell::kBytes} - 1) {}

  // Waits for room first: the NIC loses a doorbell that finds the FIFO full.
  void ring(std::uint32_t qpn, std::uint64_t producer_index) {
    store(0, place(doorbell::kPi, producer_index) | place(doorbell::kQpn, qpn));
  }

  // For a FIFO of congestion messages, each of which takes the room of two doorbells.
  void send(const Bytes<cc_message::kBytes>& message) {
    store(0, get(message, {0, 64}));
    store(1, get(message, {64, 64}));
  }

 private:
  void store(unsigned offset, std::uint64_t word) {
    // Gaudi2's index is one behind, which only makes the FIFO look one fuller than it is.
    while (((produced_ - consumed_) & index_mask_) >= capacity_ * units_per_doorbell_) {
      consumed_ = *consumer_index_;
    }
    std::atomic_thread_fence(std::memory_order_release);
    doorbell_[offset] = word;
    produced_ += units_per_doorbell_;
  }

  volatile std::uint64_t* doorbell_;
  const volatile std::uint32_t* consumer_index_;
  std::uint32_t units_per_doorbell_;
  std::uint32_t index_mask_;
  std::uint32_t capacity_;
  std::uint32_t produced_ = 0;
  std::uint32_t consumed_ = 0;
};

struct Completion {
  std::uint32_t qpn;
  bool requester;
  std::uint32_t wqe_index;
  std::uint32_t tag;
};

class CompletionRing {
 public:
  struct Place {
    void* ring;
    const void* producer_index;
    void* consumer_register;
    std::uint32_t number;
    std::uint32_t entries;
  };

  // Slots are given back `batch` or more at a time, which saves register writes and makes the ring
  // look that much smaller to the NIC.
  CompletionRing(Generation generation, const Place& where, std::uint32_t batch = 1)
      : generation_(generation), place_(where), batch_(batch) {}

  // Passes each new completion to `take`.
  template <class Take>
  void drain(Take take) {
    const std::uint32_t produced =
        *static_cast<const volatile std::uint32_t*>(place_.producer_index);
    std::atomic_thread_fence(std::memory_order_acquire);
    while (consumed_ != produced) take(next());
    if (consumed_ - released_ >= batch_) release();
  }

 private:
  Completion next() {
    const std::size_t slot = consumed_++ & (place_.entries - 1);
    const std::span entry(static_cast<std::uint8_t*>(place_.ring) + slot * cqe::kBytes,
                          cqe::kBytes);
    set(entry, cqe::kValid, 0);
    return {get<std::uint32_t>(entry, cqe::kQpn), get<bool>(entry, cqe::kRequester),
            get<std::uint32_t>(entry, cqe::kWqeIndex), get<std::uint32_t>(entry, cqe::kTag)};
  }

  void release() {
    released_ = consumed_;
    std::atomic_thread_fence(std::memory_order_release);
    if (generation_ == Generation::kGaudi2) {
      *static_cast<volatile std::uint64_t*>(place_.consumer_register) =
          std::uint64_t{consumed_} << 32 | place_.number;
    } else {
      *static_cast<volatile std::uint32_t*>(place_.consumer_register) = consumed_;
    }
  }

  Generation generation_;
  Place place_;
  std::uint32_t batch_;
  std::uint32_t consumed_ = 0;
  std::uint32_t released_ = 0;
};

}  // namespace hblsim::formats::abi
