#include "testbench/stress/reference/memory.h"

#include <fmt/core.h>

#include <algorithm>

#include "sim/config/text.h"

namespace hblsim::stress::reference {
namespace {

constexpr std::uint64_t kMaxBytes = 64 << 20;
constexpr std::uint16_t kSeveral = 0xFFFF;

std::optional<std::uint32_t> load(const Cell* first, unsigned bytes) {
  std::uint32_t word = 0;
  for (unsigned i = bytes; i-- > 0;) {
    if (!first[i].known) return std::nullopt;
    word = word << 8 | first[i].value;
  }
  return word;
}

void append(std::vector<Cell>& cells, std::optional<std::uint32_t> word, unsigned bytes) {
  for (unsigned i = 0; i < bytes; ++i) {
    cells.push_back({static_cast<std::uint8_t>(word.value_or(0) >> 8 * i), word.has_value()});
  }
}

// The element that a reduction or a fetch-add finds.
std::optional<std::uint32_t> old_element(Cell* const* targets, unsigned bytes) {
  std::array<Cell, 4> copy;
  for (unsigned i = 0; i < bytes; ++i) {
    if (targets[i] == nullptr || targets[i]->writer == kSeveral) return std::nullopt;
    copy[i] = *targets[i];
  }
  return load(copy.data(), bytes);
}

std::uint32_t fetch_add(std::uint32_t word, std::uint32_t operand) {
  const unsigned width = operand >> 8 & 0x3F;
  if (width == 0 || width > 32) throw Unpredictable("a fetch-add's counter must have 1 to 32 bits");
  const auto counter = static_cast<std::uint32_t>((std::uint64_t{1} << width) - 1);
  return (word & ~counter) | ((word + (operand & 0xFF)) & counter);
}

}  // namespace

Memory::Memory(const Traffic& traffic, Coverage& coverage)
    : traffic_(traffic), coverage_(coverage) {
  std::uint64_t total = 0;
  for (const Buffer& buffer : traffic.buffers) total += buffer.bytes;
  if (total > kMaxBytes || traffic.ends.size() >= kSeveral) {
    throw Unpredictable(fmt::format(
        "{}: a checked case has at most 64 MiB of buffers and 32,767 QPs", traffic.name));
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
  const End& owner = traffic_.ends[write ? peer_of(transfer.end) : transfer.end];
  const Walk& walk = write ? transfer.send.to : transfer.send.from;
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
  const Send& send = transfer.send;
  if (!send.arithmetic) return false;
  if (traffic_.chip->device_virtual.contains(send.to.base)) return true;
  if (send.arithmetic->widens()) throw Unpredictable("only device memory can widen");
  return false;
}

std::vector<Cell> Memory::payload(const Transfer& transfer) {
  const Send& send = transfer.send;
  std::vector<Cell> read;
  read.reserve(send.size);
  if (send.is_inline) {
    for (std::uint32_t i = 0; i < send.size; ++i) read.push_back({send.raw[16 + i]});
  } else {
    for (const Cell* cell : reach(transfer, false, send.size)) {
      read.push_back(cell == nullptr ? Cell{}
                                     : Cell{cell->value, cell->known && cell->writer == 0});
    }
  }
  if (send.narrow == 0) return read;
  if (send.is_inline || send.opcode != kWrite)
    throw Unpredictable("only a linear write can convert");
  std::vector<Cell> narrowed;
  for (std::size_t i = 0; i < read.size(); i += 4) {
    const auto fp32 = load(&read[i], 4);
    append(narrowed, fp32 ? narrow_fp32(*fp32, send.narrow == 3) : std::nullopt, 2);
  }
  return narrowed;
}

std::optional<std::uint32_t> Memory::deliver(const Transfer& transfer, const Cells& targets) {
  const Send& send = transfer.send;
  std::uint64_t known = 0;
  std::uint64_t written = 0;
  const auto store = [&](std::size_t first, const std::vector<Cell>& data) {
    for (std::size_t i = 0; i < data.size(); ++i) {
      Cell* const cell = targets[first + i];
      if (cell == nullptr) continue;
      *cell = {data[i].value, data[i].known && transfer.certain && cell->writer != kSeveral,
               cell->writer, transfer.line};
      known += cell->known ? 1 : 0;
      ++written;
    }
  };

  std::optional<std::uint32_t> fetched;
  std::vector<Cell> element;
  if (send.opcode == kFetchAdd) {
    fetched = old_element(targets.data(), 4);
    const std::uint32_t sum = fetch_add(fetched.value_or(0), send.signal.tag);
    append(element, fetched ? std::optional(sum) : std::nullopt, 4);
    store(0, element);
  } else if (reduces(transfer)) {
    const std::vector<Cell> data = payload(transfer);
    const unsigned from = send.arithmetic->source_bytes();
    const unsigned to = send.arithmetic->target_bytes();
    for (std::size_t i = 0; i < data.size() / from; ++i) {
      const auto target = old_element(&targets[i * to], to);
      const auto source = load(&data[i * from], from);
      element.clear();
      append(element, target && source ? send.arithmetic->apply(*target, *source) : std::nullopt,
             to);
      store(i * to, element);
    }
  } else {
    store(0, payload(transfer));
  }
  coverage_["memory.checked_bytes"] += known;
  coverage_["memory.unknown_bytes"] += written - known;
  return fetched;
}

std::vector<std::optional<std::uint32_t>> Memory::run(const std::vector<Transfer>& transfers) {
  faults_.clear();
  const auto place = [&](const Transfer& transfer) {
    return fmt::format("{}:{}", traffic_.name, transfer.line);
  };
  std::vector<Cells> targets;
  std::uint64_t total = 0;
  for (const Transfer& transfer : transfers) {
    blame(place(transfer), [&] {
      std::uint64_t bytes = transfer.send.opcode == kFetchAdd ? 4 : transfer.send.wire_bytes();
      if (reduces(transfer) && transfer.send.arithmetic->widens()) bytes *= 2;
      if ((total += bytes) > kMaxBytes)
        throw Unpredictable("a checked case writes at most 64 MiB between waits");
      targets.push_back(reach(transfer, true, bytes));
    });
    const auto writer = static_cast<std::uint16_t>(transfer.end + 1);
    for (Cell* const cell : targets.back()) {
      if (cell != nullptr)
        cell->writer = cell->writer == 0 || cell->writer == writer ? writer : kSeveral;
    }
  }

  std::vector<std::optional<std::uint32_t>> fetched;
  for (std::size_t i = 0; i < transfers.size(); ++i) {
    fetched.push_back(
        blame(place(transfers[i]), [&] { return deliver(transfers[i], targets[i]); }));
  }
  for (const Cells& cells : targets) {
    for (Cell* const cell : cells) {
      if (cell != nullptr) cell->writer = 0;
    }
  }
  return fetched;
}

}  // namespace hblsim::stress::reference
