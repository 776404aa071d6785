// What differs between Gaudi2 and Gaudi3, and the checks that they share. Plain C++, with no time.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>

#include "formats/queues.h"
#include "sim/gaudi/contexts.h"
#include "sim/gaudi/work.h"

namespace hblsim {

class ChipRules {
 public:
  using Raw = std::span<const std::uint8_t>;

  // Throws std::invalid_argument for a chip that is no Gaudi.
  static const ChipRules& of(Chip chip, bool legacy_checks = false);
  virtual ~ChipRules() = default;

  Checks checks() const { return checks_; }
  // The size that a write rendezvous must have.
  std::uint32_t write_rendezvous_bytes(bool wide_entries) const;

  virtual RingShape ring(std::uint32_t entries) const = 0;
  RingShape ring(const RequesterContext& qp) const { return ring(qp.last_index + 1); }

  // The word that tells software how much of a doorbell FIFO has been consumed.
  virtual std::uint32_t fifo_ci(std::uint64_t consumed_bytes) const = 0;

  // Decodes the two words of `slot_cq`'s register slot after a store that ended at `end_offset`.
  // Gives nothing until the report is whole.
  virtual std::optional<CqConsumed> cq_consumed(std::uint32_t slot_cq, std::uint32_t word0,
                                                std::uint32_t word1, unsigned end_offset) const = 0;

  // Checks a doorbell from a FIFO of `asid`, and if it is good takes its producer index.
  QpError ring_doorbell(RequesterContext& qp, std::uint32_t pi, std::uint32_t asid) const;

  // Decode and check the entry at `index`.
  SendWork decode_send(Raw entry, const QueueFacts& queue, std::uint32_t index) const;
  RetireWork decode_receive(Raw entry, const QueueFacts& queue, std::uint32_t index) const;

  // The number by which a rendezvous names the peer's entry, given how many were filled before.
  virtual std::uint32_t peer_entry(std::uint32_t filled, std::uint32_t peer_entries) const = 0;

  virtual Signal decode_remote_signal(RemoteSignal signal, bool advanced_port) const = 0;

  formats::Bytes<formats::cqe::kBytes> encode_cqe(const Completion& completion) const;

 protected:
  // What the driver sets the checks to. In a set of opcodes, bit n stands for opcode n.
  struct Limits {
    std::uint16_t write_wq_opcodes;
    std::uint16_t read_wq_opcodes;
    std::uint16_t rendezvous_wq_opcodes;
    std::uint16_t widening_opcodes;
    unsigned least_log_peer_ring;
    std::uint32_t wide_write_rendezvous_bytes;
  };
  static constexpr std::uint16_t opcodes(std::initializer_list<unsigned> list) {
    std::uint16_t set = 0;
    for (const unsigned code : list) set |= 1U << code;
    return set;
  }

  ChipRules(Checks checks, const Limits& limits);

 private:
  static const ChipRules& gaudi2(bool legacy_checks);
  static const ChipRules& gaudi3(bool legacy_checks);

  virtual bool pi_in_range(const RequesterContext& qp, std::uint32_t pi) const = 0;
  // Adds the chip's own fields and checks to `work`, whose common fields are decoded.
  virtual void decode_own_send(const QueueFacts& queue, SendWork& work,
                               ErrorPicker& errors) const = 0;
  virtual void decode_own_receive(Raw entry, RetireWork& work) const = 0;
  bool takes_opcode(unsigned wq_type, unsigned opcode) const;
  void check_size(const QueueFacts& queue, const SendWork& work, ErrorPicker& errors) const;
  void check_reduction(unsigned opcode, const SendWork& work, ErrorPicker& errors) const;

  Checks checks_;
  Limits limits_;
};

}  // namespace hblsim
