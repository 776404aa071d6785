#include "rtl_model/scoreboard/mmu.h"

#include "rtl_model/scoreboard/expect.h"

namespace hblsim::rtl {
namespace {

using Kind = WalkStep::Kind;

bool same(Translation a, Translation b) {
  return a.bytes == b.bytes && (a.bytes == 0 || a.bus_address == b.bus_address);
}

}  // namespace

MmuScoreboard::LineKey MmuScoreboard::line_key(const Query& query, unsigned hop) {
  const unsigned shift = query.layout->shifts[hop];
  return {(query.layout->spread(query.address) >> shift) / kLineEntries, query.asid,
          query.on_device, shift};
}

MmuScoreboard::PageKey MmuScoreboard::page_key(const Query& query, unsigned hop) {
  const unsigned shift = query.layout->shifts[hop];
  const std::uint64_t offset = query.layout->spread(query.address) % (std::uint64_t{1} << shift);
  return {query.asid, query.address - offset, shift};
}

std::optional<WalkStep> MmuScoreboard::step(const Query& query, unsigned hop) const {
  const auto found = lines_.find(line_key(query, hop));
  if (found == lines_.end()) return std::nullopt;
  const unsigned index = query.layout->index(query.layout->spread(query.address), hop);
  return walk_step(*query.layout, hop,
                   formats::get(found->second, {index % kLineEntries * 64, 64}));
}

std::optional<std::uint64_t> MmuScoreboard::line_address(const Query& query, unsigned hop) const {
  std::uint64_t table = query.root;
  if (hop > 0) {
    const auto above = step(query, hop - 1);
    if (!above || above->kind != Kind::kTable) return std::nullopt;
    table = above->target;
  } else if (table == 0) {
    return std::nullopt;
  }
  const unsigned index = query.layout->index(query.layout->spread(query.address), hop);
  return table + index / kLineEntries * sizeof(Line);
}

void MmuScoreboard::invalidate(const formats::regs::Invalidate& range) {
  lines_.clear();
  if (range.bytes == 0) return;
  std::erase_if(pages_, [&](const auto& item) {
    return std::get<0>(item.first) == range.asid && item.second.overlaps(range);
  });
}

unsigned MmuScoreboard::check_read(const Query& query, std::uint64_t address) const {
  std::optional<std::uint64_t> deepest;
  for (unsigned hop = query.layout->hops; hop-- > 0;) {
    const auto candidate = line_address(query, hop);
    if (candidate == address) return hop;
    if (!deepest) deepest = candidate;
  }
  expect_due("read_valid_o", deepest.has_value());
  differ("read_address_o", *deepest, address);
}

void MmuScoreboard::line_arrived(const Query& query, unsigned hop, const Line& line) {
  lines_[line_key(query, hop)] = line;
}

void MmuScoreboard::check_answer(const Query& query, Translation actual) {
  const unsigned hops = query.layout->hops;
  std::optional<Translation> expected;
  const auto allows = [&](Translation candidate) {
    if (!expected) expected = candidate;
    return same(candidate, actual);
  };

  for (const unsigned hop : {hops - 1, hops - 2}) {
    const auto known = pages_.find(page_key(query, hop));
    if (known != pages_.end() && allows(known->second.translate(query.address, query.write)))
      return;
  }
  for (unsigned hop = hops; hop-- > 0;) {
    const auto end = step(query, hop);
    if (!end || end->kind == Kind::kTable) continue;
    if (end->kind == Kind::kFault) {
      if (allows({})) return;
      continue;
    }
    const PageKey key = page_key(query, hop);
    const Tlb::Page page{std::get<1>(key), query.layout->page_bytes(hop), end->target,
                         end->read_only};
    if (allows(page.translate(query.address, query.write))) {
      pages_[key] = page;
      return;
    }
  }
  if (query.root == 0 && allows({})) return;

  if (!expected) {
    throw Difference{"rsp_valid_o", "a read of the page tables first",
                     "an answer that rests on nothing read since the last invalidation"};
  }
  expect("rsp_fault_o", expected->bytes == 0 ? 1 : 0, actual.bytes == 0 ? 1 : 0);
  expect("rsp_address_o", expected->bus_address, actual.bus_address);
  differ("rsp_bytes_o", expected->bytes, actual.bytes);
}

}  // namespace hblsim::rtl
