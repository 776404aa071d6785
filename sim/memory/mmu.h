#pragma once

#include <optional>

#include "sim/core/cache.h"
#include "sim/core/resource.h"
#include "sim/core/seam.h"
#include "sim/memory/bus.h"
#include "sim/memory/tlb.h"
#include "sim/memory/translation.h"

namespace hblsim {

// One port's MMU. It takes one request at a time, so a miss holds up those behind it. A walk reads
// the driver's tables a line at a time, starting from the deepest line that it still has.
class Mmu : public Callee<MmuRequest> {
 public:
  static constexpr unsigned kLineEntries = 16;

  Mmu(Seam<MmuRequest>& seam, const CardParams& params, const AddressSpaces& spaces, Bus& bus,
      formats::regs::PortCounters& counters);

  void accept(MmuRequest request, Time at) override;

  // A fast path, for a caller that may bypass the seam. If the walk has to read memory, this gives
  // nothing, and calls `done` later, as a request would.
  struct Answer {
    Translation translation;
    Time at;
  };
  template <class Done>
  std::optional<Answer> translate(std::uint32_t asid, std::uint64_t address, bool write, Time at,
                                  const Done& done) {
    std::optional<Answer> answer;
    seam_.bypass([&] {
      request_.asid = asid;
      request_.address = address;
      request_.write = write;
      answer = look_up(at);
      answer ? seam_.return_credit() : void(request_.done = done);
    });
    return answer;
  }

  const Tlb& tlb() const { return tlb_; }
  // Lookups and walks.
  const Resource& occupancy() const { return occupancy_; }

 private:
  using Line = formats::Bytes<kLineEntries * formats::pte::kBytes>;

  Cache<Line>::Key line_key(unsigned hop) const;
  // These give nothing if a line must be read first.
  std::optional<Answer> look_up(Time at);
  std::optional<Answer> start_walk(Time at);
  std::optional<Answer> read_line(std::uint64_t table, unsigned hop, Time at);
  std::optional<Answer> follow(const Line& line, unsigned hop, Time at);
  Answer conclude(const Tlb::Page* page, Time at);
  void reply(const std::optional<Answer>& answer);

  Seam<MmuRequest>& seam_;
  const CardParams& params_;
  const AddressSpaces& spaces_;
  Bus& bus_;
  formats::regs::PortCounters& counters_;

  const Time hit_time_ = params_.cycles(params_.mmu.hit_cycles);
  Tlb tlb_;
  Cache<Line> lines_;
  Resource lookup_;
  Resource occupancy_;
  TimedEvent line_arrival_;

  // The request being served.
  TranslateRequest request_{};
  Time asked_{0};
  const formats::PageTableLayout* layout_ = nullptr;
  std::uint64_t spread_address_ = 0;
  unsigned hop_ = 0;
  Line line_{};
};

}  // namespace hblsim
