#include "sim/memory/mmu.h"

#include <algorithm>
#include <utility>

namespace hblsim {

namespace pte = formats::pte;

Mmu::Mmu(Seam<MmuRequest>& seam, const CardParams& params, const AddressSpaces& spaces, Bus& bus,
         formats::regs::PortCounters& counters)
    : seam_(seam),
      params_(params),
      spaces_(spaces),
      bus_(bus),
      counters_(counters),
      tlb_(params.mmu.tlb_entries, params.mmu.tlb_ways),
      lines_(params.mmu.line_cache_entries, params.mmu.line_cache_entries),
      line_arrival_([this] { reply(follow(lines_.insert(line_key(hop_), line_), hop_, now())); }) {
  seam.bind(*this, 1);
  seam.allow_bypass(params.fast_paths);
}

void Mmu::accept(MmuRequest request, Time at) {
  if (const auto* range = std::get_if<formats::regs::Invalidate>(&request)) {
    // A cycle to take it, and one for each set of the TLB that it must search.
    const std::uint32_t sets = std::max(params_.mmu.tlb_entries / params_.mmu.tlb_ways, 1U);
    lookup_.use(at, params_.cycles(1 + (range->bytes == 0 ? 0 : sets)));
    tlb_.invalidate(*range);
    lines_.erase_if([](const auto&) { return true; });
    return seam_.return_credit();
  }
  request_ = std::get<TranslateRequest>(std::move(request));
  reply(look_up(at));
}

std::optional<Mmu::Answer> Mmu::look_up(Time at) {
  asked_ = at;
  layout_ = &spaces_.layout(request_.address);
  spread_address_ = layout_->spread(request_.address);
  at = lookup_.use(at, hit_time_);
  if (const Tlb::Page* page = tlb_.find(request_.asid, *layout_, spread_address_)) {
    ++counters_.tlb_hits;
    return conclude(page, at);
  }
  ++counters_.tlb_misses;
  return start_walk(at);
}

Cache<Mmu::Line>::Key Mmu::line_key(unsigned hop) const {
  const unsigned shift = layout_->shifts[hop];
  const std::uint32_t device = spaces_.on_device(request_.address) ? 1 : 0;
  return {(spread_address_ >> shift) / kLineEntries, request_.asid << 7 | device << 6 | shift};
}

std::optional<Mmu::Answer> Mmu::start_walk(Time at) {
  for (unsigned hop = layout_->hops; hop-- > 0;) {
    if (const Line* line = lines_.find(line_key(hop))) return follow(*line, hop, at);
  }
  const std::uint64_t root = spaces_.root(request_.asid, request_.address);
  if (root == 0) return conclude(nullptr, at);
  return read_line(root, 0, at);
}

std::optional<Mmu::Answer> Mmu::read_line(std::uint64_t table, unsigned hop, Time at) {
  hop_ = hop;
  const unsigned first = layout_->index(spread_address_, hop) / kLineEntries * kLineEntries;
  bus_.read(table + first * pte::kBytes, line_, at,
            [this](Time arrival) { line_arrival_.schedule_by(arrival); });
  return std::nullopt;
}

std::optional<Mmu::Answer> Mmu::follow(const Line& line, unsigned hop, Time at) {
  at = lookup_.use(at, hit_time_);
  const unsigned slot = layout_->index(spread_address_, hop) % kLineEntries;
  const WalkStep step = walk_step(*layout_, hop, formats::get(line, {64 * slot, 64}));
  if (step.kind == WalkStep::Kind::kFault) return conclude(nullptr, at);
  if (step.kind == WalkStep::Kind::kTable) return read_line(step.target, hop + 1, at);

  const std::uint64_t offset = spread_address_ & ((std::uint64_t{1} << layout_->shifts[hop]) - 1);
  const Tlb::Page page{request_.address - offset, layout_->page_bytes(hop), step.target,
                       step.read_only};
  return conclude(&tlb_.insert(request_.asid, *layout_, spread_address_, hop, page), at);
}

[[gnu::always_inline]] inline Mmu::Answer Mmu::conclude(const Tlb::Page* page, Time at) {
  occupancy_.occupy(asked_, at);
  return {page != nullptr ? page->translate(request_.address, request_.write) : Translation{}, at};
}

void Mmu::reply(const std::optional<Answer>& answer) {
  if (!answer) return;
  request_.done(answer->translation, answer->at);
  seam_.return_credit();
}

}  // namespace hblsim
