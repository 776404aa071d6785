#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "sim/core/fifo.h"
#include "sim/core/packet.h"
#include "sim/core/seam.h"
#include "sim/memory/bus.h"
#include "sim/memory/translation.h"

namespace hblsim {

class Mmu;

struct VirtualAddress {
  std::uint32_t asid;
  std::uint64_t address;

  VirtualAddress operator+(std::uint64_t bytes) const { return {asid, address + bytes}; }
};

enum class DmaError : std::uint8_t { kReadFault, kWriteFault, kReductionOnHost };

// One port's accesses to memory by ASID and address. It translates them in order, a page at a time,
// and joins pages that are neighbours on the bus. A page that faults reads as zeros and drops
// writes. Buffers and traces must stay valid until `done`.
class Dma {
 public:
  using ErrorHandler = std::function<void(DmaError, VirtualAddress)>;

  Dma(Seam<MmuRequest>& mmu, Bus& bus, const ChipFacts& chip, ErrorHandler on_error);

  void read(VirtualAddress from, std::span<std::uint8_t> into, Time at, Done done,
            AccessTrace* trace = nullptr);
  void write(VirtualAddress to, std::span<std::uint8_t> from, Time at, Done done,
             AccessTrace* trace = nullptr);
  // These spare a copy where they can.
  void read(VirtualAddress from, PayloadPart into, Time at, Done&& done, AccessTrace* trace);
  void write(VirtualAddress to, PayloadPart from, Time at, Done&& done, AccessTrace* trace);
  // Writes at most 16 bytes, which it copies. Ordered only with others of the same ASID. Returns
  // when they have left the card, or `at` if they must be translated first.
  Time post(VirtualAddress to, std::span<const std::uint8_t> from, Time at);
  // The card's own memory does the arithmetic; the host's cannot, and takes `from` as it is.
  void reduce(VirtualAddress to, std::span<const std::uint8_t> from, Reduction reduction, Time at,
              Done done, AccessTrace* trace = nullptr);
  // Changes `bytes`, which lie in one page, atomically.
  void update(VirtualAddress where, std::uint32_t bytes, Update change, Time at, Done done);

  // The MMU behind the seam, for as long as that can be bypassed.
  void may_bypass_to(Mmu& mmu) { own_mmu_ = &mmu; }
  void fail_translations(std::function<bool()> fails) { fails_ = std::move(fails); }

 private:
  enum class Op : std::uint8_t { kRead, kWrite, kPost, kReduce, kUpdate };
  struct Job {
    Op op;
    VirtualAddress start;
    std::uint32_t bytes;
    Time at;
    std::uint8_t* data = nullptr;  // unless they are in `payload`
    PayloadPart payload{};
    Done done;
    AccessTrace* trace = nullptr;
    Update change;
    std::uint32_t source_bytes = 0;  // of a reduction, which may widen
    formats::Bytes<16> small;
  };
  struct Piece {
    std::uint32_t offset;
    std::uint32_t bytes;
    std::uint64_t bus_address;
  };

  void start(Op op, VirtualAddress where, std::span<std::uint8_t> data, Time at, Done&& done,
             AccessTrace* trace);
  void start(Job&& job);
  void pump();
  // False if it has to wait for the MMU.
  bool translate(Job& job);
  void take(Job& job, Translation translation, Time at);
  void finish(Job& job);
  void read_pieces(Job& job);
  void write_pieces(Job& job);
  void finish_split_reduction(const Job& job);

  Seam<MmuRequest>& mmu_;
  Mmu* own_mmu_ = nullptr;
  Bus& bus_;
  const ChipFacts& chip_;
  ErrorHandler on_error_;
  std::function<bool()> fails_;

  Fifo<Job> jobs_;
  bool pumping_ = false;
  bool translating_ = false;
  // Of the first job: how much is translated, and the parts that did not fault.
  std::uint32_t translated_ = 0;
  std::vector<Piece> pieces_;
};

}  // namespace hblsim
