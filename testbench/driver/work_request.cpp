#include "testbench/driver/work_request.h"

#include <algorithm>

namespace hblsim::bench {
namespace {

using formats::set;
namespace opcode = formats::opcode;
namespace swqe = formats::swqe;
namespace rwqe = formats::rwqe;

constexpr unsigned kSyncManager = 1;

template <class Enum>
constexpr std::uint64_t code(Enum value) {
  return static_cast<std::uint64_t>(value);
}

unsigned completion_type(bool cqe, std::optional<unsigned> sync) {
  return (cqe ? formats::completion::kCqe : 0) | (sync ? formats::completion::kSyncObject : 0);
}

void encode_reduction(const Reduction& reduction, const formats::reduction::Fields& fields,
                      Entries& entries) {
  set(entries.send, fields.enable, 1);
  set(entries.send, fields.type, code(reduction.type));
  set(entries.send, fields.operation, code(reduction.operation));
  set(entries.send, fields.rounding, code(reduction.rounding));
}

void encode_gaudi2(const WorkRequest& request, std::uint32_t slot, Entries& entries) {
  namespace send = formats::gaudi2::swqe;
  namespace receive = formats::gaudi2::rwqe;
  set(entries.send, send::kIndex, slot);
  if (request.reduction) encode_reduction(*request.reduction, send::kReductionFields, entries);
  if (request.remote_sync) {
    set(entries.send, send::kSyncAddress, sync_object_address(Chip::kGaudi2, *request.remote_sync));
    set(entries.send, send::kSyncData, 1);
    set(entries.send, send::kSyncCommand, 1);
  }
  if (request.local_sync) {
    set(entries.receive, receive::kSyncAddress,
        sync_object_address(Chip::kGaudi2, *request.local_sync));
    set(entries.receive, receive::kSyncData, 1);
    set(entries.receive, receive::kSyncCommand, 1);
  }
}

void encode_gaudi3(const WorkRequest& request, std::uint32_t rendezvous_number, Entries& entries) {
  namespace send = formats::gaudi3::swqe;
  namespace receive = formats::gaudi3::rwqe;
  set(entries.send, send::kDownConvert, code(request.down_convert));
  if (request.reduction) encode_reduction(*request.reduction, send::kReductionFields, entries);
  if (request.remote_sync) {
    set(entries.send, send::kSyncManager, kSyncManager);
    set(entries.send, send::kSyncId, *request.remote_sync);
    set(entries.send, send::kSyncCommand, formats::gaudi3::sync_command::kIncrement);
  }
  if (request.local_sync) {
    set(entries.receive, receive::kSyncManager, kSyncManager);
    set(entries.receive, receive::kSyncId, *request.local_sync);
    set(entries.receive, receive::kSyncCommand, formats::gaudi3::sync_command::kIncrement);
  }
  if (request.opcode == opcode::kWriteRendezvous) {
    set(entries.send, send::kWriteRemotePi, rendezvous_number);
  } else if (request.opcode == opcode::kReadRendezvous) {
    set(entries.send, send::kReadRemotePiLow, rendezvous_number);
    set(entries.send, send::kReadRemotePiHigh, rendezvous_number >> send::kReadRemotePiLow.width);
  }
}

void encode_stride(const StrideShape& shape, Entries& entries) {
  constexpr std::array kStrides{swqe::kStride1, swqe::kStride2, swqe::kStride3, swqe::kStride4};
  constexpr std::array kCounts{swqe::kCount1, swqe::kCount2, swqe::kCount3, swqe::kCount4};
  for (std::size_t k = 0; k < kStrides.size(); ++k) {
    set(entries.send, kStrides[k], shape.strides[k]);
    set(entries.send, kCounts[k], shape.counts[k]);
  }
  set(entries.send, swqe::kStrideSize, shape.run_bytes);
}

std::uint32_t wire_bytes(const WorkRequest& request) {
  if (request.opcode == opcode::kReadRendezvous) return swqe::kBytes;
  return request.down_convert == formats::reduction::DownConvert::kNone ? request.size
                                                                        : request.size / 2;
}

}  // namespace

Entries encode(Chip chip, const WorkRequest& request, std::uint32_t slot,
               std::uint32_t rendezvous_number) {
  Entries entries;
  set(entries.send, swqe::kOpcode, request.opcode);
  set(entries.send, swqe::kInline, request.opcode == opcode::kWriteRendezvous ? 1 : 0);
  set(entries.send, swqe::kAckRequest, request.ack_request ? 1 : 0);
  set(entries.send, swqe::kSize, request.size);
  set(entries.send, swqe::kLocalAddress, request.local);
  set(entries.send, swqe::kRemoteAddress, request.remote);
  set(entries.send, swqe::kTag, request.remote_tag);
  set(entries.send, swqe::kCompletionType,
      completion_type(request.remote_cqe, request.remote_sync));
  encode_stride(request.stride, entries);

  set(entries.receive, rwqe::kOpcode, request.opcode);
  set(entries.receive, rwqe::kIndex, slot);
  set(entries.receive, rwqe::kCompletionType, completion_type(request.cqe, request.local_sync));
  set(entries.receive, rwqe::kSize, wire_bytes(request));
  set(entries.receive, rwqe::kTag, request.local_tag);

  if (chip == Chip::kGaudi2) {
    encode_gaudi2(request, slot, entries);
  } else {
    encode_gaudi3(request, rendezvous_number, entries);
  }
  if (!request.inline_data.empty()) {
    set(entries.send, swqe::kInline, 1);
    set(entries.send, swqe::kInlineRemoteAddress, request.remote);
    std::copy_n(request.inline_data.begin(),
                std::min(request.inline_data.size(), entries.send.size() - swqe::kInlineOffset),
                entries.send.begin() + swqe::kInlineOffset);
  }
  return entries;
}

std::uint32_t sync_object_address(Chip chip, unsigned id) {
  return chip == Chip::kGaudi2 ? formats::gaudi2::sync_object_address(kSyncManager, id)
                               : formats::gaudi3::sync_object_address(kSyncManager, 0, id);
}

}  // namespace hblsim::bench
