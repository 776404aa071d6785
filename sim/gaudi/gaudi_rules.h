// The rules that Gaudi2 and Gaudi3 share. Each chip's own file adds its differences.
#pragma once

#include "sim/gaudi/chip_rules.h"

namespace hblsim {

class GaudiRules : public ChipRules {
 public:
  QpError ring_doorbell(RequesterContext& qp, std::uint32_t pi, std::uint32_t asid) const final;
  SendWork decode_send(Raw entry, const QueueFacts& queue, std::uint32_t index) const final;
  RetireWork decode_receive(Raw entry, const QueueFacts& queue, std::uint32_t index) const final;
  formats::Bytes<formats::cqe::kBytes> encode_cqe(const Completion& completion) const final;

 protected:
  GaudiRules(Chip chip, bool has_fetch_add) : chip_(chip), has_fetch_add_(has_fetch_add) {}

  virtual bool pi_in_range(const RequesterContext& qp, std::uint32_t pi) const = 0;
  // Adds the chip's own fields and checks to `work`, whose common fields are decoded.
  virtual void decode_own_send(const QueueFacts& queue, SendWork& work,
                               ErrorPicker& errors) const = 0;
  virtual void decode_own_receive(Raw entry, RetireWork& work) const = 0;

 private:
  bool takes_opcode(unsigned wq_type, unsigned opcode) const;

  Chip chip_;
  bool has_fetch_add_;
};

const ChipRules& gaudi2_rules();
const ChipRules& gaudi3_rules();

}  // namespace hblsim
