#include "testbench/traffic/encoder.h"

#include <algorithm>
#include <bit>

namespace hblsim::stress {
namespace {

namespace hw = formats::next;

bench::WorkRequest request_of(const Work& work, std::size_t member, std::uint64_t repeat) {
  bench::WorkRequest request = work.request;
  if (work.step != 0) {
    const std::uint64_t places = work.room / work.step + 1;
    const std::uint64_t offset = (repeat * work.qps + member) % places * work.step;
    if (request.local != 0) request.local += offset;
    if (request.remote != 0) request.remote += offset;
  }
  request.cqe = request.cqe && ((repeat + 1) % work.cqe_every == 0 || repeat + 1 == work.count);
  request.local_tag += static_cast<std::uint32_t>(repeat);
  const bool tag_is_operand = request.opcode == formats::opcode::kFetchAdd;
  if (!tag_is_operand) request.remote_tag += static_cast<std::uint32_t>(repeat);
  return request;
}

// Equal parts of the local buffer, from its last to its first, so that their order shows.
hw::Sges cut(const bench::WorkRequest& request, const VerbsWork& verbs) {
  hw::Sges sges{};
  for (std::uint64_t i = 0; i < verbs.sges; ++i) {
    const std::uint64_t first = request.size * i / verbs.sges;
    const std::uint64_t last = request.size * (i + 1) / verbs.sges;
    sges[verbs.sges - 1 - i] = {request.local + first, static_cast<std::uint32_t>(last - first),
                                verbs.lkey};
  }
  return sges;
}

hw::SendWqe send_entry(const bench::WorkRequest& request, const VerbsWork& verbs,
                       std::uint64_t repeat) {
  hw::SendWqe entry{
      .opcode = verbs.opcode,
      .flags = verbs.flags,
      .wr_id = request.local_tag,
      .remote_address = request.remote,
      .remote_key = verbs.rkey,
      .immediate = __builtin_bswap32(static_cast<std::uint32_t>(verbs.immediate + repeat))};
  if (request.cqe) entry.flags |= hw::send_flag::kSignaled;
  if (verbs.opcode == hw::Opcode::kFetchAdd) entry.atomic = {0, verbs.operand};
  if (verbs.opcode == hw::Opcode::kCompareSwap)
    entry.atomic = {verbs.compare + repeat, verbs.operand + repeat};
  if ((verbs.flags & hw::send_flag::kInline) == 0) {
    entry.sge_count = verbs.sges;
    entry.sges = cut(request, verbs);
    return entry;
  }
  formats::Bytes<hw::kMaxInlineBytes> data{};
  std::ranges::copy(request.inline_data, data.begin());
  entry.inline_bytes = request.size;
  entry.inline_data = data;
  return entry;
}

}  // namespace

bench::Entries GaudiEncoder::next(const Work& work, std::size_t member, std::uint64_t repeat) {
  const bench::WorkRequest request = request_of(work, member, repeat);
  const auto slot = static_cast<std::uint32_t>(posted_++ % ring_entries_);
  bench::Entries entries = bench::encode(chip_, request, slot, rendezvous_);
  if (request.opcode == formats::opcode::kWriteRendezvous ||
      request.opcode == formats::opcode::kReadRendezvous) {
    ++rendezvous_;
  }
  for (const Patch& patch : work.patches) {
    formats::set(patch.receive ? std::span<std::uint8_t>(entries.receive) : entries.send,
                 patch.field, patch.value);
  }
  return entries;
}

NextEntry encode_next(const Work& work, std::size_t member, std::uint64_t repeat) {
  const bench::WorkRequest request = request_of(work, member, repeat);
  NextEntry entry = work.receive
                        ? std::bit_cast<NextEntry>(hw::ReceiveWqe{.wr_id = request.local_tag,
                                                                  .sge_count = work.verbs.sges,
                                                                  .sges = cut(request, work.verbs)})
                        : std::bit_cast<NextEntry>(send_entry(request, work.verbs, repeat));
  for (const Patch& patch : work.patches) formats::set(entry, patch.field, patch.value);
  return entry;
}

}  // namespace hblsim::stress
