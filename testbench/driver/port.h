#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "formats/queues.h"
#include "sim/config/site.h"
#include "sim/core/timed_queue.h"
#include "sim/gaudi/work.h"
#include "testbench/driver/address_space.h"
#include "testbench/driver/ring_reader.h"

namespace hblsim::bench {

inline constexpr std::uint32_t kFirstCollectiveQp = 16384;

struct PortOptions {
  std::uint32_t qps = 64;           // numbers 0 to qps - 1
  std::uint32_t max_entries = 256;  // in a QP's ring
  Memory wq_memory = Memory::kHost;
  std::uint32_t cq_entries = 256;
  bool advanced = true;
  std::uint32_t retry_limit = 254;
  Time store_interval = std::chrono::nanoseconds(50);
  bool check_indices = true;
  // Where the work queue arrays start, if the caller maps them; else they are allocated.
  std::uint64_t wq_address = 0;
  std::uint32_t collective_qps = 0;  // Gaudi3: ids from kFirstCollectiveQp on

  // The collective QPs' rings follow the others'.
  std::uint32_t rings() const { return qps + collective_qps; }
};

struct CqOptions {
  std::uint32_t entries = 256;
  bool enabled = true;
  // The card reaches the ring by bus address, unless it is to be mapped here.
  AddressSpace* space = nullptr;
  std::uint64_t address = 0;
  // If set, the consumer index is reported only once the ring is full, and this much later.
  std::optional<Time> lag;
};

struct SeenCqe : Completion {
  formats::Bytes<formats::cqe::kBytes> raw;
  Time at;
  unsigned cq = 0;
  bool overflowed = false;  // it took the place of an entry that was not reported as consumed
};

// A port, set up with its work queue arrays, a doorbell FIFO, a CQ and its event queue.
class Port {
 public:
  static constexpr unsigned kCq = 2;
  static constexpr unsigned kFifo = 0;

  Port(Host& host, AddressSpace& space, const ChipFacts& chip, const Site& site, unsigned number,
       const PortOptions& options);

  // Sets up a CQ, or starts it afresh.
  void set_up_cq(unsigned cq, const CqOptions& cq_options);
  // The FIFO of a process with this ASID, set up on first use. Throws std::invalid_argument if the
  // port has none left.
  unsigned fifo_of(std::uint32_t asid);

  // Another FIFO, for congestion messages. The events that announce entries of the congestion
  // queue are then not kept.
  unsigned open_congestion_fifo();
  void send_message(unsigned fifo, std::span<const std::uint8_t> message);

  // Stores a doorbell once the FIFO has room for it.
  void doorbell(std::uint32_t qpn, std::uint32_t pi, unsigned fifo = kFifo);
  // The number of a FIFO that the caller will set up. Throws as fifo_of() does.
  unsigned reserve_fifo();
  // Which ring of the work queue arrays is that QP's, if it has one.
  std::optional<std::uint32_t> ring_of(std::uint32_t qpn) const;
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
  struct Cq {
    RingReader reader;
    std::optional<Time> lag;
  };
  struct DoorbellFifo {
    std::uint32_t asid;
    std::uint64_t ci_address;
    Fifo<std::uint64_t> waiting;
    std::uint32_t stored = 0;  // words
    bool congestion = false;
  };

  unsigned open_fifo(std::uint32_t asid, bool congestion);
  void send_doorbells(unsigned fifo);
  void read_cqes(unsigned cq);
  void consume(unsigned cq);

  std::map<unsigned, Cq> cqs_;
  TimedQueue<unsigned> late_reports_{[this](unsigned cq) { consume(cq); }};
  EventReader event_queue_;
  bool consuming_ = true;

  std::vector<DoorbellFifo> fifos_;
  Time cpu_free_at_{0};
};

}  // namespace hblsim::bench
