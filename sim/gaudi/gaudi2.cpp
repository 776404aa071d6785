#include "formats/gaudi2.h"

#include "sim/gaudi/chip_rules.h"

namespace hblsim {
namespace {

using formats::get;
namespace swqe = formats::gaudi2::swqe;
namespace rwqe = formats::gaudi2::rwqe;

// Command 1 adds the entry's small data field; command 0 writes the tag as it is.
SyncWrite sync_write(std::uint64_t address, std::uint64_t command, std::uint64_t data,
                     std::uint32_t tag) {
  const std::uint64_t add = formats::place(formats::sync_word::kAdd, 1) | data;
  return {static_cast<std::uint32_t>(address),
          command != 0 ? static_cast<std::uint32_t>(add) : tag};
}

class Gaudi2Rules final : public ChipRules {
 public:
  explicit Gaudi2Rules(bool legacy_checks)
      : ChipRules({Chip::kGaudi2, legacy_checks}, {.write_wq_opcodes = opcodes({2, 3, 4, 5, 6}),
                                                   .read_wq_opcodes = opcodes({2, 3, 4}),
                                                   .rendezvous_wq_opcodes = opcodes({2, 3, 4}),
                                                   .widening_opcodes = opcodes({2, 3, 4, 5, 6}),
                                                   .least_log_peer_ring = 5,
                                                   .wide_write_rendezvous_bytes = 48}) {}

  // Indices wrap at the ring size, so a full ring would look empty.
  RingShape ring(std::uint32_t entries) const override { return {entries, entries, entries - 1}; }

  // An erratum: the index is one behind.
  std::uint32_t fifo_ci(std::uint64_t consumed_bytes) const override {
    return static_cast<std::uint32_t>((consumed_bytes / 8 - 1) % 64);
  }

  std::optional<CqConsumed> cq_consumed(std::uint32_t /*slot_cq*/, std::uint32_t word0,
                                        std::uint32_t word1, unsigned end_offset) const override {
    if (end_offset != 8) return std::nullopt;
    return CqConsumed{word0, word1};
  }

  std::uint32_t peer_entry(std::uint32_t filled, std::uint32_t peer_entries) const override {
    return filled % peer_entries;
  }

  Signal decode_remote_signal(RemoteSignal remote, bool /*advanced_port*/) const override {
    formats::Bytes<formats::swqe::kBytes> entry{};
    formats::set(entry, formats::swqe::kSignalWord, remote.word);
    const std::uint64_t type = get(entry, formats::swqe::kCompletionType);
    Signal signal{.cqe = (type & formats::completion::kCqe) != 0, .tag = remote.tag};
    if ((type & formats::completion::kSyncObject) != 0) {
      signal.sync = sync_write(get(entry, swqe::kSyncAddress), get(entry, swqe::kSyncCommand),
                               get(entry, swqe::kSyncData), remote.tag);
    }
    return signal;
  }

 private:
  bool pi_in_range(const RequesterContext& qp, std::uint32_t pi) const override {
    return pi <= qp.last_index;
  }

  void decode_own_send(const QueueFacts& queue, SendWork& work,
                       ErrorPicker& errors) const override {
    // A read endpoint's entries carry the index of the ring that they were copied from.
    const bool check_index =
        queue.check_index && work.verb != Verb::kNop && queue.wq_type != formats::wq_type::kRead;
    errors.fail_if(check_index && get(work.raw, swqe::kIndex) != work.index % 256,
                   QpError::kSendIndex);
    errors.fail_if(get<bool>(work.raw, swqe::kReserved), QpError::kReservedBit);
    errors.fail_if(get<bool>(work.raw, swqe::kSolicited), QpError::kSolicited);

    work.reduction = reduction_in(work.raw, swqe::kReductionFields);
    errors.fail_if(!work.reduction && get(work.raw, swqe::kReduction) != 0,
                   QpError::kReductionNotEnabled);
  }

  void decode_own_receive(Raw entry, RetireWork& work) const override {
    if ((get(entry, formats::rwqe::kCompletionType) & formats::completion::kSyncObject) == 0)
      return;
    work.signal.sync = sync_write(get(entry, rwqe::kSyncAddress), get(entry, rwqe::kSyncCommand),
                                  get(entry, rwqe::kSyncData), work.signal.tag);
  }
};

}  // namespace

const ChipRules& ChipRules::gaudi2(bool legacy_checks) {
  static const Gaudi2Rules rules(false);
  static const Gaudi2Rules legacy_rules(true);
  return legacy_checks ? legacy_rules : rules;
}

}  // namespace hblsim
