#include "driver_shim/kernel/base/pinned_dma.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace hblsim::kernel {
namespace {

// Smaller accesses are descriptors and flags, which would only break up the streams.
constexpr std::uint64_t kLeastStreamedBytes = 1024;
// It stays in the CPU's cache.
constexpr std::uint64_t kMostHeldBytes = 256 << 10;

bool overlap(AddressRange a, AddressRange b) { return a.base < b.end() && b.base < a.end(); }

// Moving the pages costs about as much as streaming through them a few times. A program that keeps
// taking them back is asked less and less often.
bool is_worth_sharing(PinnedPages& pin, std::uint64_t bytes) {
  constexpr std::uint64_t kFixedCostBytes = 4 << 20;
  constexpr std::uint64_t kCallCostBytes = 8 << 10;
  pin.streamed_bytes += std::max(bytes, kCallCostBytes);
  if (pin.streamed_bytes >> pin.attempts_to_share < 4 * pin.pages.bytes + kFixedCostBytes)
    return false;
  ++pin.attempts_to_share;
  return true;
}

bool write_through(PinnedPages& pin, std::uint64_t address, std::span<const std::uint8_t> from) {
  return pin.owner->write(address, from) || pin.retry_write(address, from);
}

}  // namespace

PinnedDma::Streams* PinnedDma::streams_for(PinnedPages& pin, AddressRange access, bool write) {
  const bool direct = pin.owner->direct(access) != nullptr;
  if (!direct && is_worth_sharing(pin, access.bytes)) pin.owner->share(pin.pages);
  if (!until_) return nullptr;
  const bool large = access.bytes >= kLeastStreamedBytes && !direct;
  // Shared pages may be reached by another address, where a late write would be missed.
  if (large && !pin.is_private) {
    pin.is_private = pin.owner->is_private(pin.pages.base, pin.pages.bytes);
  }
  const bool streamed = large && *pin.is_private;

  const auto found = std::ranges::find(streams_, pin.owner.get(), &Streams::owner);
  if (found != streams_.end()) {
    if (overlap(access, found->held)) found->flush();
    if (write && overlap(access, found->ahead)) found->ahead = {};
    return streamed ? &*found : nullptr;
  }
  return streamed ? &streams_.emplace_back(Streams{pin.owner.get()}) : nullptr;
}

void PinnedDma::read(PinnedPages& pin, std::uint64_t address, std::span<std::uint8_t> into) {
  const AddressRange wanted{address, into.size()};
  Streams* const streams = streams_for(pin, wanted, false);
  if (streams != nullptr && streams->read_ahead(pin, wanted, *until_)) {
    std::memcpy(into.data(), &streams->ahead_bytes[address - streams->ahead.base], into.size());
  } else if (!pin.owner->read(address, into)) {
    pin.retry_read(address, into);
  }
}

// Gives whether `ahead` now holds what is wanted.
bool PinnedDma::Streams::read_ahead(PinnedPages& pin, AddressRange wanted, Time until) {
  if (wanted.base != sequential.end()) {
    sequential = {wanted.base, 0};
    sequential_since = now();
  }
  sequential.bytes += wanted.bytes;
  if (ahead.contains(wanted.base) && wanted.end() <= ahead.end()) return true;

  // The stream is likely to keep its pace, and to last as long again as it has.
  const double so_far_ns = to_ns(now() - sequential_since);
  const double left_ns = to_ns(until - now());
  const double share = left_ns < so_far_ns ? left_ns / so_far_ns : 1;
  const std::uint64_t reads_so_far = sequential.bytes / wanted.bytes - 1;
  const std::uint64_t likely =
      wanted.bytes * (1 + std::lround(share * static_cast<double>(reads_so_far)));
  const AddressRange window{wanted.base,
                            std::min({likely, kMostHeldBytes, pin.pages.end() - wanted.base})};
  if (window.bytes <= wanted.bytes) return false;
  if (overlap(window, held)) flush();
  ahead_bytes.resize(kMostHeldBytes);
  const bool found = pin.owner->read(window.base, std::span(ahead_bytes).first(window.bytes));
  ahead = found ? window : AddressRange{};
  return found;
}

bool PinnedDma::write(PinnedPages& pin, std::uint64_t address, std::span<const std::uint8_t> from) {
  Streams* const streams = streams_for(pin, {address, from.size()}, true);
  if (streams == nullptr) return write_through(pin, address, from);
  // A stream's first write is not held, so that a warning about it comes on time.
  if (streams->held_for != &pin || address != streams->held.end()) {
    streams->flush();
    if (!write_through(pin, address, from)) return false;
    streams->held_for = &pin;
    streams->held = {address + from.size(), 0};
    return true;
  }
  if (streams->held.bytes + from.size() > kMostHeldBytes) streams->flush();
  streams->held.bytes += from.size();
  streams->held_bytes.insert(streams->held_bytes.end(), from.begin(), from.end());
  streams->held_sizes.push_back(from.size());
  return true;
}

void PinnedDma::Streams::flush() {
  if (held.bytes == 0) return;
  PinnedPages& pin = *held_for;
  const std::uint64_t base = std::exchange(held, {held.end(), 0}).base;
  if (!pin.owner->write(base, held_bytes)) {
    held_for = nullptr;
    // The writes beyond a hole must still land, and a warning must name the one that did not.
    std::size_t done = 0;
    for (const std::size_t bytes : held_sizes) {
      write_through(pin, base + done, std::span(held_bytes).subspan(done, bytes));
      done += bytes;
    }
  }
  held_bytes.clear();
  held_sizes.clear();
}

void PinnedDma::end_batch() {
  if (!std::exchange(until_, std::nullopt)) return;
  for (Streams& streams : streams_) {
    streams.flush();
    streams.ahead = {};
  }
}

void PinnedDma::forget_pins() {
  for (Streams& streams : streams_) streams.flush();
  streams_.clear();
}

}  // namespace hblsim::kernel
