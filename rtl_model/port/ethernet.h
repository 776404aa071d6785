#pragma once

#include <functional>
#include <vector>

#include "rtl_model/port/design.h"
#include "sim/core/fifo.h"
#include "sim/probes/frame_decoder.h"

namespace hblsim::rtl {

// The design's AXI-Stream pair: `m_axis_*` out of it, and `s_axis_*` into it.
struct StreamPins {
  // Throws std::invalid_argument if the design lacks either.
  StreamPins(Instance& rtl, const Stall& stall);

  Signal out_data, out_keep, out_last, out_user, in_data, in_keep, in_last;
  FromDesign out;
  ToDesign in;
};

// Joins that pair to a port's MAC, which adds the FCS, buffers what arrives, and sends and obeys
// pause frames. Frames leave at the line rate, and come in as fast as the design takes them.
class Ethernet : public Agent {
 public:
  Ethernet(Design& design, nic::Port& port);

  void deliver(PacketPtr packet, Time at);
  // A frame that the model has no packet for. It does not pass the MAC.
  void deliver(std::vector<std::uint8_t> frame);

  // These may be left unset.
  std::function<bool()> holds_arrivals;
  std::function<void(const Packet&)> on_taken;
  std::function<void(Packet&)> on_sent;
  // Without it, a frame that is not RoCE v2 is a mismatch.
  std::function<void(std::span<const std::uint8_t> frame)> on_other_traffic;

  void drive() override;
  bool sample() override;
  Time next() const override;

 private:
  struct Arrival {
    PacketPtr packet;
    Time at;
    std::vector<std::uint8_t> frame;  // if there is no packet
  };

  Time may_send_at() const;
  Time may_deliver_at() const;
  void offer_beat();
  void take_beat();
  void end_frame();

  Design& design_;
  nic::Port& port_;
  StreamPins pins_{design_.rtl(), design_.stall()};

  Fifo<Arrival> arrivals_;
  std::vector<std::uint8_t> arriving_;
  std::size_t delivered_bytes_ = 0;

  std::vector<std::uint8_t> leaving_;
  Time began_{0};
};

}  // namespace hblsim::rtl
