#include "testbench/traffic/buffers.h"

#include <algorithm>

#include "sim/fabric/cluster.h"

namespace hblsim::stress {
namespace {

namespace pte = formats::pte;

// The part of a buffer that lies in one of its pages.
struct Part {
  Part(const Buffer& buffer, std::uint64_t page)
      : in_page(page == 0 ? buffer.skew : 0),
        in_buffer(page * buffer.page_bytes + in_page - buffer.skew),
        bytes(std::min(buffer.page_bytes - in_page, buffer.bytes - in_buffer)) {}

  std::uint64_t in_page;
  std::uint64_t in_buffer;
  std::uint64_t bytes;
};

}  // namespace

Drivers make_drivers(Cluster& cluster, const ChipFacts& chip) {
  Drivers drivers;
  for (const Site& site : cluster.sites()) {
    drivers.push_back(std::make_unique<bench::Driver>(cluster.card(site.card), site, chip));
  }
  return drivers;
}

Buffers::Buffers(const Traffic& traffic, Drivers& drivers) : traffic_(traffic), drivers_(drivers) {
  for (const Buffer& buffer : traffic.buffers) {
    frames_.emplace_back(buffer.pages());
    const std::vector<std::uint8_t> data =
        buffer.zeros || !traffic.has_payload ? std::vector<std::uint8_t>() : buffer.contents();
    for (std::uint64_t page = buffer.pages(); page-- > 0;) {
      place(frames_.size() - 1, page, buffer.access, data);
    }
  }
}

void Buffers::place(std::size_t index, std::uint64_t page, Access access,
                    const std::vector<std::uint8_t>& data) {
  const Buffer& buffer = traffic_.buffers[index];
  bench::Host& host = drivers_[buffer.card]->host();
  const bool was_mapped = frames_[index][page] != 0;
  const std::uint64_t frame = frames_[index][page] =
      buffer.memory == Memory::kDevice ? host.take_hbm(buffer.page_bytes, 1 << 20)
                                       : host.take_ram(buffer.page_bytes, buffer.page_bytes);
  const Part part(buffer, page);
  if (!data.empty())
    host.poke(frame + part.in_page, std::span(data).subspan(part.in_buffer, part.bytes));

  // What was never mapped has no tables either, so its walk may end at any hop.
  if (access == Access::kNone && !was_mapped) return;
  const bool too_early = access == Access::kMalformed && buffer.memory == Memory::kHugeHost;
  const bool last = access != Access::kMalformed || too_early;
  const std::uint64_t entry = frame | formats::place(pte::kPresent, access != Access::kNone) |
                              formats::place(pte::kReadOnly, access == Access::kReadOnly) |
                              formats::place(pte::kLast, last);
  drivers_[buffer.card]
      ->space(buffer.asid)
      .set_leaf(buffer.memory, buffer.page_address(page), entry, too_early ? 1 : 0);
}

void Buffers::remap(const Remap& change) {
  const Buffer& buffer = traffic_.buffers[change.buffer];
  bench::Driver& driver = *drivers_[buffer.card];
  const std::vector<std::uint8_t> data =
      traffic_.has_payload ? read(change.buffer) : std::vector<std::uint8_t>();
  for (std::uint64_t page = change.first_page + change.pages; page-- > change.first_page;) {
    const Part part(buffer, page);
    if (traffic_.has_payload) {
      driver.host().poke(frames_[change.buffer][page] + part.in_page,
                         std::vector<std::uint8_t>(part.bytes, 0xDB));
    }
    place(change.buffer, page, change.access, data);
  }

  AddressRange range{buffer.page_address(change.first_page), change.pages * buffer.page_bytes};
  if (change.invalidation == Remap::Invalidation::kAll) range = {0, ~std::uint64_t{0}};
  if (change.invalidation == Remap::Invalidation::kEdges) {
    // From the last byte of the first page to the first byte of the last.
    range.base += buffer.page_bytes - 1;
    range.bytes = change.pages == 1 ? 1 : range.bytes - 2 * (buffer.page_bytes - 1);
  }
  driver.space(buffer.asid).invalidate(range.base, range.bytes);
}

void Buffers::invalidate(std::size_t index) {
  const Buffer& buffer = traffic_.buffers[index];
  drivers_[buffer.card]->space(buffer.asid).invalidate(buffer.address, buffer.bytes);
}

std::vector<std::uint8_t> Buffers::read(std::size_t index) {
  const Buffer& buffer = traffic_.buffers[index];
  std::vector<std::uint8_t> data(buffer.bytes);
  for (std::uint64_t page = 0; page < buffer.pages(); ++page) {
    const Part part(buffer, page);
    drivers_[buffer.card]->host().peek(frames_[index][page] + part.in_page,
                                       std::span(data).subspan(part.in_buffer, part.bytes));
  }
  return data;
}

}  // namespace hblsim::stress
