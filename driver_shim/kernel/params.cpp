#include "driver_shim/kernel/params.h"

#include <fmt/core.h>

#include <stdexcept>

#include "formats/registers.h"

namespace hblsim::kernel {

void Params::declare(ParamTable& table) {
  constexpr double kMiB = 1 << 20;
  constexpr double kGiB = 1 << 30;
  table.declare({"driver.qp_drain_ns", &qp_drain, 0, 3600e9, Basis::kPublished,
                 "the hbl_cn module's qp_drain_time",
                 "how long a destroyed QP's responder stays live; close() waits for it"});
  table.declare({"driver.cm_work_ns", &cm_work, 0, 1e9, Basis::kAssumed,
                 "an interrupt and a turn of a work queue",
                 "how long rdma_cm takes to handle a MAD, or to resolve an address or a route"});
  table.declare({"driver.cm_leave_ns", &cm_leave, 0, 1e9, Basis::kAssumed,
                 "a command to a card's firmware, under the network stack's lock",
                 "how long rdma_leave_multicast takes"});
  table.declare({"driver.host_page_bytes", &host_page_bytes, 4096, 65536, Basis::kPublished,
                 "x86-64", "the page size that the drivers and the MMU assume: 4096 or 65536",
                 true});
  table.declare({"driver.memory_limit_bytes", &memory_limit_bytes, 16 * kMiB, 128 * kGiB,
                 Basis::kAssumed, "stands for the host's memory",
                 "rings and page tables of all cards together; only touched pages cost memory"});
  table.declare({"driver.pin_limit_bytes", &pin_limit_bytes, 0, 1024 * kGiB, Basis::kAssumed,
                 "stands for the host's memory", "program memory that one card may have mapped"});
  table.declare({"driver.enforce_memlock", &enforce_memlock, 0, 1, Basis::kAssumed,
                 "RDMA hosts usually lift the limit",
                 "whether a registration past RLIMIT_MEMLOCK fails; if not, it draws a note"});
  table.declare(
      {"driver.strict_cqs", &strict_cqs, 0, 1, Basis::kAssumed,
       "real cards forgive more than the specification does",
       "on next, a CQ overruns at its size, and arming ignores the entries that it holds"});
  table.declare({"driver.device_wq_pool_bytes", &device_wq_pool_bytes, 0, 512 * kMiB,
                 Basis::kAssumed, "no published figure", "HBM set aside for work queues"});
  table.declare({"driver.netdev_mtu_bytes", &netdev_mtu_bytes, 1500, 8192, Basis::kAssumed,
                 "jumbo frames, as a training cluster has",
                 "of the external ports' interfaces; it sets their active_mtu"});
  table.declare({"driver.netdev_down_mask", &netdev_down_mask, 0, 0xFF'FFFF, Basis::kAssumed,
                 "all interfaces are up",
                 "external ports whose interface is set down, one bit per hardware port"});
  table.declare({"driver.next_ports", &next_ports, 1, formats::regs::kPorts, Basis::kAssumed,
                 "as a Gaudi has", "ports that a card of next shows; ibstat takes at most 9"});
}

void Params::validate() const {
  if (host_page_bytes != 4096 && host_page_bytes != 65536) {
    throw std::invalid_argument(fmt::format(
        "driver.host_page_bytes is {}, but the MMU has pages of 4096 or 65536", host_page_bytes));
  }
}

}  // namespace hblsim::kernel
