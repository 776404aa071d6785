#include "testbench/stress/reference/memory.h"

#include <fmt/core.h>

#include <algorithm>

#include "sim/config/text.h"

namespace hblsim::stress::reference {
namespace {

constexpr std::uint64_t kMaxBytes = 64 << 20;
constexpr std::uint16_t kSeveral = 0xFFFF;

std::optional<std::uint64_t> load(const Cell* first, std::size_t bytes) {
  std::uint64_t word = 0;
  for (std::size_t i = bytes; i-- > 0;) {
    if (!first[i].known) return std::nullopt;
    word = word << 8 | first[i].value;
  }
  return word;
}

void append(std::vector<Cell>& cells, std::optional<std::uint64_t> word, std::size_t bytes) {
  for (std::size_t i = 0; i < bytes; ++i) {
    cells.push_back({static_cast<std::uint8_t>(word.value_or(0) >> 8 * i), word.has_value()});
  }
}

// The element that a reduction or an atomic finds.
std::optional<std::uint64_t> old_element(Cell* const* targets, std::size_t bytes) {
  std::array<Cell, 8> copy;
  for (std::size_t i = 0; i < bytes; ++i) {
    if (targets[i] == nullptr || targets[i]->writer == kSeveral) return std::nullopt;
    copy[i] = *targets[i];
  }
  return load(copy.data(), bytes);
}

std::uint32_t low_half(std::uint64_t word) { return static_cast<std::uint32_t>(word); }

}  // namespace

Memory::Memory(const Traffic& traffic, Coverage& coverage)
    : traffic_(traffic), coverage_(coverage) {
  std::uint64_t total = 0;
  for (const Buffer& buffer : traffic.buffers) total += buffer.bytes;
  const std::size_t streams = traffic.ends.size() * (traffic.on_next() ? 2 : 1);
  if (total > kMaxBytes || streams >= kSeveral) {
    throw Unpredictable(fmt::format("{}: a checked case has at most 64 MiB of buffers and {} QPs",
                                    traffic.name, traffic.on_next() ? "16,383" : "32,767"));
  }
  for (const Buffer& buffer : traffic.buffers) {
    const bool shared = std::ranges::any_of(traffic.buffers, [&](const Buffer& other) {
      return other.card == buffer.card && other.asid != buffer.asid &&
             other.address == buffer.address;
    });
    Region& region = regions_.emplace_back(
        Region{&buffer, {}, std::vector<Page>(buffer.pages(), {buffer.access}), shared});
    region.cells.reserve(buffer.bytes);
    for (const std::uint8_t value : buffer.contents()) region.cells.push_back({value});
  }
}

void Memory::remap(const Remap& change) {
  for (std::uint64_t i = 0; i < change.pages; ++i) {
    Page& page = regions_[change.buffer].pages[change.first_page + i];
    page = {change.access, page.used, page.used};
  }
}

Memory::Region& Memory::region_at(const End& owner, std::uint64_t address) {
  for (Region& region : regions_) {
    const Buffer& buffer = *region.buffer;
    if (buffer.card == owner.card && buffer.asid == owner.options.asid &&
        address - buffer.address < buffer.bytes) {
      return region;
    }
  }
  throw Unpredictable(
      fmt::format("address {:#x} of QP '{}' lies in no buffer", address, owner.name));
}

bool Memory::admits(Region& region, std::uint64_t address, bool write, bool certain) {
  const Buffer& buffer = *region.buffer;
  Page& page = region.pages[(address - buffer.page_address(0)) / buffer.page_bytes];
  const bool admitted =
      page.access == Access::kReadWrite || (page.access == Access::kReadOnly && !write);
  if (!admitted) {
    faults_[buffer.card].pages.emplace(buffer.asid, address / 4096);
    faults_[buffer.card].certain |= certain;
  }
  if (!certain) return admitted;

  ++coverage_[std::array{"memory.host", "memory.huge",
                         "memory.device"}[static_cast<unsigned>(buffer.memory)]];
  if (traffic_.pages_64k && buffer.memory != bench::Memory::kDevice)
    ++coverage_["memory.pages_64k"];
  if (region.shares_address) ++coverage_["mmu.shared_address"];
  if (page.access == Access::kReadOnly)
    ++coverage_[write ? "mmu.read_only_write" : "mmu.read_only_read"];
  if (page.access == Access::kNone) ++coverage_[write ? "mmu.missing_write" : "mmu.missing_read"];
  if (page.access == Access::kMalformed) ++coverage_["mmu.malformed"];
  if (std::exchange(page.moved, false)) ++coverage_["mmu.remapped"];
  page.used |= admitted;
  return admitted;
}

Memory::Cells Memory::reach(const Transfer& transfer, bool write, std::uint64_t bytes) {
  if (bytes > kMaxBytes) throw Unpredictable("a checked message has at most 64 MiB");
  const End& owner = write ? *transfer.target : *transfer.source;
  const Walk& walk = write ? transfer.to : transfer.from;
  Cells cells;
  cells.reserve(bytes);
  while (cells.size() < bytes) {
    const std::uint64_t address = walk.address(cells.size());
    Region& region = region_at(owner, address);
    const Buffer& buffer = *region.buffer;
    const std::uint64_t offset = address - buffer.address;
    const std::uint64_t in_run =
        std::min(bytes - cells.size(), walk.run == 0 ? bytes : walk.run - cells.size() % walk.run);
    const std::uint64_t length = std::min({in_run, buffer.bytes - offset, 4096 - address % 4096});
    if (length < in_run && (buffer.skew + offset + length) % buffer.page_bytes == 0) {
      ++coverage_["memory.page_crossing"];
    }
    const bool admitted = admits(region, address, write, transfer.certain);
    for (std::uint64_t i = 0; i < length; ++i) {
      cells.push_back(admitted ? &region.cells[offset + i] : nullptr);
    }
  }
  return cells;
}

// Only the device's memory does arithmetic.
bool Memory::reduces(const Transfer& transfer) {
  if (!transfer.arithmetic) return false;
  if (traffic_.chip->device_virtual.contains(transfer.to.base)) return true;
  if (transfer.arithmetic->widens()) throw Unpredictable("only device memory can widen");
  return false;
}

// Marks the bytes that the transfer touches, so that races show before any byte moves.
Memory::Reached Memory::claim(const Transfer& transfer, std::uint64_t& total_bytes) {
  Reached reached;
  std::uint64_t bytes = transfer.narrow != 0 ? transfer.bytes / 2 : transfer.bytes;
  if (reduces(transfer) && transfer.arithmetic->widens()) bytes *= 2;
  if ((total_bytes += bytes) > kMaxBytes)
    throw Unpredictable("a checked case writes at most 64 MiB between waits");
  if (transfer.source != nullptr && transfer.follows != 0)
    reached.sources = reach(transfer, false, transfer.bytes);
  if (transfer.target != nullptr) reached.targets = reach(transfer, true, bytes);

  for (Cell* const cell : reached.sources) {
    if (cell != nullptr) cell->watched = true;
  }
  const auto writer = static_cast<std::uint16_t>(transfer.stream);
  for (Cell* const cell : reached.targets) {
    if (cell == nullptr) continue;
    cell->writer = cell->writer == 0 || cell->writer == writer ? writer : kSeveral;
    cell->raced = cell->watched;
  }
  return reached;
}

std::vector<Cell> Memory::payload(const Transfer& transfer, const Cells& sources) {
  std::vector<Cell> read;
  read.reserve(transfer.bytes);
  if (transfer.source != nullptr) {
    std::uint64_t ordered = 0;
    for (const Cell* cell : sources.empty() ? reach(transfer, false, transfer.bytes) : sources) {
      const bool settled = cell != nullptr && cell->writer == transfer.follows && !cell->raced;
      read.push_back(cell == nullptr
                         ? Cell{}
                         : Cell{cell->value, cell->known && (cell->writer == 0 || settled)});
      ordered += settled && cell->writer != 0 && cell->known ? 1 : 0;
    }
    coverage_["memory.ordered_bytes"] += ordered;
  } else if (!transfer.data.empty()) {
    for (const std::uint8_t value : transfer.data) read.push_back({value});
  } else {
    append(read, last_found_, 8);
    read.erase(read.begin(), read.begin() + static_cast<std::ptrdiff_t>(transfer.found_from));
    read.resize(transfer.bytes);
  }
  if (transfer.narrow == 0) return read;
  std::vector<Cell> narrowed;
  for (std::size_t i = 0; i < read.size(); i += 4) {
    const auto fp32 = load(&read[i], 4);
    append(narrowed, fp32 ? narrow_fp32(low_half(*fp32), transfer.narrow == 3) : std::nullopt, 2);
  }
  return narrowed;
}

void Memory::deliver(const Transfer& transfer, const Reached& reached) {
  const Cells& targets = reached.targets;
  std::uint64_t known = 0;
  std::uint64_t written = 0;
  const auto store = [&](std::size_t first, const std::vector<Cell>& data) {
    for (std::size_t i = 0; i < data.size() && !targets.empty(); ++i) {
      Cell* const cell = targets[first + i];
      if (cell == nullptr) continue;
      const bool settled = data[i].known && cell->writer != kSeveral;
      cell->or_old = settled && transfer.only_lost && cell->known;
      cell->old_value = std::exchange(cell->value, data[i].value);
      cell->known = settled && transfer.certain;
      cell->line = transfer.line & 0xFF'FFFF;
      known += cell->known || cell->or_old ? 1 : 0;
      ++written;
    }
  };

  std::vector<Cell> element;
  if (transfer.atomic) {
    const auto found = last_found_ = old_element(targets.data(), transfer.bytes);
    append(element, found ? std::optional(transfer.atomic(*found)) : std::nullopt, transfer.bytes);
    store(0, element);
  } else if (reduces(transfer)) {
    const Arithmetic arithmetic = *transfer.arithmetic;
    const std::vector<Cell> data = payload(transfer, reached.sources);
    const unsigned from = arithmetic.source_bytes();
    const unsigned to = arithmetic.target_bytes();
    for (std::size_t i = 0; i < data.size() / from; ++i) {
      const auto target = old_element(&targets[i * to], to);
      const auto source = load(&data[i * from], from);
      element.clear();
      append(
          element,
          target && source ? arithmetic.apply(low_half(*target), low_half(*source)) : std::nullopt,
          to);
      store(i * to, element);
    }
  } else {
    store(0, payload(transfer, reached.sources));
  }
  coverage_["memory.checked_bytes"] += known;
  coverage_["memory.unknown_bytes"] += written - known;
}

Memory::Found Memory::run(const std::vector<Transfer>& transfers) {
  faults_.clear();
  const auto place = [&](const Transfer& transfer) {
    return fmt::format("{}:{}", traffic_.name, transfer.line);
  };
  std::vector<Reached> reached;
  reached.reserve(transfers.size());
  std::uint64_t total_bytes = 0;
  for (const Transfer& transfer : transfers) {
    reached.push_back(blame(place(transfer), [&] { return claim(transfer, total_bytes); }));
  }

  Found found(transfers.size());
  for (std::size_t i = 0; i < transfers.size(); ++i) {
    blame(place(transfers[i]), [&] { deliver(transfers[i], reached[i]); });
    if (transfers[i].atomic) found[i] = last_found_;
  }
  for (const Reached& each : reached) {
    for (const Cells* cells : {&each.sources, &each.targets}) {
      for (Cell* const cell : *cells) {
        if (cell != nullptr) {
          cell->watched = cell->raced = false;
          cell->writer = 0;
        }
      }
    }
  }
  return found;
}

}  // namespace hblsim::stress::reference
