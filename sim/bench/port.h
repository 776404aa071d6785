#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "formats/queues.h"
#include "sim/bench/address_space.h"
#include "sim/chips/work.h"
#include "sim/config/site.h"
#include "sim/core/fifo.h"

namespace hblsim::bench {

struct PortOptions {
  std::uint32_t qps = 64;           // numbers 0 to qps - 1
  std::uint32_t max_entries = 256;  // in a QP's ring
  Memory wq_memory = Memory::kHost;
  std::uint32_t cq_entries = 256;
  bool advanced = true;
  std::uint32_t retry_limit = 254;
  Time store_interval = std::chrono::nanoseconds(50);
};

struct SeenCqe : Completion {
  formats::Bytes<formats::cqe::kBytes> raw;
  Time at;
};

struct SeenEvent {
  formats::eqe::Type type;
  std::uint32_t subject;
  std::uint32_t data;
  formats::Bytes<formats::eqe::kBytes> raw;
  Time at;
};

// A port, set up with its work queue arrays, one doorbell FIFO, one CQ and its event queue.
class Port {
 public:
  static constexpr unsigned kCq = 2;
  static constexpr unsigned kFifo = 0;

  Port(Host& host, AddressSpace& space, const ChipFacts& chip, const Site& site, unsigned number,
       const PortOptions& options);

  // Stores a doorbell once the FIFO has room for it.
  void doorbell(std::uint32_t qpn, std::uint32_t pi);
  // A store by offset in the port's window, after the CPU's earlier ones.
  void store(std::uint64_t offset, std::span<const std::uint8_t> data);

  // While set, which it is at first, each CQE is consumed as it arrives.
  void set_consuming(bool on);
  std::uint32_t fifo_ci();

  template <class T>
  void write(formats::regs::Block<T> block, const T& value, unsigned index = 0) {
    host.write(block, value, formats::regs::port_window(number), index);
  }

  // The driver calls it on the port's interrupt.
  void read_events();

  Host& host;
  AddressSpace& space;
  const ChipFacts& chip;
  const unsigned number;
  const PortOptions options;
  formats::regs::PortSetup setup;
  formats::regs::WqArrays wq_arrays;

  std::vector<SeenEvent> events;
  std::function<void(const SeenCqe&)> on_cqe;

 private:
  std::uint32_t read_word(std::uint64_t bus_address);
  formats::regs::Ring make_ring(std::uint32_t entries);
  void send_doorbells();
  void read_cqes();
  void consume();

  formats::regs::Ring cq_;
  formats::regs::Ring event_queue_;
  std::uint32_t cqes_read_ = 0;
  bool consuming_ = true;

  std::uint64_t fifo_ci_address_;
  Fifo<std::uint64_t> doorbells_;
  std::uint32_t doorbells_in_fifo_ = 0;
  Time cpu_free_at_{0};
};

}  // namespace hblsim::bench
