#pragma once

#include <cstdint>
#include <functional>

#include "rtl_model/port/signals.h"
#include "sim/core/fifo.h"

namespace hblsim::rtl {

// The master of the design's AXI4-Lite slave, `s_axil_*`. It moves whole words, and needs an OKAY
// for each.
class AxiLiteMaster : public Agent {
 public:
  using Take = std::function<void(std::uint64_t data)>;

  // Throws std::invalid_argument if the design lacks the bus.
  AxiLiteMaster(Instance& rtl, const Stall& stall);

  void write(std::uint64_t address, std::uint64_t data);
  void read(std::uint64_t address, Take take);
  std::uint64_t writes_made() const { return writes_answered_ + unanswered_.size(); }
  std::uint64_t writes_answered() const { return writes_answered_; }

  void drive() override;
  bool sample() override;
  Time next() const override;

 private:
  struct Read {
    std::uint64_t address;
    Take take;
  };

  Signal awaddr_, wdata_, wstrb_, bresp_, araddr_, rdata_, rresp_;
  ToDesign aw_, w_, ar_;
  FromDesign b_, r_;

  // Each of the first three is the tail of one of the last two that its channel has yet to take.
  Fifo<std::uint64_t> write_addresses_, words_, read_addresses_;
  Fifo<std::uint64_t> unanswered_;
  Fifo<Read> reads_;
  std::uint64_t writes_answered_ = 0;
};

}  // namespace hblsim::rtl
