#pragma once

#include <cstdint>
#include <string_view>

#include "sim/next/qp_table.h"
#include "sim/port/timer.h"

namespace hblsim::next {

// What becomes of a QP's sends once they are out: acknowledgements, answers, retries, completions.
// Every function but the constructor is called from a visit to the QP.
class Requester {
 public:
  explicit Requester(QpTable& qps);

  // `packet` must outlive the next commit.
  void take_reply(Qp& qp, Packet& packet, Time at);

  // Completes what can be completed, in order. An entry that has failed takes the QP with it.
  void retire(Qp& qp, std::uint32_t qpn, Time at);
  void fail(Qp& qp, std::uint32_t qpn, SendRequest& request, hw::Status status,
            std::string_view why, Time at);
  // Completes the entry at CI.
  void complete(Qp& qp, std::uint32_t qpn, const SendRequest& request, Time at);
  // Completes all that has begun as flushed. The sender flushes the rest as it fetches it.
  void flush(Qp& qp, std::uint32_t qpn, Time at);

  nic::Timer& timer() { return timer_; }

 private:
  bool acknowledge(Qp& qp, std::uint32_t qpn, std::uint32_t first_unacked, Time at);
  void advance(Qp& qp, std::uint32_t qpn, std::uint32_t first_unacked, Time at);
  void take_answer(Qp& qp, Packet& packet, Time at);
  void take_nak(Qp& qp, const PacketHeader& packet, Time at);
  void retry(Qp& qp, std::uint32_t qpn, std::string_view why, Time at);
  void roll_back(Qp& qp, std::uint32_t qpn);

  QpTable& qps_;
  nic::Timer timer_;
  TimedQueue<std::function<void()>> rnr_timers_{[](const auto& expire) { expire(); }};
};

}  // namespace hblsim::next
