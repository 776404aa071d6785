// Software's side of the rings that a card fills: CQs and event queues.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "formats/queues.h"
#include "testbench/driver/host.h"

namespace hblsim::bench {

// A ring in fresh host memory, with a 32-bit producer index that the card writes after its entries.
class RingReader {
 public:
  RingReader(Host& host, std::uint32_t entries, std::size_t entry_bytes)
      : host_(&host), entry_bytes_(entry_bytes) {
    const std::uint64_t page = host.tables().page_bytes(host.tables().hops - 1);
    ring_ = {1, formats::regs::kKernelAsid, host.take_ram(entries * entry_bytes, page), entries,
             host.take_ram(4, page)};
  }

  const formats::regs::Ring& ring() const { return ring_; }

  // Calls `take` with the bus address of each new entry. An index that jumps, as a faulty engine's
  // may, shows as at most one ring of them.
  template <class Take>
  void read_new(const Take& take) {
    for (std::uint64_t n = 0; n < ring_.entries && read_ != produced(); ++n) {
      while (!outgrown_.empty() && outgrown_.front().end == read_) outgrown_.pop_front();
      const formats::regs::Ring& ring = outgrown_.empty() ? ring_ : outgrown_.front().ring;
      take(ring.address + read_++ % ring.entries * entry_bytes_);
    }
  }

  // Entries from `index` on are in a new ring of twice the size.
  void grow_from(std::uint32_t index) {
    outgrown_.push_back({ring_, index});
    ring_.entries *= 2;
    ring_.address = host_->take_ram(ring_.entries * entry_bytes_);
  }

  // These two count the entries that have been read, but not reported to the card as consumed.
  bool full() const { return read_ - reported_ == ring_.entries; }
  bool overflowed() const { return read_ - reported_ > ring_.entries; }
  // Gives the consumer index to report.
  std::uint32_t consume() { return reported_ = read_; }

 private:
  std::uint32_t produced() const {
    formats::Bytes<4> word{};
    host_->peek(ring_.pi_address, word);
    return formats::get<std::uint32_t>(word, {0, 32});
  }

  Host* host_;
  std::size_t entry_bytes_;
  formats::regs::Ring ring_{};
  struct Outgrown {
    formats::regs::Ring ring;
    std::uint32_t end;
  };
  std::deque<Outgrown> outgrown_;
  std::uint32_t read_ = 0;
  std::uint32_t reported_ = 0;
};

struct SeenEvent {
  formats::eqe::Type type;
  std::uint32_t subject;
  std::uint32_t data;
  formats::Bytes<formats::eqe::kBytes> raw;
  Time at;
};

class EventReader : public RingReader {
 public:
  explicit EventReader(Host& host) : RingReader(host, 1 << 18, formats::eqe::kBytes), host_(host) {}

  void append_new(std::vector<SeenEvent>& events) {
    namespace eqe = formats::eqe;
    read_new([&](std::uint64_t address) {
      formats::Bytes<eqe::kBytes> raw{};
      host_.peek(address, raw);
      events.push_back({formats::get<eqe::Type>(raw, eqe::kType),
                        formats::get<std::uint32_t>(raw, eqe::kSubject),
                        formats::get<std::uint32_t>(raw, eqe::kData), raw, now()});
    });
  }

 private:
  Host& host_;
};

}  // namespace hblsim::bench
