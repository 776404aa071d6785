#pragma once

#include "testbench/driver/descriptor_fifo.h"
#include "tests/sim/rig.h"

namespace hblsim::test {

inline constexpr std::uint32_t kId = bench::kFirstCollectiveQp + 1;

// The QP with `id` on a port. Its WQs lie in device memory.
inline Qp& add_collective(bench::Driver& driver, unsigned port, bench::QpOptions options = {},
                          std::uint32_t id = kId) {
  driver.port(port,
              {.qps = 2, .max_entries = 16, .wq_memory = Memory::kDevice, .collective_qps = 2});
  options.number = formats::patcher::qpn_on(port, id);
  return driver.add_qp(port, options);
}

inline void place_in_lag(Qp& qp, unsigned index, unsigned lag_size) {
  qp.requester.lag_index = static_cast<std::uint8_t>(index);
  qp.requester.last_in_lag = index + 1 == lag_size;
}

}  // namespace hblsim::test
