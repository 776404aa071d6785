// Random requests for one block, from one reset to the next.
#pragma once

#include <any>
#include <memory>
#include <span>

#include "rtl_model/blocks/blocks.h"
#include "rtl_model/exercise/points.h"

namespace hblsim::rtl {

// The block's registers come from `params`, `spaces`, `alone` and the port of `qps`.
struct Environment {
  Random& random;
  Points& points;
  CardParams& params;
  AddressSpaces& spaces;
  gaudi::QpTable& qps;
  Alone& alone;
  std::any& before_reset;  // what the last stimulus left for this one
  bool resets;             // false if the block must see nothing that vectors cannot hold
  bool last;               // no reset follows, however many requests do
};

// Operands are evaluated in no fixed order, so no expression in a stimulus draws twice, except
// within braces.
class Stimulus : protected Environment {
 public:
  // Sets the registers.
  explicit Stimulus(const Environment& environment) : Environment(environment) {}
  virtual ~Stimulus() = default;

  virtual void send(Time at) = 0;
  // All that was sent is finished, so registers and memory may change.
  virtual void while_idle() {}
  // Likewise, and a reset comes once what this sends is finished.
  virtual void prepare_for_reset() {}
  // The block reads host memory.
  virtual void read(std::uint64_t /*address*/, std::span<std::uint8_t> /*into*/) {}
};

std::unique_ptr<Stimulus> qp_context_stimulus(const Environment& environment);
std::unique_ptr<Stimulus> wqe_fetch_stimulus(const Environment& environment);
std::unique_ptr<Stimulus> mmu_stimulus(const Environment& environment);
std::unique_ptr<Stimulus> cq_writer_stimulus(const Environment& environment);

}  // namespace hblsim::rtl
