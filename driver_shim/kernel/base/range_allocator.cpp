#include "driver_shim/kernel/base/range_allocator.h"

#include <iterator>
#include <limits>

namespace hblsim::kernel {
namespace {

std::uint64_t align(std::uint64_t address, std::uint64_t alignment) {
  const std::uint64_t low = address & ((std::uint64_t{1} << 48) - 1);
  return address - low + round_up(low, alignment);
}

}  // namespace

RangeAllocator::RangeAllocator(AddressRange range, AddressRange reserved) : reserved_(reserved) {
  give_back(range);
}

std::optional<std::uint64_t> RangeAllocator::take(Request request) {
  if (align(request.hint, request.alignment) != request.hint) request.hint = 0;

  std::optional<std::uint64_t> best;
  std::uint64_t best_room = std::numeric_limits<std::uint64_t>::max();
  for (const auto& [block, end] : free_) {
    const std::uint64_t start = align(block, request.alignment);
    if (start >= end || end - start < request.bytes) continue;
    // As in the driver, a hint that would reach the block's very last byte is not honoured.
    if (request.hint >= start && request.hint < end - request.bytes && request.hint != 0) {
      best = request.hint;
      break;
    }
    const bool touches_reserved = start < reserved_.end() && reserved_.base < start + request.bytes;
    if (touches_reserved && request.hint == 0) continue;
    if (end - start < best_room) {
      best = start;
      best_room = end - start;
    }
  }
  if (best) carve({*best, request.bytes});
  return best;
}

std::optional<std::uint64_t> RangeAllocator::take_lowest(std::uint64_t bytes) {
  for (const auto& block : free_) {
    const std::uint64_t start = block.first;
    if (block.second - start < bytes) continue;
    carve({start, bytes});
    return start;
  }
  return std::nullopt;
}

void RangeAllocator::carve(AddressRange range) {
  const auto block = std::prev(free_.upper_bound(range.base));
  const std::uint64_t end = block->second;
  if (block->first == range.base) {
    free_.erase(block);
  } else {
    block->second = range.base;
  }
  if (range.end() != end) free_.emplace(range.end(), end);
  free_bytes_ -= range.bytes;
}

void RangeAllocator::give_back(AddressRange range) {
  if (range.bytes == 0) return;
  free_bytes_ += range.bytes;
  const auto block = free_.emplace(range.base, range.end()).first;
  if (const auto after = free_.find(range.end()); after != free_.end()) {
    block->second = after->second;
    free_.erase(after);
  }
  if (block != free_.begin() && std::prev(block)->second == range.base) {
    std::prev(block)->second = block->second;
    free_.erase(block);
  }
}

}  // namespace hblsim::kernel
