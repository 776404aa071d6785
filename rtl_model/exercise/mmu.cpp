#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "rtl_model/exercise/stimulus.h"
#include "rtl_model/scoreboard/mmu.h"

namespace hblsim::rtl {
namespace {

namespace pte = formats::pte;
using formats::place;
using Line = MmuScoreboard::Line;

constexpr unsigned kAsidBits = 10;

class MmuStimulus final : public Stimulus {
 public:
  explicit MmuStimulus(const Environment& environment) : Stimulus(environment) {
    params.mmu.tlb_entries =
        kWays * (1 + static_cast<std::uint32_t>(random.pick({0, 15, 15, random.bits(4)})));
    if (random.one_in(3)) spaces.host_tables = &formats::kHostTables64K;
    auto* const old = std::any_cast<Tables>(&before_reset);
    if (old != nullptr && random.one_in(2)) reuse(*old);
  }
  ~MmuStimulus() override { before_reset = Tables{spaces, std::move(recent_), std::move(lines_)}; }

  // As a driver would: it changes a leaf, and then invalidates the page.
  void while_idle() override {
    if (std::exchange(reused_, false)) translate(recent_.back(), now());
    if (recent_.empty() || !random.one_in(2)) return;
    const VirtualAddress where = random.one_in(2) ? recent_.back() : random.among(recent_);
    if (!remap(where)) return;
    points.hit("remapped");
    invalidate(where.asid, where.address, 1, now());
    // A stale entry may show only once pages of other sizes have joined it.
    const AddressRange device = params.chip->device_virtual;
    for (unsigned others = random.below(4); others != 0; --others)
      translate({where.asid, device.base + random.bits() % device.bytes}, now());
    translate(where, now());
  }

  // A walk that ends at its root leaves that line in even the smallest cache.
  void prepare_for_reset() override {
    if (recent_.empty() || random.one_in(2)) return;
    const VirtualAddress where = recent_.back();
    walk(where);
    const std::uint64_t root = spaces.root(where.asid, where.address);
    if (root == 0) return;
    const formats::PageTableLayout& layout = spaces.layout(where.address);
    const unsigned index = layout.index(layout.spread(where.address), 0);
    formats::set(lines_[root + index / MmuScoreboard::kLineEntries * sizeof(Line)],
                 {index % MmuScoreboard::kLineEntries * 64, 64}, 0);
    invalidate(where.asid, 0, ~std::uint64_t{0}, now());
    translate(where, now());
  }

  void send(Time at) override {
    const VirtualAddress where = choose_address();
    const auto leaf = translate(where, at);
    if (!random.one_in(10)) return;

    const std::uint64_t first = leaf ? leaf->page.address : where.address;
    const std::uint64_t last_byte = first + (leaf ? leaf->page.bytes - 1 : 0);
    const std::uint64_t reach = random.corner(64);
    const std::uint64_t before = std::min(first, reach);
    switch (random.below(6)) {
      case 0:
        points.hit("invalidate_first_byte", leaf.has_value());
        invalidate(where.asid, first - before, before + 1, at);
        break;
      case 1:
        points.hit("invalidate_last_byte", leaf.has_value());
        invalidate(where.asid, last_byte, std::max<std::uint64_t>(reach, 1), at);
        break;
      case 2:
        invalidate(where.asid, first - before, random.corner(64), at);
        break;
      case 3:
        invalidate(where.asid, where.address, random.one_bit(64), at);
        break;
      case 4:
        invalidate(random.near(where.asid, kAsidBits), 0, ~std::uint64_t{0}, at);
        break;
      default:
        points.hit("invalidate_lines");
        invalidate(random.near(where.asid, kAsidBits), where.address, 0, at);
    }
    if (!random.one_in(4)) translate(random.one_in(4) ? choose_address() : where, at);
  }

  void read(std::uint64_t address, std::span<std::uint8_t> into) override {
    std::ranges::copy(lines_[address], into.begin());
  }

 private:
  struct Leaf {
    Tlb::Page page;
    Line* line;
    formats::Field bits;
  };

  struct Tables {
    AddressSpaces spaces;
    std::vector<VirtualAddress> recent;
    std::unordered_map<std::uint64_t, Line> lines;
  };

  // The same roots and addresses, with other entries, show a cache that outlives a reset.
  void reuse(Tables& old) {
    spaces = old.spaces;
    recent_ = std::move(old.recent);
    window_ = std::max(window_, recent_.size());
    reused_ = !recent_.empty();
    if (random.one_in(2)) return;
    lines_ = std::move(old.lines);
    for (const VirtualAddress where : recent_) remap(where);
  }

  bool remap(VirtualAddress where) {
    const auto leaf = walk(where);
    if (!leaf) return false;
    const std::uint64_t old_entry = formats::get(*leaf->line, leaf->bits);
    formats::set(
        *leaf->line, leaf->bits,
        old_entry ^ random.pick({place(pte::kFrame, random.bits()), place(pte::kReadOnly, 1)}));
    return true;
  }

