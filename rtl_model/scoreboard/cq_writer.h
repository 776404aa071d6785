// What a CQ writer owes for the requests that it has taken: its answers in order, and each CQ's
// writes in order. A write may come in several beats, and one index may announce several CQEs.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "sim/core/fifo.h"
#include "sim/gaudi/seams.h"
#include "sim/port/ring_writer.h"

namespace hblsim::rtl {

class CqScoreboard {
 public:
  using Data = formats::Bytes<formats::cqe::kBytes>;

  // A CQE or a producer index.
  struct Write {
    std::uint32_t cq = 0;
    VirtualAddress to{};
    std::size_t bytes = 0;
    Data data{};
    std::vector<Completion> announced;  // by an index
    std::uint32_t written = 0;          // a bit for each byte
  };

  explicit CqScoreboard(const ChipRules& rules) : rules_(rules) {}

  // A set-up starts both indices at `first_index`.
  void taken(gaudi::CqRequest request, std::uint32_t first_index);
  // Returns the request that it answers.
  gaudi::CqAppend check_answer(bool taken, std::uint32_t pi);
  // Returns the write, if this beat completes one.
  std::optional<Write> check_write(VirtualAddress to, std::size_t bytes, const Data& data);

  bool owes() const { return !answers_.empty() || !debts_.empty(); }
  // The request that is owed something, in words.
  std::string transaction() const;

 private:
  struct Answer {
    gaudi::CqAppend request;
    bool taken = false;
    std::uint32_t pi = 0;
  };
  struct Entry {
    Completion completion{};
    Write write;
  };
  // The writes that are owed to one ring, between two set-ups of its CQ.
  struct Debt {
    unsigned setup;
    Write index;
    std::uint32_t announced_pi;  // the index that memory holds
    Fifo<Entry> entries;         // from there on
    std::size_t whole = 0;       // how many of those have been written
  };

  void owe(const gaudi::CqAppend& append, const nic::CqRing& ring);
  // Each leaves the debt as it was if it throws.
  static std::optional<Write> take_entry(Debt& debt, std::size_t offset,
                                         std::span<const std::uint8_t> beat);
  static std::optional<Write> take_index(Debt& debt, std::size_t offset,
                                         std::span<const std::uint8_t> beat);

  const ChipRules& rules_;
  std::array<nic::CqRing, formats::regs::kCqs> rings_;
  std::array<unsigned, formats::regs::kCqs> setups_{};
  Fifo<Answer> answers_;
  std::list<Debt> debts_;  // the oldest first
  const Debt* blamed_ = nullptr;
  bool answer_blamed_ = false;
};

}  // namespace hblsim::rtl
