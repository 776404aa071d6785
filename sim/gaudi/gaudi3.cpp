#include "formats/gaudi3.h"

#include "sim/gaudi/chip_rules.h"

namespace hblsim {
namespace {

using formats::get;
using formats::place;
namespace swqe = formats::gaudi3::swqe;
namespace rwqe = formats::gaudi3::rwqe;
namespace reduction = formats::reduction;
namespace sync_word = formats::sync_word;

constexpr std::uint32_t kIndexModulus = 1U << formats::doorbell::kPi.width;

struct SyncFields {
  formats::Field manager, group, id, is_long, command;
};
constexpr SyncFields kSendSync{swqe::kSyncManager, swqe::kSyncGroup, swqe::kSyncId, swqe::kSyncLong,
                               swqe::kSyncCommand};
constexpr SyncFields kReceiveSync{rwqe::kSyncManager, rwqe::kSyncGroup, rwqe::kSyncId,
                                  rwqe::kSyncLong, rwqe::kSyncCommand};

SyncWrite sync_write(ChipRules::Raw entry, const SyncFields& fields, std::uint32_t tag) {
  namespace command = formats::gaudi3::sync_command;
  std::uint64_t word = place(sync_word::kLong, get(entry, fields.is_long));
  switch (get(entry, fields.command)) {
    case command::kSetToTag:
      word |= place(sync_word::kLongValue, tag);
      break;
    case command::kIncrement:
      word |= place(sync_word::kAdd, 1) | 1;
      break;
    case command::kDecrement:
      word |= place(sync_word::kAdd, 1) | sync_word::kLongValue.mask();
      break;
    default:
      break;
  }
  return {formats::gaudi3::sync_object_address(get<unsigned>(entry, fields.manager),
                                               get<unsigned>(entry, fields.group),
                                               get<unsigned>(entry, fields.id)),
          static_cast<std::uint32_t>(word)};
}

void decode_arithmetic(SendWork& work, ErrorPicker& errors) {
  work.reduction = reduction_in(work.raw, swqe::kReductionFields);
  if (work.reduction) {
    const reduction::Operation operation = work.reduction->operation;
    errors.fail_if(
        operation > reduction::Operation::kMax && operation != reduction::Operation::kConvert,
        QpError::kReductionUndefined);
  }
  work.down_convert = get<reduction::DownConvert>(work.raw, swqe::kDownConvert);
  if (!work.down_converts()) return;
  errors.fail_if(work.down_convert < reduction::DownConvert::kToFp16, QpError::kReductionUndefined);
  errors.fail_if(work.wire_bytes % 4 != 0 || (!work.inline_offset && work.local_address % 4 != 0),
                 QpError::kConversionMisaligned);
  if (work.verb != Verb::kWriteRendezvous) work.wire_bytes /= 2;
}

void check_plain(const SendWork& work, ErrorPicker& errors) {
  const auto code = get<unsigned>(work.raw, formats::swqe::kOpcode);
  errors.fail_if(code != formats::opcode::kWrite && code != formats::opcode::kNop,
                 QpError::kPlainOpcode);
  const auto reduces = reduction_in(work.raw, swqe::kReductionFields);
  errors.fail_if(get(work.raw, swqe::kDownConvert) != 0 || (reduces && widens(reduces->type)),
                 QpError::kPlainConversion);
}

class Gaudi3Rules final : public ChipRules {
 public:
  explicit Gaudi3Rules(bool legacy_checks)
      : ChipRules({Chip::kGaudi3, legacy_checks},
                  {.write_wq_opcodes = opcodes({2, 3, 4, 5, 6, 7, 8}),
                   .read_wq_opcodes = opcodes({2, 3, 4, 8}),
                   .rendezvous_wq_opcodes = opcodes({2, 8}),
                   .widening_opcodes = opcodes({2, 3, 4, 5, 6, 8}),
                   .least_log_peer_ring = 4,
                   .wide_write_rendezvous_bytes = 28}) {}

