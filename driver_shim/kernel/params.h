// What a system's administrator or its hardware would decide about the drivers.
#pragma once

#include <cstdint>

#include "sim/config/param_table.h"
#include "sim/core/time.h"

namespace hblsim::kernel {

struct Params {
  void declare(ParamTable& table);
  // Throws std::invalid_argument for a value that no host has.
  void validate() const;

  Time qp_drain = std::chrono::seconds(5);
  Time cm_work = std::chrono::microseconds(10);
  Time cm_leave = std::chrono::milliseconds(1);
  std::uint64_t host_page_bytes = 4096;
  std::uint64_t memory_limit_bytes = std::uint64_t{16} << 30;
  std::uint64_t pin_limit_bytes = std::uint64_t{64} << 30;
  bool enforce_memlock = false;
  std::uint64_t device_wq_pool_bytes = std::uint64_t{384} << 20;
  std::uint32_t netdev_mtu_bytes = 8192;
  std::uint32_t netdev_down_mask = 0;
  bool strict_cqs = false;
  std::uint32_t next_ports = 24;
};

}  // namespace hblsim::kernel
