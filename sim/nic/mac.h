#pragma once

#include <cstdint>
#include <functional>

#include "sim/core/resource.h"
#include "sim/nic/port_core.h"

namespace hblsim::nic {

// A port's end of the wire. Outwards it serialises frames: pause frames first, then
// acknowledgements, then requests. Inwards it filters them, and holds them in the receive buffer,
// whose level drives the pause frames.
class Mac : public FrameSink {
 public:
  explicit Mac(PortCore& port);

  void plug(FrameSink& cable);
  void set_link(bool up);
  bool link_up() const { return link_up_; }
  bool paused() const { return paused_; }

  void send_request(PacketPtr packet, Time ready);
  void send_ack(PacketPtr packet, Time ready);
  // Called as each request starts onto the wire.
  std::function<void(std::uint32_t qpn, std::uint32_t payload_bytes)> on_request_sent;

  void receive(PacketPtr packet, Time at) override;
  // RX has finished with a frame.
  void release(const PacketHeader& packet);

 private:
  struct Waiting {
    PacketPtr packet;
    Time ready;
  };

  void plan();
  void transmit();
  void put_on_wire(PacketPtr packet);
  void arrive(PacketPtr packet);
  void update_pause();

  PortCore& port_;
  FrameSink* cable_ = nullptr;
  bool link_up_ = false;

  Fifo<Waiting> acks_;
  Fifo<Waiting> requests_;
  Resource wire_;
  Alarm next_frame_;
  bool paused_ = false;

  TimedQueue<PacketPtr> arrivals_;
  std::uint32_t cells_ = 0;
  bool wants_pause_ = false;
  bool peer_paused_ = false;  // as far as the last pause frame said
};

}  // namespace hblsim::nic