  RingShape ring(std::uint32_t entries) const override { return {entries, kIndexModulus, entries}; }

  std::uint32_t fifo_ci(std::uint64_t consumed_bytes) const override {
    return static_cast<std::uint32_t>(consumed_bytes / 4 % 2048);
  }

  std::optional<CqConsumed> cq_consumed(std::uint32_t slot_cq, std::uint32_t word0,
                                        std::uint32_t /*word1*/,
                                        unsigned /*end_offset*/) const override {
    return CqConsumed{slot_cq, word0};
  }

  std::uint32_t peer_entry(std::uint32_t filled, std::uint32_t /*peer_entries*/) const override {
    return filled;
  }

  Signal decode_remote_signal(RemoteSignal remote, bool advanced_port) const override {
    formats::Bytes<formats::swqe::kBytes> entry{};
    formats::set(entry, formats::swqe::kSignalWord, remote.word);
    const std::uint64_t type = get(entry, formats::swqe::kCompletionType);
    Signal signal{.cqe = advanced_port && (type & formats::completion::kCqe) != 0,
                  .tag = remote.tag};
    if ((type & formats::completion::kSyncObject) != 0) {
      signal.sync = sync_write(entry, kSendSync, remote.tag);
    }
    return signal;
  }

 private:
  bool pi_in_range(const RequesterContext& qp, std::uint32_t pi) const override {
    const RingShape shape = ring(qp.last_index + 1);
    return shape.distance(qp.ci, pi) <= shape.capacity;
  }

  void decode_own_send(const QueueFacts& queue, SendWork& work,
                       ErrorPicker& errors) const override {
    if (queue.plain) check_plain(work, errors);
    // A read request keeps the peer's entry number in bits that otherwise hold flags.
    const bool read = get(work.raw, formats::swqe::kOpcode) == formats::opcode::kReadRendezvous;
    errors.fail_if(
        get<bool>(work.raw, swqe::kReadClear) || (!read && get<bool>(work.raw, swqe::kSyncControl)),
        QpError::kUnsupportedFlag);
    if (read && work.signal) {
      work.signal->word &= ~(1U << (swqe::kSyncLong.lsb - formats::swqe::kSignalWord.lsb));
    }

    if (work.verb == Verb::kFetchAdd) {
      errors.fail_if(work.wire_bytes != 0, QpError::kFetchAddSize);
      errors.fail_if(work.remote_address % 4 != 0, QpError::kFetchAddMisaligned);
      work.operand = get<std::uint32_t>(work.raw, formats::swqe::kTag);
      return;
    }
    if (work.verb == Verb::kWriteRendezvous) {
      work.peer_entry = get<std::uint32_t>(work.raw, swqe::kWriteRemotePi);
    } else if (work.verb == Verb::kReadRendezvous) {
      work.peer_entry = get<std::uint32_t>(work.raw, swqe::kReadRemotePiLow) |
                        get<std::uint32_t>(work.raw, swqe::kReadRemotePiHigh)
                            << swqe::kReadRemotePiLow.width;
    }
    decode_arithmetic(work, errors);
  }

  void decode_own_receive(Raw entry, RetireWork& work) const override {
    if ((get(entry, formats::rwqe::kCompletionType) & formats::completion::kSyncObject) != 0) {
      work.signal.sync = sync_write(entry, kReceiveSync, work.signal.tag);
    }
    // An erratum leaves only the two odd slots working.
    const auto slot = get<std::uint8_t>(entry, rwqe::kResultSlot);
    if (work.verb == Verb::kFetchAdd && slot != 0)
      work.result_address = slot % 2 == 1 ? slot / 2 : 2;
  }
};

}  // namespace

const ChipRules& ChipRules::gaudi3(bool legacy_checks) {
  static const Gaudi3Rules rules(false);
  static const Gaudi3Rules legacy_rules(true);
  return legacy_checks ? legacy_rules : rules;
}

}  // namespace hblsim