  // Addresses and ASIDs that differ in one bit show a tag that is too short.
  VirtualAddress choose_address() {
    const AddressRange device = params.chip->device_virtual;
    const auto asid = static_cast<std::uint32_t>(random.corner(kAsidBits));
    VirtualAddress where = recent_.empty()    ? VirtualAddress{asid, random.bits()}
                           : random.one_in(2) ? recent_.back()
                                              : random.among(recent_);
    const unsigned kind = random.below(16);
    if (kind < 6 && !recent_.empty()) {
      const std::uint64_t in_page = low_bits(12);
      return {where.asid, random.pick({where.address ^ random.bits(12), where.address | in_page,
                                       where.address & ~in_page})};
    }
    if (kind < 10) {
      where.address ^= random.one_bit(52) << 12;
    } else if (kind < 12) {
      where.address += random.pick({1 << 12, 1 << 16, 1 << 21, 1 << 24, 1 << 28, 3 << 28});
    } else if (kind == 12) {
      where.asid ^= static_cast<std::uint32_t>(random.one_bit(kAsidBits));
    } else {
      if (random.one_in(2)) where.asid = asid;
      const std::uint64_t edge = random.pick({device.base, device.end()});
      where.address = random.pick({random.bits(), random.corner(64), edge - random.below(2),
                                   device.base + random.bits() % device.bytes,
                                   device.base + random.corner(48) % device.bytes});
    }
    if (recent_.size() == window_) recent_.erase(recent_.begin());
    recent_.push_back(where);
    return where;
  }

  std::uint64_t make_root() {
    const std::uint64_t frame = random.one_in(4) ? random.one_bit(52) : random.bits();
    return random.one_in(24) ? 0 : place(pte::kFrame, frame);
  }

  Line make_line(const formats::PageTableLayout& layout, unsigned hop) {
    const unsigned hops_left = layout.hops - 1 - hop;
    Line line;
    for (unsigned slot = 0; slot < MmuScoreboard::kLineEntries; ++slot) {
      const bool leaf =
          hops_left == 0 ? !random.one_in(24) : random.one_in(hops_left == 1 ? 5 : 80);
      // A page that starts just short of a round address makes its offsets carry.
      const std::uint64_t short_of_round = leaf ? low_bits(random.below(53)) : 0;
      formats::Bytes<pte::kBytes> entry;
      random.fill(entry);
      formats::set(entry, pte::kFrame, formats::get(entry, pte::kFrame) | short_of_round);
      formats::set(entry, pte::kPresent, random.one_in(leaf ? 24 : 80) ? 0 : 1);
      formats::set(entry, pte::kLast, leaf ? 1 : 0);
      std::ranges::copy(entry, &line[slot * pte::kBytes]);
    }
    return line;
  }

  // Makes the tables on its way, where there are none yet.
  std::optional<Leaf> walk(VirtualAddress where) {
    if (!spaces.roots.contains(where.asid)) spaces.roots[where.asid] = {make_root(), make_root()};
    const formats::PageTableLayout& layout = spaces.layout(where.address);
    const std::uint64_t spread = layout.spread(where.address);
    WalkStep step{WalkStep::Kind::kTable, spaces.root(where.asid, where.address)};
    for (unsigned hop = 0; step.target != 0 && step.kind == WalkStep::Kind::kTable; ++hop) {
      const unsigned index = layout.index(spread, hop);
      const auto [line, fresh] =
          lines_.try_emplace(step.target + index / MmuScoreboard::kLineEntries * sizeof(Line));
      if (fresh) line->second = make_line(layout, hop);
      const formats::Field bits{index % MmuScoreboard::kLineEntries * 64, 64};
      step = walk_step(layout, hop, formats::get(line->second, bits));
      if (step.kind != WalkStep::Kind::kPage) continue;
      const std::uint64_t first = where.address - (spread & low_bits(layout.shifts[hop]));
      return Leaf{
          {first, layout.page_bytes(hop), step.target, step.read_only}, &line->second, bits};
    }
    return std::nullopt;
  }

  std::optional<Leaf> translate(VirtualAddress where, Time at) {
    const auto leaf = walk(where);
    const bool write = random.one_in(3);
    qps.port.seams.mmu.send(
        TranslateRequest{where.asid, where.address, write, [](Translation, Time) {}}, at);

    const AddressRange device = params.chip->device_virtual;
    points.hit("device_edges", device.base - where.address < 2 || device.end() - where.address < 2);
    if (!leaf) {
      points.hit(spaces.root(where.asid, where.address) == 0 ? "no_root" : "bad_entry");
      return leaf;
    }
    const Tlb::Page& page = leaf->page;
    const bool huge = page.bytes > 1 << 16;
    points.hit(spaces.on_device(where.address) ? "device_page" : huge ? "huge_page" : "small_page");
    points.hit("pages_64k", page.bytes == 1 << 16);
    points.hit("highest_asid", where.asid == low_bits(kAsidBits));
    points.hit("highest_page", page.address + page.bytes == 0);
    points.hit("read_only_write", write && page.read_only);
    points.add_address(page.bus_address, where.address - page.address, 13);
    return leaf;
  }

  // A range ends at 2^64 at the latest.
  void invalidate(std::uint64_t asid, std::uint64_t address, std::uint64_t bytes, Time at) {
    if (address != 0) bytes = std::min(bytes, -address);
    qps.port.seams.mmu.send(formats::regs::Invalidate{asid, address, bytes}, at);
  }

  std::size_t window_ = random.pick({4, 24, 150});
  bool reused_ = false;
  std::vector<VirtualAddress> recent_;
  std::unordered_map<std::uint64_t, Line> lines_;  // by bus address
};

}  // namespace

std::unique_ptr<Stimulus> mmu_stimulus(const Environment& environment) {
  return std::make_unique<MmuStimulus>(environment);
}

}  // namespace hblsim::rtl
