#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "sim/gaudi/sender.h"
#include "sim/port/reorder_buffer.h"

namespace hblsim::gaudi {

// Takes frames from the receive buffer. Requests are executed in overlapping slices, which end in
// order of arrival.
class Rx : public Callee<PacketPtr> {
 public:
  Rx(QpTable& qps, nic::Mac& mac, Sender& sender, Retire& retire, Completions& completions,
     Congestion& congestion);

  void accept(PacketPtr packet, Time at) override;

  // Tells QP `qpn`'s peer how many of the entries that it filled are finished.
  void report_ci(std::uint32_t qpn, std::uint32_t count, Time at);

 private:
  struct Reply {
    Route route;
    std::uint32_t psn;
    std::uint8_t syndrome;
    std::uint8_t ecn_count;
    std::optional<std::uint32_t> consumer_index;
  };
  struct Slice {
    PacketPtr packet;  // null for a report of CI
    std::uint32_t qpn;
    bool executed = false;
    std::uint32_t cq = 0;
    std::uint32_t fed_qpn = 0;  // by a rendezvous
    std::optional<Reply> reply;
  };
  struct AtomicResult {
    std::uint32_t psn;
    std::uint32_t value;
  };

  void take_ack(RequesterContext& qp, const PacketHeader& ack, Time at);

  void look_up_responders(Time at);
  void end_rendezvous_check(Time at);
  // Returns whether the request is executed.
  bool admit(ResponderContext& qp, std::uint64_t number, Time at);
  void write_payload(std::uint32_t asid, std::uint64_t number, Time at);
  void fetch_add(std::uint32_t asid, std::uint64_t number, Time at);
  void fill_entry(RequesterContext& fed, std::uint64_t number, Time at);

  void repeat_report(std::uint32_t qpn);
  void end_slice(const Slice& ended);
  void conclude(const Slice& ended);
  void send_reply(std::uint32_t qpn, const Reply& reply);
  void release(const PacketHeader& packet);

  QpTable& qps_;
  nic::PortServices& port_ = qps_.port;
  nic::Mac& mac_;
  Sender& sender_;
  Retire& retire_;
  Completions& completions_;
  Congestion& congestion_;

  Resource parser_;
  Resource datapath_;
  Fifo<PacketPtr> acks_;  // waiting for their contexts
  nic::ReorderBuffer<Slice> slices_{[this](const Slice& ended) { end_slice(ended); }};
  Fifo<std::uint64_t> unadmitted_;
  bool checking_rendezvous_ = false;
  unsigned credits_held_ = 0;  // while too many CQEs wait
  // Each QP's last fetch-add, so that a duplicate gets the same answer and is not executed again.
  std::unordered_map<std::uint32_t, AtomicResult> atomic_results_;
  // The QPs whose peers have stopped asking for room, and how often each may yet repeat its report.
  std::unordered_map<std::uint32_t, std::uint64_t> repeats_left_;
  nic::Timer repeat_timer_{port_.params, [this](std::uint32_t qpn) { repeat_report(qpn); }};
};

}  // namespace hblsim::gaudi
