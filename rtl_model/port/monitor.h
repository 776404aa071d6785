#pragma once

#include <bitset>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "formats/queues.h"
#include "sim/card.h"
#include "sim/gaudi/contexts.h"
#include "sim/port/port.h"
#include "sim/port/ring_writer.h"

namespace hblsim::rtl {

// Works out what a port in RTL has done, from its set-up and from what crosses its buses, and tells
// the probes and the counters as the model's engines would.
class Monitor {
 public:
  Monitor(Card& card, nic::PortServices& port) : card_(card), port_(port) {}

  void set_up_cq(unsigned cq, const formats::regs::Ring& ring) { rings_[cq] = {{ring}}; }
  void set_up_event_queue(const formats::regs::Ring& ring) { rings_[kEventQueue] = {{ring}}; }
  void write_context(const formats::regs::ContextWrite& write);

  void wrote(std::uint64_t bus_address, std::span<const std::uint8_t> data);
  void took(const Packet& packet);
  // Fills in what is not on the wire. Throws a Difference for a request that no QP could send.
  void sent(Packet& packet);

 private:
  static constexpr unsigned kEventQueue = formats::regs::kCqs;
  static constexpr std::size_t kEntryBytes = formats::cqe::kBytes;

  struct Ring : nic::RingWriter {
    formats::Bytes<kEntryBytes> entry{};  // the next one, as far as it is written
    std::bitset<kEntryBytes> written;
  };
  struct Sender {
    std::uint32_t qpn;
    std::uint32_t first_unsent_psn;
  };

  std::uint64_t table_entry(std::uint64_t bus_address) const;
  std::optional<std::uint64_t> translate(std::uint32_t asid, std::uint64_t address) const;
  void note_event(std::span<const std::uint8_t> entry);

  Card& card_;
  nic::PortServices& port_;
  std::map<unsigned, Ring> rings_;
  std::map<std::uint32_t, ResponderContext> responders_;
  std::map<std::pair<std::uint64_t, std::uint32_t>, Sender>
      senders_;  // by their peer's MAC and QPN
};

}  // namespace hblsim::rtl
