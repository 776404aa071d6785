#include "hbl_perf/staging.h"

#include <algorithm>
#include <cstring>

namespace hbl::perf {
namespace {

using transport::Buffer;
using transport::RemoteBuffer;

constexpr std::uint64_t kWindowBytes = 4 << 20;

std::uint32_t piece_at(const Buffer& buffer, std::uint64_t offset) {
  return static_cast<std::uint32_t>(std::min(kWindowBytes, buffer.size() - offset));
}

void compare(unsigned rank, std::uint64_t offset, std::span<const std::uint8_t> found,
             const Staging::Content& content) {
  std::vector<std::uint8_t> expected(found.begin(), found.end());
  content(rank, offset, expected);
  if (std::memcmp(found.data(), expected.data(), found.size()) == 0) return;
  const auto wrong = std::mismatch(found.begin(), found.end(), expected.begin());
  throw std::runtime_error("check failed: byte " +
                           std::to_string(offset + (wrong.first - found.begin())) + " of rank " +
                           std::to_string(rank) + " is " + std::to_string(*wrong.first) + ", not " +
                           std::to_string(*wrong.second));
}

}  // namespace

Staging::Staging(Ranks& ranks, transport::QueuePair& to_next) : ranks_(ranks), to_next_(to_next) {
  const transport::Device& card = to_next.port().device();
  if (card.features().device_memory) window_ = card.make_buffer(Memory::kHost, kWindowBytes);
}

void Staging::fill(const Buffer& buffer, const Choice& chosen, const Content& content) {
  const RemoteBuffer remote = ranks_.gather(buffer.for_peer())[next()];
  if (!buffer.host().empty() && chosen(ranks_.self())) content(ranks_.self(), 0, buffer.host());
  if (remote.memory == Memory::kDevice && chosen(next())) {
    for (std::uint64_t offset = 0; offset < buffer.size(); offset += kWindowBytes) {
      const std::uint32_t bytes = piece_at(buffer, offset);
      content(next(), offset, window_->host().first(bytes));
      to_next_.write_and_wait({window_->address(), remote.address + offset, bytes});
    }
  }
  ranks_.barrier();
}

void Staging::verify(const Buffer& buffer, const Choice& chosen, const Content& content) {
  struct Share {
    std::uint64_t window;
    std::uint64_t in_device;
  };
  const std::vector<Share> all =
      ranks_.gather(Share{window_ ? window_->address() : 0, buffer.host().empty()});
  const auto is_sent = [&](unsigned rank) { return all[rank].in_device != 0 && chosen(rank); };
  for (std::uint64_t offset = 0; offset < buffer.size(); offset += kWindowBytes) {
    const std::uint32_t bytes = piece_at(buffer, offset);
    if (!buffer.host().empty() && chosen(ranks_.self())) {
      compare(ranks_.self(), offset, buffer.host().subspan(offset, bytes), content);
    }
    if (std::ranges::none_of(all, &Share::in_device)) continue;
    // The window may still hold the right answer, from filling a buffer.
    std::memset(window_->host().data(), 0, bytes);
    ranks_.barrier();
    if (is_sent(ranks_.self())) {
      to_next_.write_and_wait({buffer.address() + offset, all[next()].window, bytes});
    }
    ranks_.barrier();
    if (is_sent(previous())) compare(previous(), offset, window_->host().first(bytes), content);
  }
  ranks_.barrier();
}

}  // namespace hbl::perf
