#pragma once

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

  const Tlb& tlb() const { return tlb_; }
  // Lookups and walks.
  const Resource& occupancy() const { return occupancy_; }

 private:
  using Line = formats::Bytes<kLineEntries * formats::pte::kBytes>;

  Cache<Line>::Key line_key(unsigned hop) const;
  void start_walk(Time at);
  void read_line(std::uint64_t table, unsigned hop, Time at);
  void follow(const Line& line, unsigned hop, Time at);
  void answer(const Tlb::Page* page, Time at);

  Seam<MmuRequest>& seam_;
  const CardParams& params_;
  const AddressSpaces& spaces_;
  Bus& bus_;
  formats::regs::PortCounters& counters_;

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
