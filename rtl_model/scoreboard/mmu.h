// What an MMU owes, whatever the size or policy of its caches. Looking at the page tables would be
// a DMA, which the host would see, so this knows only the lines that the block itself has read. An
// answer must follow from those, or repeat a translation that no invalidation has dropped.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "sim/core/fifo.h"
#include "sim/memory/tlb.h"
#include "sim/memory/translation.h"

namespace hblsim::rtl {

class MmuScoreboard {
 public:
  static constexpr unsigned kLineEntries = 16;
  using Line = formats::Bytes<kLineEntries * formats::pte::kBytes>;

  struct Query {
    std::uint32_t asid = 0;
    std::uint64_t address = 0;
    bool write = false;
    bool on_device = false;
    const formats::PageTableLayout* layout = nullptr;
    std::uint64_t root = 0;
  };
  // An epoch is the number of invalidations that the block had taken by then.
  struct LineRead {
    std::uint64_t address = 0;
    std::uint64_t epoch = 0;
    Line line{};
  };

  void translation_taken(const Query& query);
  // It takes effect once the translations before it are answered.
  void invalidation_taken(const formats::regs::Invalidate& range);

  // The read must be of a line on the way of an unanswered translation.
  LineRead check_read(std::uint64_t address);
  void line_taken(const LineRead& read);
  // Of the oldest translation.
  void check_answer(Translation actual, bool hit);

 private:
  using PageKey = std::tuple<std::uint32_t, std::uint64_t, unsigned>;  // ASID, address, shift

  struct Open {
    Query query;
    std::uint64_t epoch = 0;
    bool walked = false;  // a read can only have been for it
  };
  struct End {
    unsigned hop;
    WalkStep step;
  };
  // As far as the lines that the block may use lead. It forks where memory changed between reads.
  struct Walk {
    std::vector<std::uint64_t> lines;
    std::vector<End> ends;
  };

  static PageKey page_key(const Query& query, unsigned hop);
  Walk walk(const Open& open) const;
  void follow(const Open& open, std::uint64_t table, unsigned hop, Walk& way) const;
  void check_translation(const Open& open, Translation actual, bool hit);
  void apply_invalidations();

  Fifo<Open> open_;
  Fifo<formats::regs::Invalidate> invalidations_;  // taken, and not yet in effect
  std::uint64_t epoch_ = 0;
  std::multimap<std::uint64_t, LineRead> lines_;
  // Until the next invalidation, cached lines may hide a new root. By epoch, ASID and kind of
  // table.
  std::map<std::tuple<std::uint64_t, std::uint32_t, bool>, std::set<std::uint64_t>> roots_;
  std::map<PageKey, Tlb::Page> pages_;
};

}  // namespace hblsim::rtl
