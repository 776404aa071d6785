// A port's QP 1: a UD QP whose rings and buffers are the driver's own.
#pragma once

#include <deque>

#include "driver_shim/kernel/base/mad_port.h"
#include "driver_shim/kernel/next/driver.h"

namespace hblsim::kernel::next {

class ManagementQp final : public MadPort {
 public:
  // Its CQ and its receive queue have this number plus the port's, which no program's can have.
  static constexpr std::uint32_t kFirstQueue = 0xFF'FF00;

  ManagementQp(NextDriver& device, unsigned port);

  void send(const MadRoute& route, const formats::mad::Mad& mad) override;
  void poll(const std::function<void(const MadRoute&, const formats::mad::Mad&)>& take) override;

 private:
  struct Memory;

  Memory& memory() const;
  std::uint64_t bus_address(const void* part) const;
  void ring(hw::doorbell::Kind kind, std::uint32_t index) const;
  void post_sends();

  NextDriver& device_;
  unsigned port_;
  Pages pages_;
  std::deque<std::pair<MadRoute, formats::mad::Mad>> unposted_;
  std::uint32_t sends_posted_ = 0;
  std::uint32_t sends_done_ = 0;
  std::uint32_t receives_done_ = 0;
  std::uint32_t cq_ci_ = 0;
};

}  // namespace hblsim::kernel::next
