#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "sim/gaudi/completions.h"

namespace hblsim::gaudi {

// Those of a port's FIFOs that feed the patcher. They gather words into messages, hand those over
// one at a time in order of arrival, and tell software after each half of a FIFO. As with
// doorbells, a message that finds its FIFO full is lost.
class DescriptorFifo {
 public:
  DescriptorFifo(QpTable& qps, Completions& completions) : qps_(qps), completions_(completions) {}

  void open(unsigned fifo, const formats::regs::Fifo& common, formats::regs::PatcherFifo setup);
  void close(unsigned fifo) { fifos_.erase(fifo); }
  bool is_open(unsigned fifo) const { return fifos_.contains(fifo); }

  // One or two words arrive now. Needs is_open().
  void store(unsigned fifo, std::span<const std::uint8_t> data);

  void describe_waits(std::vector<std::string>& lines) const;

 private:
  struct State {
    formats::regs::Fifo common;
    formats::regs::PatcherFifo setup;
    std::uint64_t generation;
    formats::patcher::Message gathered{};
    unsigned gathered_words = 0;
    bool stopped = false;  // by a command of unknown length
    std::uint64_t used_bytes = 0;
    std::uint64_t consumed_bytes = 0;
  };
  struct Entry {
    unsigned fifo;
    std::uint64_t generation;
    formats::patcher::Message message;
    Time arrived;
  };

  void take_word(unsigned fifo, State& state, std::span<const std::uint8_t> word);
  void push(unsigned fifo, State& state);
  // Null if the FIFO has been set up afresh since.
  State* owner_of(const Entry& entry);
  void send_next(Time at);
  void consumed(const Entry& entry, Time at);

  QpTable& qps_;
  nic::PortServices& port_ = qps_.port;
  Completions& completions_;
  std::map<unsigned, State> fifos_;
  std::uint64_t generations_ = 0;
  Fifo<Entry> waiting_;
  bool in_patcher_ = false;
};

}  // namespace hblsim::gaudi
