#pragma once

#include <cstdint>
#include <vector>

#include "sim/core/resource.h"
#include "sim/nic/congestion.h"
#include "sim/nic/mac.h"
#include "sim/nic/retire.h"
#include "sim/nic/scheduler.h"
#include "sim/nic/timer.h"

namespace hblsim::nic {

// Cuts fetched entries into packets, one turn at a time. Each packet takes a slice while its
// payload is read and until it reaches the wire, so reads for many packets overlap.
class Tx : public Callee<Turn> {
 public:
  Tx(PortCore& port, Scheduler& scheduler, Mac& mac, Timer& timer, Retire& retire,
     Congestion& congestion);

  void accept(Turn turn, Time at) override;

 private:
  struct QueuedTurn {
    Turn turn;
    Time ready;
    std::size_t next_entry = 0;
    std::uint32_t packets = 0;
  };
  struct Slice {
    PacketPtr packet;
    Time ready;
    unsigned reads = 1;  // outstanding, and one until all are issued
    formats::reduction::DownConvert down_convert{};
    std::vector<std::uint8_t> unconverted;
  };

  void issue();
  void step(RequesterContext& qp, Time at);
  bool turn_goes_on(const RequesterContext& qp, const QueuedTurn& turn) const;
  PacketPtr build(const RequesterContext& qp, std::uint32_t qpn, const SendWork& work,
                  const requester::Step& step) const;
  void read_payload(PacketPtr packet, std::uint32_t asid, const SendWork& work,
                    const requester::Step& step, Time at);
  void payload_read(std::uint64_t slice, Time at);

  PortCore& port_;
  Scheduler& scheduler_;
  Mac& mac_;
  Timer& timer_;
  Retire& retire_;
  Congestion& congestion_;

  Fifo<QueuedTurn> turns_;
  bool issuing_ = false;
  bool visiting_ = false;
  Resource builder_;
  Alarm resume_;

  Fifo<Slice> reading_;
  std::uint64_t slices_read_ = 0;
  Resource datapath_;
  std::uint32_t slices_used_ = 0;
  std::uint64_t bytes_used_ = 0;
};

}  // namespace hblsim::nic
