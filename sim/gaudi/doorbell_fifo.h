#pragma once

#include <cstdint>
#include <map>
#include <span>

#include "sim/gaudi/back_pressure.h"
#include "sim/gaudi/congestion.h"

namespace hblsim::gaudi {

// Tells the user and the driver that a FIFO of `bytes` has lost a message.
void report_overrun(nic::PortServices& port, unsigned fifo, std::uint64_t bytes);

// A port's FIFOs. They gather stores into messages, hand those to the contexts one at a time in
// order of arrival, and tell software how far they have got. A store is never stalled: a message
// that finds its FIFO full is lost.
class DoorbellFifo : public Callee<nic::FifoEntry> {
 public:
  DoorbellFifo(QpTable& qps, Congestion& congestion, BackPressure& back_pressure);

  void configure(unsigned fifo, const formats::regs::Fifo& setup);
  void configure(unsigned fifo, formats::regs::FifoSize size) { fifos_[fifo].size = size; }
  const formats::regs::Fifo& setup(unsigned fifo) { return fifos_[fifo].setup; }
  // A 4- or 8-byte store at `offset` in the FIFO's register slot arrives now.
  void store(unsigned fifo, unsigned offset, std::span<const std::uint8_t> data);

  void accept(nic::FifoEntry entry, Time at) override;

 private:
  struct State {
    std::uint32_t message_bytes() const {
      return setup.congestion != 0 ? formats::cc_message::kBytes : formats::doorbell::kBytes;
    }

    formats::regs::Fifo setup{};
    formats::regs::FifoSize size;
    std::uint32_t generation = 0;
    std::uint32_t used_bytes = 0;
    std::uint64_t consumed_bytes = 0;
    decltype(nic::FifoEntry::message) gathered{};
  };

  void push(unsigned fifo);
  void ring(Time at);
  void consumed(Time at);
  void take_next();

  QpTable& qps_;
  nic::PortServices& port_ = qps_.port;
  Congestion& congestion_;
  BackPressure& back_pressure_;
  std::map<unsigned, State> fifos_;  // those that have been used

  nic::FifoEntry current_{};
  unsigned queued_ = 0;
  // The credit for the next entry is returned only when one waits, which saves an event.
  bool owes_credit_ = false;
  Time dequeued_{0};
  Time free_at_{0};
  Resource occupancy_;
  TimedEvent next_;
};

}  // namespace hblsim::gaudi
