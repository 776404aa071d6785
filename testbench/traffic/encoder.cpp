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
    const std::uint64_t number = work.split ? repeat : repeat * work.qps + member;
    const std::uint64_t offset = number % places * work.step;
    if (request.local != 0) request.local += offset;
    if (request.remote != 0) request.remote += offset;
  }
  request.cqe = request.cqe && ((repeat + 1) % work.cqe_every == 0 || repeat + 1 == work.count);
  request.local_tag += static_cast<std::uint32_t>(repeat);
  const bool tag_is_operand = request.opcode == formats::opcode::kFetchAdd;
  if (!tag_is_operand) request.remote_tag += static_cast<std::uint32_t>(repeat);
  if (!work.split) return request;

  // A descriptor has no local tag, and that of a receive only one signal.
  request.local_tag = 0;
  if (request.opcode != formats::opcode::kWriteRendezvous) return request;
  request.remote_tag = 0;
  request.remote_cqe = request.cqe;
  request.local_sync = request.remote_sync;
  return request;
}

void take_slice(const Split& split, std::size_t member, bench::WorkRequest& request) {
  const Split::Slice& slice = split.slices[member];
  if (request.local != 0) request.local += slice.first * split.unit_bytes;
  if (request.remote != 0) request.remote += slice.first * split.unit_bytes;
  if (request.opcode != formats::opcode::kWriteRendezvous)
    request.size = slice.units * split.unit_bytes;
}

// Equal parts of the local buffer, from its last to its first, so that their order shows.
hw::Sges cut(const bench::WorkRequest& request, const VerbsWork& verbs) {
  hw::Sges sges{};
  for (std::uint64_t i = 0; i < verbs.sges; ++i) {
    const std::uint64_t first = request.size * i / verbs.sges;
    const std::uint64_t last = request.size * (i + 1) / verbs.sges;
    sges[verbs.sges - 1 - i] = {request.local - verbs.local_base + first,
                                static_cast<std::uint32_t>(last - first), verbs.lkey};
  }
  return sges;
}

hw::SendWqe send_entry(const bench::WorkRequest& request, const VerbsWork& verbs,
                       std::uint64_t repeat) {
  hw::SendWqe entry{
      .opcode = verbs.opcode,
      .flags = verbs.flags,
      .wr_id = request.local_tag,
      .remote_address = request.remote - verbs.remote_base,
      .remote_key = verbs.rkey,
      .immediate = __builtin_bswap32(static_cast<std::uint32_t>(verbs.immediate + repeat))};
  if (request.cqe) entry.flags |= hw::send_flag::kSignaled;
  if (verbs.opcode >= hw::Opcode::kLocalInvalidate) entry.immediate = verbs.immediate;
  if (verbs.opcode == hw::Opcode::kBindWindow)
    entry.bind = {request.size, verbs.lkey, verbs.rights};
  if (is_local(verbs.opcode)) return entry;
  entry.remote_number = verbs.remote_qpn;
  if (verbs.remote_qpn != 0) entry.datagram = verbs.datagram;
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
  bench::WorkRequest request = request_of(work, member, repeat);
  if (work.split) take_slice(*work.split, member, request);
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

formats::abi::Descriptor describe_collective(const Work& work, std::uint64_t repeat) {
  using formats::get;
  using formats::reduction::Type;
  namespace swqe = formats::gaudi3::swqe;
  const Split split = work.split.value_or(Split{1});
  const bench::WorkRequest request = request_of(work, 0, repeat);
  const bool receives = request.opcode == formats::opcode::kWriteRendezvous;
  bench::Entries entries = bench::encode(Chip::kGaudi3, request, 0);
  if (!request.reduction) {
    const Type wide = split.unit_bytes == 2 ? Type::kUint16 : Type::kUint32;
    const Type element = split.unit_bytes == 1 ? Type::kUint8 : wide;
    formats::set(entries.send, swqe::kReductionType, static_cast<unsigned>(element));
  }
  formats::abi::Descriptor descriptor{
      .opcode = request.opcode,
      .base = receives ? request.remote : request.local,
      .unit = split.unit_bytes / 128,
      .reduction = get<std::uint32_t>(entries.send, {swqe::kReductionEnable.lsb, 12}),
      .port_size = split.port_size,
      .port_residue = split.port_residue,
      .rank_stride = split.rank_stride,
      .rank_residue = split.rank_residue,
      .ignore_rank = split.ignore_rank,
      .ignore_lag = split.ignore_lag,
      .ack_request = request.ack_request,
      .signal = get<std::uint32_t>(entries.receive, {formats::gaudi3::rwqe::kSyncId.lsb, 32})};
  // The sender's half of a rendezvous has no remote address.
  if (!receives && request.remote != 0) {
    descriptor.remote = {request.remote, request.remote_tag,
                         get<std::uint32_t>(entries.send, formats::swqe::kSignalWord)};
  }
  return descriptor;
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
