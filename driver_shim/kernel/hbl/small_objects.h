// Protection domains, doorbell FIFOs and encapsulations.
#pragma once

#include "driver_shim/kernel/hbl/context.h"

namespace hblsim::kernel {

// It touches no hardware: QPs take their ASID from the context.
class Pd : public Object {
 public:
  static constexpr std::string_view kKind = "PD";
  static constexpr std::uint32_t kNumber = 1;

  explicit Pd(Context& context);
  ~Pd() override { context_.has_pd = false; }

  std::string name() const override { return "the PD"; }

 private:
  Context& context_;
};

class UserFifo : public Object {
 public:
  static constexpr std::string_view kKind = "user FIFO";

  UserFifo(Call& call, Context& context, const formats::abi::hbl::CreateFifoRequest& request);
  ~UserFifo() override;

  std::string name() const override;
  formats::abi::hbl::CreateFifoReply reply() const;

 private:
  Port& port_;
  unsigned hardware_;  // the program's id, less one
  std::uint32_t bytes_;
  Cleanup space_;
  Pages index_;
  MmapHandle index_handle_;
  MmapHandle registers_handle_;
};

class Encapsulation : public Object {
 public:
  static constexpr std::string_view kKind = "encapsulation";

  Encapsulation(Call& call, Context& context, const formats::abi::hbl::CreateEncapRequest& request);
  ~Encapsulation() override;

  std::string name() const override;
  formats::abi::hbl::CreateEncapReply reply() const { return {id_}; }

 private:
  Port& port_;
  unsigned id_;
};

}  // namespace hblsim::kernel
