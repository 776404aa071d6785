// The RDMA driver of one card, hbl_N. Each family of chips has an implementation.
#pragma once

#include <memory>
#include <string>

#include "driver_shim/kernel/base/event_rings.h"
#include "driver_shim/kernel/base/mad_port.h"
#include "driver_shim/kernel/base/resource.h"
#include "driver_shim/kernel/base/sysfs.h"

namespace hblsim::kernel {

class RdmaDriver {
 public:
  virtual ~RdmaDriver() = default;
  RdmaDriver(const RdmaDriver&) = delete;
  RdmaDriver& operator=(const RdmaDriver&) = delete;

  const std::string& name() const { return name_; }
  Board& board() const { return board_; }
  Machine& machine() const { return board_.machine; }

  // Programs the card. It is called once, before any open.
  virtual void boot() = 0;
  virtual std::shared_ptr<File> open_uverbs(const std::string& path) = 0;
  // The interrupt handler of a hardware port's event queue.
  virtual void handle_events(unsigned port) = 0;
  // A hardware port's QP 1, which the first call starts. Only a channel adapter has one.
  virtual MadPort* mad_port(unsigned /*port*/) { return nullptr; }
  // For RDMA netlink.
  virtual std::vector<NetlinkResource> resources() const = 0;

 protected:
  RdmaDriver(Board& board, Sysfs& sysfs)
      : board_(board), sysfs_(sysfs), name_(fmt::format("hbl_{}", board.site.card)) {}

  Sysfs& sysfs() const { return sysfs_; }
  EventRings& event_rings() { return event_rings_; }

 private:
  Board& board_;
  Sysfs& sysfs_;
  std::string name_;
  EventRings event_rings_;
};

}  // namespace hblsim::kernel
