#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sim/core/timed_event.h"
#include "sim/probes/trace_hash.h"
#include "testbench/driver/host.h"
#include "testbench/record/recording.h"

namespace hblsim {
class Cluster;
}

namespace hblsim::record {

struct Replayed {
  bool ended = false;  // else the time limit came first
  std::string recorded_hash;
  std::string hash;
  bool same_writes = false;  // the cards wrote the same data to the same host addresses
  Time delay{0};             // by which the host had to wait for the cards
};

// Stands in for the host. In the model that was recorded, all happens at the recorded moment. In
// one with other timing, a register write also waits for the DMA writes that came before it, since
// the host may have acted on those, and a read gets what was read there at the nearest time.
class Replayer {
 public:
  // During elaboration.
  Replayer(Reader& reader, Cluster& cluster, const ChipFacts& chip, Probes& probes);

  Replayed run(Time deadline);

 private:
  struct Socket {
    std::unique_ptr<bench::Host> host;
    SparseMemory memory;  // as the reads that have left the window, and the writes, show it
  };

  // Where the replay stands, on the recording's clock.
  Time position() const;
  void slide_window();
  void advance();
  bool is_due(const Record& action) const;
  bool may_act(const Record& action);
  void act(const Record& action);
  void wake();
  void serve_read(unsigned card, std::uint64_t address, std::span<std::uint8_t> into);
  void count_write(unsigned card, std::uint64_t address, std::uint32_t data_crc, int sign);

  Reader& reader_;
  std::vector<Socket> sockets_;
  TraceHash hash_;
  Replayed result_;

  std::deque<Record> window_;
  std::size_t next_ = 0;       // the first record that is still to come
  std::size_t next_read_ = 0;  // where the search for an exact match starts
  bool advancing_ = false;

  // Recorded writes less replayed ones, by card and address.
  std::map<std::pair<unsigned, std::uint64_t>, std::int64_t> balances_;
  std::size_t owed_ = 0;  // balances above zero
  std::uint64_t digest_ = 0;
  Time patience_ends_ = kNever;

  std::pair<Time, std::uint32_t> last_wake_{kNever, 0};
  bool all_have_fired_ = false;
  TimedEvent event_{[this] { wake(); }};
  ModelEvents::Watcher before_events_{[this] { advance(); }};
};

}  // namespace hblsim::record
