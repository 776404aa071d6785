#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>

#include "sim/core/resource.h"
#include "sim/port/port_services.h"
#include "sim/port/receive_buffer.h"

namespace hblsim::nic {

// A port's end of the wire. Outwards it serialises frames: pause frames first, then
// acknowledgements, then data. Inwards it filters them, and holds them in the receive buffer,
// whose level drives the pause frames.
class Mac : public FrameSink {
 public:
  explicit Mac(PortServices& port);

  void plug(FrameSink& cable);
  void set_link(bool up);
  bool link_up() const { return link_up_; }
  bool paused() const { return paused_classes_ != 0; }
  // For a cable that is slower than the port.
  void set_rate(double gbps) { gbps_ = gbps; }

  // From now on, a frame for the port's own address comes straight back.
  void loop_own_frames() { loops_own_frames_ = true; }

  // The port receives its groups' frames, even those that it sends itself.
  void join(std::uint64_t multicast_mac);
  // Undoes one join.
  void leave(std::uint64_t multicast_mac);

  void share_buffer_with(const Mac& other) { buffer_.share_with(other.buffer_); }

  void send_data(PacketPtr packet, Time ready);
  void send_ack(PacketPtr packet, Time ready);

  // Called as each frame from send_data() starts onto the wire.
  struct Sent {
    std::uint32_t qpn;
    std::uint32_t payload_bytes;
    bool request;
  };
  std::function<void(const Sent&)> on_data_sent;

  // For a stand-in, which streams each frame at the line rate and hands it over at its end. Pause
  // frames still come from here.
  Time wire_free_at() const { return wire_.free_at(); }
  void send_streamed(PacketPtr packet, Time began);
  std::function<void()> on_change;  // of the link, or of the peer's pause

  void receive(PacketPtr packet, Time at) override;
  // RX has finished with a frame.
  void release(const PacketHeader& packet);

 private:
  struct Waiting {
    PacketPtr packet;
    Time ready;
  };

  bool is_for_itself(const PacketHeader& packet) const {
    return packet.loopback || (loops_own_frames_ && packet.destination_mac == port_.setup.mac);
  }
  Time wire_time(const PacketHeader& packet) const {
    return transfer_time(packet.wire_bytes(), gbps_.value_or(port_.params.port_gbps));
  }
  bool may_send(const Fifo<Waiting>& queue) const;
  void plan();
  void transmit();
  void count_data(const PacketHeader& packet, Time start = now());
  void put_on_wire(PacketPtr packet, Time start = now());
  void arrive(PacketPtr packet);
  void update_pause();

  PortServices& port_;
  FrameSink* cable_ = nullptr;
  std::optional<double> gbps_;
  bool link_up_ = false;
  bool loops_own_frames_ = false;
  std::multiset<std::uint64_t> groups_;

  Fifo<Waiting> acks_;
  Fifo<Waiting> data_;
  Resource wire_;
  TimedEvent next_frame_;
  std::uint8_t paused_classes_ = 0;

  TimedQueue<PacketPtr> arrivals_;
  ReceiveBuffer buffer_{port_.params};
  bool wants_pause_ = false;
  bool peer_paused_ = false;  // as far as the last pause frame said
};

}  // namespace hblsim::nic
