// The cards' accesses to programs' pinned pages.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "driver_shim/kernel/syscalls.h"
#include "sim/config/chip.h"

namespace hblsim::kernel {

// Pinned pages that the program has mapped.
struct PinnedPages {
  virtual ~PinnedPages() = default;

  // A plain access has failed, as after an mprotect.
  virtual void retry_read(std::uint64_t address, std::span<std::uint8_t> into) = 0;
  virtual bool retry_write(std::uint64_t address, std::span<const std::uint8_t> from) = 0;

  std::shared_ptr<Process> owner;
  AddressRange pages{};
  std::optional<bool> is_private;  // asked at the first large access
  std::uint64_t streamed_bytes = 0;
  unsigned attempts_to_share = 0;
};

// Accessing another process costs a system call, which is more than copying a packet does. So
// within a batch, streams are read ahead and written late, which the cards cannot tell. Pages
// that are used again and again are shared with the simulator, and then need neither.
class PinnedDma {
 public:
  void read(PinnedPages& pin, std::uint64_t address, std::span<std::uint8_t> into);
  // False if the write is known to be lost.
  bool write(PinnedPages& pin, std::uint64_t address, std::span<const std::uint8_t> from);

  // Between these two, nothing else may touch the programs' memory.
  void begin_batch(Time until) { until_ = until; }
  void end_batch();
  // Call it before any PinnedPages is changed or destroyed.
  void forget_pins();

 private:
  // One stream each way for a process.
  struct Streams {
    const Process* owner = nullptr;

    AddressRange sequential{};  // reads that each began where the last one ended
    Time sequential_since{0};
    AddressRange ahead{};
    std::vector<std::uint8_t> ahead_bytes;

    PinnedPages* held_for = nullptr;
    AddressRange held{};
    std::vector<std::uint8_t> held_bytes;
    std::vector<std::size_t> held_sizes;

    bool read_ahead(PinnedPages& pin, AddressRange wanted, Time until);
    void flush();
  };

  // Null if the access is best made directly; whatever it overlaps has then been written.
  Streams* streams_for(PinnedPages& pin, AddressRange access, bool write);

  std::optional<Time> until_;  // of the batch, if there is one
  std::vector<Streams> streams_;
};

}  // namespace hblsim::kernel
