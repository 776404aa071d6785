// What an MMU owes, whatever the size or policy of its caches. Looking at the page tables would be
// a DMA, which the host would see, so this knows only the lines that the block itself has read. An
// answer must follow from those, or repeat a translation that no invalidation has dropped.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>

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

  void invalidate(const formats::regs::Invalidate& range);

  // The read must be of a line on the query's way. Returns that line's hop.
  unsigned check_read(const Query& query, std::uint64_t address) const;
  void line_arrived(const Query& query, unsigned hop, const Line& line);
  void check_answer(const Query& query, Translation actual);

 private:
  using LineKey = std::tuple<std::uint64_t, std::uint32_t, bool, unsigned>;
  using PageKey = std::tuple<std::uint32_t, std::uint64_t, unsigned>;  // ASID, address, shift

  static LineKey line_key(const Query& query, unsigned hop);
  static PageKey page_key(const Query& query, unsigned hop);
  // Nothing if the block has not read the entry's line.
  std::optional<WalkStep> step(const Query& query, unsigned hop) const;
  // Where the line at `hop` lies, if the block can know.
  std::optional<std::uint64_t> line_address(const Query& query, unsigned hop) const;

  std::map<LineKey, Line> lines_;
  std::map<PageKey, Tlb::Page> pages_;
};

}  // namespace hblsim::rtl
