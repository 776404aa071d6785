#pragma once

#include <bit>
#include <cstring>

#include "sim/next/qp.h"
#include "sim/port/ring.h"

namespace hblsim::next {

// A CQ's events. These indices never wrap.
struct CqNotification {
  std::uint64_t user;
  std::uint64_t pi = 0;
  std::uint64_t ci = 0;
  std::uint64_t solicited_pi = 0;  // just past the last solicited entry
  std::uint64_t announced_pi = 0;  // at the last event
  std::optional<hw::doorbell::Kind> armed;
  bool overflowing = false;  // since the last moment that no entry waited
  std::uint64_t limit = 0;   // see CqLimit
  bool overrun = false;
};

// Where the rings lie in memory, and how their entries are coded.
struct Rings {
  static constexpr bool kByBusAddress = true;

  struct Queue {
    static constexpr std::uint32_t send_entry_bytes() { return sizeof(hw::SendWqe); }

    RingShape ring;
    std::uint64_t address;
    Lifetime lifetime;
  };
  struct SendWork {
    hw::SendWqe wqe;
    std::uint32_t index;
    Lifetime lifetime;
  };
  struct Completion {
    hw::Cqe cqe;
    std::optional<Lifetime> lifetime;  // none for a shared queue's entry, which outlives its QP
    bool solicited = false;
    bool requester = false;
    std::uint32_t qpn = cqe.qpn;
    std::uint32_t wqe_index = cqe.index;
    std::weak_ptr<CqNotification> cq;  // expires when the CQ is destroyed
  };

  static std::uint64_t send_entry(std::uint32_t /*qpn*/, const Queue& queue, std::uint32_t index) {
    return queue.address + std::uint64_t{queue.ring.slot(index)} * sizeof(hw::SendWqe);
  }
  static SendWork decode_send(std::span<const std::uint8_t> entry, const Queue& queue,
                              std::uint32_t index) {
    SendWork work{.index = index, .lifetime = queue.lifetime};
    std::memcpy(&work.wqe, entry.data(), sizeof work.wqe);
    return work;
  }
  static auto encode_cqe(const Completion& completion, Time at) {
    hw::Cqe cqe = completion.cqe;
    cqe.timestamp_ns = static_cast<std::uint64_t>(at / std::chrono::nanoseconds(1));
    return std::bit_cast<formats::Bytes<sizeof cqe>>(cqe);
  }
  static bool orphaned(const Completion& done) {
    return done.cq.expired() || (done.lifetime && done.lifetime->expired());
  }
};

}  // namespace hblsim::next
