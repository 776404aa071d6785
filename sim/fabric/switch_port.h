// A port of a switch: the buffer of its input, the queues of its output, and PFC for both.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sim/core/timed_queue.h"
#include "sim/fabric/fabric_probe.h"
#include "sim/fabric/switch.h"

namespace hblsim {

// Of one class at one port, so far.
struct QueueFigures {
  // The output.
  std::uint64_t frames = 0;
  std::uint64_t wire_bytes = 0;
  std::uint64_t queued_bytes = 0;  // now, with the frame that is leaving
  std::uint64_t longest_bytes = 0;
  double byte_ns = 0;  // the queue's length, summed over time
  std::uint64_t ecn_marks = 0;
  std::uint64_t drops = 0;  // of frames that were bound for it
  std::uint64_t pauses_received = 0;
  Time paused{0};
  // The input.
  std::uint64_t received_wire_bytes = 0;
  std::uint64_t pauses_sent = 0;
  Time pausing{0};
};

class SwitchPort : public FrameSink {
 public:
  SwitchPort(Switch& owner, FrameSink& cable, std::string peer_name, double gbps, unsigned number);

  void receive(PacketPtr packet, Time at) override;
  void set_membership(std::uint64_t mac, bool member) override;
  void restart_flow_control();

  // For the ends of a trunk.
  void set_far_end(SwitchPort& other) { far_end_ = &other; }
  SwitchPort* far_end() const { return far_end_; }
  void set_up(bool up);
  bool up() const { return up_; }

  Switch& owner() const { return owner_; }
  const std::string& peer_name() const { return peer_name_; }
  // Among the switch's ports that lead to that peer.
  unsigned number() const { return number_; }
  // Of the link that it sends on, as in "leaf0 > spine1". Parallel ones from the second on end in
  // their number, as in "leaf0 > spine1 #1".
  std::string name() const;
  double gbps() const { return gbps_; }
  std::uint64_t backlog_bytes() const { return backlog_bytes_; }
  unsigned classes() const { return static_cast<unsigned>(lanes_.size()); }
  QueueFigures figures(unsigned traffic_class) const;

  // For finding deadlocks: whether the output has been paused since `then`, whether the input is
  // pausing its sender, and the input of each frame that waits at the output.
  bool paused_since(unsigned traffic_class, Time then) const;
  bool pausing(unsigned traffic_class) const { return lanes_[traffic_class].pausing_at != kNever; }
  std::vector<const SwitchPort*> waiting_inputs(unsigned traffic_class) const;

 private:
  struct Queued {
    PacketPtr packet;
    SwitchPort* input;
  };
  // One class.
  struct Lane : QueueFigures {
    void measure();

    std::uint64_t held_bytes = 0;
    std::uint64_t bytes_at_xoff = 0;
    Time pausing_at = kNever;

    Fifo<Queued> queue;
    Time paused_at = kNever;
    Time measured_at{0};
    std::uint64_t next_turn = 0;  // in bytes sent; the lowest goes first
  };

  unsigned class_of(const Packet& packet) const {
    return params_.classes ? packet.traffic_class() : 0;
  }
  bool lossless(unsigned n) const {
    return params_.pfc && (!params_.classes || (params_.lossless_classes >> n & 1) != 0);
  }

  void tell(auto what, unsigned n, auto value) const {
    for (FabricProbe* probe : domain_.probes) (probe->*what)(*this, n, value, now());
  }

  void arrive(PacketPtr packet);
  bool has_room(unsigned n, std::uint32_t bytes, const SwitchPort& output) const;
  void forward(PacketPtr packet, SwitchPort& output);
  void admit(PacketPtr packet, SwitchPort& output);
  void release(unsigned n, std::uint32_t bytes);
  void set_pausing(unsigned n, bool on);
  void send_pause(unsigned n);

  void set_paused(unsigned classes, bool on);
  void enqueue(unsigned n, Queued frame);
  void send_next();
  void finish_sending();
  void serialise(PacketPtr packet);

  Switch& owner_;
  SwitchDomain& domain_;
  const SwitchParams& params_;
  FrameSink& cable_;
  std::string peer_name_;
  unsigned number_;
  double gbps_;
  SwitchPort* far_end_ = nullptr;
  bool up_ = true;
  std::vector<Lane> lanes_;

  TimedQueue<PacketPtr> arrivals_{[this](PacketPtr packet) { arrive(std::move(packet)); }};

  std::uint64_t backlog_bytes_ = 0;  // of all classes
  std::uint64_t turn_ = 0;           // of the last frame that was sent
  SwitchPort* leaving_from_ = nullptr;
  unsigned leaving_class_ = 0;
  std::uint32_t leaving_bytes_ = 0;
  Time wire_free_at_{0};
  TimedEvent sent_{[this] { finish_sending(); }};
};

}  // namespace hblsim
