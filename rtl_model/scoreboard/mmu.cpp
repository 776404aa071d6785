#include "rtl_model/scoreboard/mmu.h"

#include <algorithm>
#include <optional>

#include "rtl_model/scoreboard/expect.h"

namespace hblsim::rtl {
namespace {

using Kind = WalkStep::Kind;

bool same(Translation a, Translation b) {
  return a.bytes == b.bytes && (a.bytes == 0 || a.bus_address == b.bus_address);
}

}  // namespace

MmuScoreboard::PageKey MmuScoreboard::page_key(const Query& query, unsigned hop) {
  const unsigned shift = query.layout->shifts[hop];
  const std::uint64_t offset = query.layout->spread(query.address) % (std::uint64_t{1} << shift);
  return {query.asid, query.address - offset, shift};
}

void MmuScoreboard::translation_taken(const Query& query) {
  open_.push({query, epoch_});
  roots_[{epoch_, query.asid, query.on_device}].insert(query.root);
}

void MmuScoreboard::invalidation_taken(const formats::regs::Invalidate& range) {
  invalidations_.push(range);
  ++epoch_;
  apply_invalidations();
}

void MmuScoreboard::apply_invalidations() {
  const std::uint64_t oldest = open_.empty() ? epoch_ : open_.front().epoch;
  while (invalidations_.size() > epoch_ - oldest) {
    const formats::regs::Invalidate range = invalidations_.pop();
    std::erase_if(lines_, [&](const auto& item) { return item.second.epoch < oldest; });
    std::erase_if(roots_, [&](const auto& item) { return std::get<0>(item.first) < oldest; });
    if (range.bytes == 0) continue;
    std::erase_if(pages_, [&](const auto& item) {
      return std::get<0>(item.first) == range.asid && item.second.overlaps(range);
    });
  }
}

MmuScoreboard::Walk MmuScoreboard::walk(const Open& open) const {
  Walk way;
  for (const std::uint64_t root : roots_.at({open.epoch, open.query.asid, open.query.on_device})) {
    if (root != 0) follow(open, root, 0, way);
  }
  if (open.query.root == 0) way.ends.push_back({0, {Kind::kFault}});
  return way;
}

void MmuScoreboard::follow(const Open& open, std::uint64_t table, unsigned hop, Walk& way) const {
  const formats::PageTableLayout& layout = *open.query.layout;
  const unsigned index = layout.index(layout.spread(open.query.address), hop);
  const std::uint64_t address = table + index / kLineEntries * sizeof(Line);
  way.lines.push_back(address);
  std::optional<std::uint64_t> previous;
  for (auto [known, end] = lines_.equal_range(address); known != end; ++known) {
    const std::uint64_t entry = formats::get(known->second.line, {index % kLineEntries * 64, 64});
    if (known->second.epoch < open.epoch || previous == entry) continue;
    previous = entry;
    const WalkStep step = walk_step(layout, hop, entry);
    if (step.kind == Kind::kTable) {
      follow(open, step.target, hop + 1, way);
    } else {
      way.ends.push_back({hop, step});
    }
  }
}

MmuScoreboard::LineRead MmuScoreboard::check_read(std::uint64_t address) {
  std::optional<std::uint64_t> likeliest;
  std::vector<Open*> readers;
  for (std::size_t i = 0; i < open_.size(); ++i) {
    const Walk way = walk(open_[i]);
    if (std::ranges::count(way.lines, address) != 0) readers.push_back(&open_[i]);
    if (!likeliest && !way.lines.empty()) likeliest = way.lines.back();
  }
  expect_due("read_valid_o", likeliest.has_value());
  if (readers.empty()) differ("read_address_o", likeliest.value_or(0), address);
  if (readers.size() == 1) readers.front()->walked = true;
  return {address, epoch_};
}

void MmuScoreboard::line_taken(const LineRead& read) {
  for (auto [known, end] = lines_.equal_range(read.address); known != end; ++known) {
    if (known->second.line != read.line) continue;
    known->second.epoch = read.epoch;
    return;
  }
  lines_.emplace(read.address, read);
}

void MmuScoreboard::check_answer(Translation actual, bool hit) {
  check_translation(open_.front(), actual, hit);
  open_.pop();
  apply_invalidations();
}

void MmuScoreboard::check_translation(const Open& open, Translation actual, bool hit) {
  const Query& query = open.query;
  std::optional<Translation> expected;
  bool allowed = false;
  const auto allows = [&](Translation candidate) {
    expected = candidate;
    allowed = allowed || same(candidate, actual);
    return same(candidate, actual);
  };

  for (const unsigned hop : {query.layout->hops - 1, query.layout->hops - 2}) {
    const auto known = pages_.find(page_key(query, hop));
    if (known != pages_.end()) allows(known->second.translate(query.address, query.write));
  }
  if (allowed && !open.walked && actual.bytes != 0) return;
  if (!allowed && open.walked) expect("rsp_hit_o", 0, hit ? 1 : 0);
  for (const End& end : walk(open).ends) {
    if (end.step.kind == Kind::kFault) {
      allows({});
      continue;
    }
    const PageKey key = page_key(query, end.hop);
    const Tlb::Page page{std::get<1>(key), query.layout->page_bytes(end.hop), end.step.target,
                         end.step.read_only};
    if (allows(page.translate(query.address, query.write))) pages_[key] = page;
  }
  if (allowed) return;

  if (!expected) {
    throw Difference{"rsp_valid_o", "0, until the block has read this address's page tables",
                     "1, from a stale entry or another address's"};
  }
  expect("rsp_fault_o", expected->bytes == 0 ? 1 : 0, actual.bytes == 0 ? 1 : 0);
  expect("rsp_address_o", expected->bus_address, actual.bus_address);
  differ("rsp_bytes_o", expected->bytes, actual.bytes);
}

}  // namespace hblsim::rtl
