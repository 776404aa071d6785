// A QP number on a port, and the two contexts that the NIC keeps for it.
#pragma once

#include <memory>
#include <optional>

#include "driver_shim/kernel/base/gids.h"
#include "driver_shim/kernel/hbl/posted_work.h"
#include "driver_shim/kernel/hbl/wq_array.h"
#include "driver_shim/kernel/uverbs/event_file.h"
#include "sim/core/timed_event.h"

namespace hblsim::kernel {

class Port;
class Qp;

// A CQ number stays taken, after its CQ is destroyed, until the QPs that used it have drained.
struct HardwareCq {
  unsigned number = 0;
  std::uint32_t entries = 0;
  Pages ring;
  Pages index;
  EventSource* owner = nullptr;  // null once destroyed

  // For the checker.
  std::uint32_t produced = 0;
  bool warned = false;
};

// What the responder and the requester are both told.
struct Connection {
  std::uint32_t destination_qpn = 0;
  Destination destination;
  std::uint32_t key = 0;
  std::optional<unsigned> encap;
  std::shared_ptr<HardwareCq> cq;  // null for the driver's own, which discards
  bool loopback = false;
};

struct RequesterConfig {
  std::uint32_t entries = 0;
  std::uint32_t peer_entries = 0;
  std::uint32_t mtu_bytes = 0;
  unsigned priority = 0;
  unsigned timeout = 0;
  unsigned cc_mode = 0;
  std::uint32_t window = 0;
  unsigned lag_index = 0;
  bool last_in_lag = false;
};

class HardwareQp {
 public:
  // `wq_type` is one of formats::wq_type.
  HardwareQp(Port& port, std::uint32_t number, unsigned wq_type, bool wide, Qp& owner);
  ~HardwareQp();

  std::uint32_t number() const { return number_; }
  unsigned wq_type() const { return wq_type_; }
  bool wide() const { return wide_; }
  // Null once the QP is reset or destroyed.
  Qp* owner() const { return owner_; }
  // Nothing before RTS.
  const std::optional<RequesterConfig>& requester() const { return requester_; }

  void start_responder(const Connection& connection);
  void start_requester(const Connection& connection, const RequesterConfig& requester);
  // Stops the requester; the responder stays live.
  void release_owner();

  // The requester has used up its timeouts. True if it was restarted with a longer one.
  bool retry_adaptively();

  WqRing send_ring;
  WqRing receive_ring;
  PostedWork posted;
  Cleanup reservation;  // of a collective QP's id

 private:
  void set_timeout(unsigned granularity, bool restart);

  Port& port_;
  std::uint32_t number_;
  unsigned wq_type_;
  bool wide_;
  Qp* owner_;
  std::optional<RequesterConfig> requester_;
  std::shared_ptr<HardwareCq> send_cq_;
  std::shared_ptr<HardwareCq> receive_cq_;
  unsigned timeout_now_ = 0;
  TimedEvent restore_timeout_;
};

// An adaptive timeout starts this many steps below the QP's, and gives up as many above.
inline constexpr unsigned kAdaptiveSteps = 3;
inline constexpr unsigned kAdaptiveRetries = 42;

}  // namespace hblsim::kernel
