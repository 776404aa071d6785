// Follows each WQE from its doorbell to its CQE.
//
// A WQE has a cursor, which starts at the doorbell's store. Each milestone moves it forward, and
// charges the step to a stage; one that lies behind it overlapped other work, and costs nothing.
// So the stages add up to the total exactly, however the packets were pipelined.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "analysis/idle_times.h"
#include "analysis/wqe_record.h"
#include "sim/core/fifo.h"
#include "sim/probes/probe.h"

namespace hblsim {

class WqeTracker : public Probe, public PathProbe {
 public:
  // The parameters must outlive it, and it the run.
  WqeTracker(const CardParams& card, const FabricParams& fabric, Probes& probes);

  void add(WqeSink& sink) { sinks_.push_back(&sink); }
  // WQEs that the transmitter began, and that have not completed well.
  std::uint64_t unfinished() const { return unfinished_; }
  // The lengths of the messages that completed well. A datagram counts only if it arrives.
  std::uint64_t completed_bytes() const { return completed_bytes_; }
  // Payload that has been delivered for the other WQEs.
  std::uint64_t in_flight_bytes() const { return in_flight_bytes_; }

  void rung(PortId where, std::uint32_t qpn, std::uint32_t pi, Time arrived, Time dequeued,
            Time at) override;
  void patched(PortId where, std::uint32_t qpn, std::uint32_t pi, Entries written, Time arrived,
               Time dequeued, Time at) override;
  void fetched(PortId where, std::uint32_t qpn, Entries entries, Time asked, Time at) override;
  void wqe(PortId where, std::uint32_t qpn, std::uint32_t index, Raw swqe, Time at) override;
  void buffered(PortId where, const Packet& packet) override;
  void sent(PortId where, const Packet& packet, Time at) override;
  void received(PortId where, const Packet& packet, Time at) override;
  void executed(PortId where, const Packet& packet, Time at) override;
  void acknowledged(PortId where, std::uint32_t qpn, std::uint32_t first_unacked_psn,
                    Time at) override;
  void retiring(PortId where, std::uint32_t qpn, Entries entries, bool wants_cqe) override;
  void failed(PortId where, std::uint32_t qpn, std::uint32_t index) override;
  void retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) override;
  void completed(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) override;
  void closed(PortId where, std::uint32_t qpn) override;

 private:
  struct Doorbell {
    std::uint32_t pi;
    Time arrived, dequeued, taken;
    Time patcher_service{0};  // of a descriptor
  };
  struct Fetch {
    Entries entries{};
    Time asked{0}, done{0};
  };
  struct Wqe {
    void advance(Stage stage, Time to, Time service);

    WqeRecord record;  // its `end` is the cursor
    Time begun{0};
    std::optional<Time> ack_service;  // once its data has arrived
    std::uint32_t last_psn = 0;
    std::uint64_t delivered_bytes = 0;
    bool reliable = false;    // it has sent a packet that is no datagram
    bool recovering = false;  // a packet was sent again since the last new one
  };
  struct Queue {
    Wqe* find(std::uint32_t index);
    // Forgets the doorbells that end before `index`.
    void reach(std::uint32_t index);
    Wqe close_first();

    Fifo<Doorbell> doorbells;
    Fetch fetch;
    Time healthy_since = kNever;  // its first WQE since it was set up, or last failed
    Fifo<Wqe> open;
    std::size_t acknowledged = 0;  // at the front of `open`
    Fifo<Wqe> awaiting_cqe;
  };

  Queue& queue_of(PortId where, std::uint32_t qpn);
  Queue& existing_queue(PortId where, std::uint32_t qpn);
  Queue& sending_queue(const Packet& packet);
  Wqe* sender_of(const Packet& packet);
  void read_payload(Wqe& owner, const Packet& packet) const;
  void finish(const Wqe& done);

  IdleTimes idle_;
  std::unordered_map<std::uint64_t, Queue> queues_;
  Queue closed_;  // always empty
  std::vector<WqeSink*> sinks_;
  std::uint64_t unfinished_ = 0;
  std::uint64_t completed_bytes_ = 0;
  std::uint64_t in_flight_bytes_ = 0;
  Time retirement_service_{0};
  bool wants_cqe_ = false;
  bool has_outside_peer_ = false;
};

}  // namespace hblsim
