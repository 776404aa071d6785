#include "driver_shim/kernel/hbl/hardware_qp.h"

#include <bit>

#include "driver_shim/kernel/hbl/port.h"

namespace hblsim::kernel {
namespace {

namespace regs = formats::regs;
namespace req = formats::requester;
namespace res = formats::responder;

constexpr unsigned kRequesterQueues = 52;
constexpr unsigned kResponderQueue = 56;

// A change to some fields of one context.
class Edit {
 public:
  static Edit requester(std::uint32_t qpn) { return Edit({qpn, 0}); }
  static Edit responder(std::uint32_t qpn) { return Edit({qpn, 1}); }

  // The fields that are not set become zero.
  Edit& whole() {
    std::fill_n(write_.mask.begin(), write_.responder != 0 ? res::kBytes : req::kBytes, 0xFF);
    return *this;
  }
  Edit& set(formats::Field field, std::uint64_t value) {
    formats::set(write_.data, field, value);
    formats::set(write_.mask, field, field.mask());
    return *this;
  }
  void apply(const Port& port) const { port.registers().write(regs::kContextWrite, write_); }

 private:
  explicit Edit(const regs::ContextWrite& write) : write_(write) {}

  regs::ContextWrite write_;
};

unsigned cq_number(const Port& port, const Connection& connection) {
  if (connection.cq) return connection.cq->number;
  return port.facts().cq_numbers.of(port.index()).first - 1;
}

unsigned first_adaptive_timeout(unsigned timeout) {
  return timeout == 0 ? 0 : std::max(timeout, kAdaptiveSteps + 1) - kAdaptiveSteps;
}

}  // namespace

HardwareQp::HardwareQp(Port& port, std::uint32_t number, unsigned wq_type, bool wide, Qp& owner)
    : port_(port),
      number_(number),
      wq_type_(wq_type),
      wide_(wide),
      owner_(&owner),
      restore_timeout_(
          [this] { set_timeout(first_adaptive_timeout(requester_->timeout), false); }) {}

HardwareQp::~HardwareQp() {
  Edit::requester(number_).whole().apply(port_);
  Edit::responder(number_).whole().apply(port_);
}

void HardwareQp::start_responder(const Connection& connection) {
  receive_cq_ = connection.cq;
  Edit::responder(number_)
      .whole()
      .set(res::kDestinationQpn, connection.destination_qpn)
      .set(res::kDestinationIp, connection.destination.ipv4)
      .set(res::kDestinationMac, connection.destination.mac)
      .set(res::kLocalKey, connection.key)
      .set(res::kAsid, port_.asid())
      .set(res::kPriority, port_.facts().frames_take_qp_priority ? 0 : 2)
      .set(res::kLoopback, connection.loopback ? 1 : 0)
      .set(res::kPlain, port_.is_plain() ? 1 : 0)
      .set(res::kSchedulerQueue, kResponderQueue)
      .set(res::kPeerQpn, number_)
      .set(res::kPeerWideEntries, wide_ ? 1 : 0)
      .set(res::kTrust, wq_type_ == formats::wq_type::kWrite ? 0 : 1)
      .set(res::kEncapEnable, connection.encap ? 1 : 0)
      .set(res::kEncapId, connection.encap.value_or(0))
      .set(res::kCq, cq_number(port_, connection))
      .set(res::kValid, 1)
      .apply(port_);
}

void HardwareQp::start_requester(const Connection& connection, const RequesterConfig& requester) {
  send_cq_ = connection.cq;
  requester_ = requester;
  timeout_now_ = port_.config().adaptive_timeout ? first_adaptive_timeout(requester.timeout)
                                                 : requester.timeout;
  Edit::requester(number_)
      .whole()
      .set(req::kDestinationQpn, connection.destination_qpn)
      .set(req::kDestinationIp, connection.destination.ipv4)
      .set(req::kDestinationMac, connection.destination.mac)
      .set(req::kRemoteKey, connection.key)
      .set(req::kAsid, port_.asid())
      .set(req::kPriority, port_.facts().frames_take_qp_priority ? requester.priority : 3)
      .set(req::kLoopback, connection.loopback ? 1 : 0)
      .set(req::kPlain, port_.is_plain() ? 1 : 0)
      .set(req::kSchedulerQueue, kRequesterQueues + requester.priority)
      .set(req::kTimerGranularity, timeout_now_)
      .set(req::kBackPressure, port_.has_back_pressure() ? 1 : 0)
      .set(req::kLogPeerRing, std::countr_zero(requester.peer_entries))
      .set(req::kEncapEnable, connection.encap ? 1 : 0)
      .set(req::kEncapId, connection.encap.value_or(0))
      .set(req::kCq, cq_number(port_, connection))
      .set(req::kCcMode, requester.cc_mode)
      .set(req::kWindow, requester.window)
      .set(req::kLagIndex, requester.lag_index)
      .set(req::kLastInLag, requester.last_in_lag ? 1 : 0)
      .set(req::kBurst, kBurstPackets)
      .set(req::kAckRequestFrequency, kAckIntervalPackets)
      .set(req::kLastIndex, requester.entries - 1)
      .set(req::kWqType, wq_type_)
      .set(req::kWideEntries, wide_ ? 1 : 0)
      .set(req::kMtu, std::countr_zero(requester.mtu_bytes) - 10)
      .set(req::kWqWindow, 1)
      .set(req::kValid, 1)
      .apply(port_);
}

void HardwareQp::release_owner() {
  owner_ = nullptr;
  restore_timeout_.cancel();
  if (!requester_) return;
  Edit::requester(number_)
      .set(req::kCcMode, formats::cc_mode::kFixedWindow)
      .set(req::kWindow, 0)
      .apply(port_);
}

bool HardwareQp::retry_adaptively() {
  if (!port_.config().adaptive_timeout || !requester_ ||
      timeout_now_ >= requester_->timeout + kAdaptiveSteps) {
    return false;
  }
  set_timeout(timeout_now_ + 1, true);
  constexpr unsigned kRoundsWithoutTimeout = 3;
  const std::chrono::microseconds timeout{std::int64_t{4} << timeout_now_};
  restore_timeout_.cancel();
  restore_timeout_.schedule_by(now() + kRoundsWithoutTimeout * kAdaptiveRetries * timeout);
  return true;
}

void HardwareQp::set_timeout(unsigned granularity, bool restart) {
  timeout_now_ = granularity;
  Edit edit = Edit::requester(number_).set(req::kTimerGranularity, granularity);
  if (restart) edit.set(req::kError, 0).set(req::kTimeoutRetries, 0);
  edit.apply(port_);
}

}  // namespace hblsim::kernel
