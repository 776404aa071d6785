// What a CQ writer owes for the requests that it has taken: its answers and its writes, in order.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "sim/core/fifo.h"
#include "sim/gaudi/seams.h"
#include "sim/port/ring_writer.h"

namespace hblsim::rtl {

class CqScoreboard {
 public:
  struct Write {
    std::uint32_t cq = 0;
    Completion completion{};
    VirtualAddress to{};
    std::size_t bytes = 0;
    formats::Bytes<formats::cqe::kBytes> data{};
  };

  explicit CqScoreboard(const ChipRules& rules) : rules_(rules) {}

  void taken(gaudi::CqRequest request);
  // Each returns what was owed.
  gaudi::CqAppend check_answer(bool taken, std::uint32_t pi);
  Write check_write(VirtualAddress to, std::size_t bytes, std::span<const std::uint8_t> data);

  bool owes() const { return !answers_.empty() || !writes_.empty(); }
  // The request that is owed something, in words.
  std::string transaction() const;

 private:
  struct Answer {
    gaudi::CqAppend request;
    bool taken = false;
    std::uint32_t pi = 0;
  };

  const ChipRules& rules_;
  std::array<nic::CqRing, formats::regs::kCqs> rings_;
  Fifo<Answer> answers_;
  Fifo<Write> writes_;
};

}  // namespace hblsim::rtl
