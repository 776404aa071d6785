// One port, driven at its seams.
#pragma once

#include "rtl_model/harness.h"
#include "sim/gaudi/qp_table.h"
#include "tests/sim/rig.h"

namespace hblsim::test {

struct BlockRig : Rig {
  static constexpr std::uint32_t kQps = 1024;
  static constexpr std::uint32_t kRingEntries = 64;

  // `blocks` is as for --rtl.
  BlockRig(const std::vector<std::string>& blocks, const RigOptions& options = {},
           Memory wq_memory = Memory::kHost, Chip chip = Chip::kGaudi2);

  rtl::Harness harness;
  gaudi::QpTable& qps;
  bench::AddressSpace& space;
};

}  // namespace hblsim::test
