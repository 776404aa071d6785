#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "rtl_model/port/signals.h"
#include "sim/memory/pcie.h"

namespace hblsim::rtl {

// The slave of the design's AXI4 master, `m_axi_*`. It checks each burst, and passes it whole to a
// target. Answers keep their order only within an ID, and read data of several IDs is interleaved.
class AxiMemory : public Agent {
 public:
  struct Target {
    std::function<void(std::uint64_t address, std::span<std::uint8_t> into, Done done)> read;
    // The first beat came at `began`. Returns when the data has left.
    std::function<Time(std::uint64_t address, std::span<const std::uint8_t> from, Time began)>
        write;
    // Calls `done` with the time at which a burst may be answered, whose data left at `sent`.
    std::function<void(std::uint64_t address, Time sent, Done done)> complete;
  };

  // Throws std::invalid_argument if the design lacks the bus.
  AxiMemory(Instance& rtl, const Stall& stall, Target target = {});

  bool owes_answer() const { return !reads_.empty() || !answers_.empty(); }

  void drive() override;
  bool sample() override;
  Time next() const override;

 private:
  struct Burst {
    // The bytes that a beat carries, as offsets from `address`.
    std::size_t start_of(unsigned beat) const {
      return beat == 0 ? 0 : beat * beat_bytes - address % beat_bytes;
    }

    std::uint64_t id;
    std::uint64_t address;
    std::size_t beat_bytes;
    unsigned beats;
    unsigned beats_done = 0;
    Time ready = kNever;
    std::vector<std::uint8_t> data;
  };
  using ById = std::map<std::uint64_t, std::deque<Burst>>;

  // AW or AR.
  struct AddressChannel {
    AddressChannel(Instance& rtl, const std::string& prefix, const Stall& stall);
    Burst take(std::size_t bus_bytes) const;

    Signal id, address, length, size, type;
    FromDesign channel;
  };

  struct Beat {
    std::array<std::uint8_t, kMaxDataBits / 8> data;
    std::array<std::uint8_t, kMaxDataBits / 64> strobes;
    bool last;
    Time at;
  };

  static Burst* pick(ById& bursts);
  void finish_write(Burst burst);

  Target target_;
  AddressChannel aw_, ar_;
  Signal wdata_, wstrb_, wlast_, bid_, bresp_, rid_, rdata_, rresp_, rlast_;
  FromDesign w_;
  ToDesign b_, r_;

  std::deque<Burst> writes_;  // that wait for their data
  std::deque<Beat> beats_;    // which may come before their address
  ById answers_, reads_;
  Burst* answering_ = nullptr;
  Burst* reading_ = nullptr;
};

}  // namespace hblsim::rtl
