#include "sim/fabric/switch.h"

#include <algorithm>
#include <utility>

#include "sim/config/site.h"
#include "sim/core/timed_queue.h"

namespace hblsim {

class Switch::Port : public FrameSink {
 public:
  Port(Switch& owner, FrameSink& cable)
      : owner_(owner), params_(owner.params_), counters_(owner.counters_), cable_(cable) {}

  void receive(PacketPtr packet, Time at) override {
    // The MAC obeys a pause by itself, ahead of the forwarding pipeline.
    const bool pause = packet->kind == PacketKind::kPause;
    arrivals_.push(std::move(packet), pause ? at : at + params_.latency);
  }

  void restart_flow_control() {
    paused_ = false;
    if (pausing_) send_pause(true);
    send_next();
  }

 private:
  struct Queued {
    PacketPtr packet;
    Port* input;
  };

  void arrive(PacketPtr packet) {
    if (packet->corrupted) {
      ++counters_.checksum_drops;
    } else if (packet->kind == PacketKind::kPause) {
      paused_ = packet->pause_on;
      send_next();
    } else if (Port* output = route(*packet); output != nullptr && admit(packet->frame_bytes())) {
      output->enqueue({std::move(packet), this});
    }
  }

  Port* route(const Packet& packet) {
    const auto found = owner_.ports_.find(packet.destination_mac);
    if (found != owner_.ports_.end()) return found->second.get();
    ++counters_.unknown_address_drops;
    owner_.log_.warn("switch.unknown_address", [&] {
      return fmt::format(
          "the switch drops frames from {:012x} to {:012x}: no port on it "
          "has that MAC address; check the destination GID",
          packet.source_mac, packet.destination_mac);
    });
    return nullptr;
  }

  bool admit(std::uint32_t bytes) {
    if (held_bytes_ + bytes > params_.buffer_bytes) {
      ++counters_.buffer_drops;
      if (params_.pfc) {
        owner_.log_.note("switch.headroom",
                         "the switch drops frames despite PFC: what is in flight does not fit "
                         "between switch.xoff_bytes and switch.buffer_bytes");
      }
      return false;
    }
    held_bytes_ += bytes;
    if (params_.pfc && !pausing_ && held_bytes_ >= params_.xoff_bytes) send_pause(true);
    return true;
  }

  void release(std::uint32_t bytes) {
    held_bytes_ -= bytes;
    if (pausing_ && held_bytes_ <= params_.xon_bytes) send_pause(false);
  }

  void send_pause(bool on) {
    pausing_ = on;
    if (on) ++counters_.pauses_sent;
    PacketPtr packet = make_packet();
    packet->kind = PacketKind::kPause;
    packet->source_mac = kSwitchMac;
    packet->pause_on = on;
    serialise(std::move(packet));
  }

  void enqueue(Queued frame) {
    if (params_.ecn && frame.packet->ecn_capable && queued_bytes_ > params_.ecn_threshold_bytes) {
      frame.packet->ecn_marked = true;
      ++counters_.ecn_marks;
    }
    queued_bytes_ += frame.packet->frame_bytes();
    counters_.longest_queue_bytes = std::max(counters_.longest_queue_bytes, queued_bytes_);
    queue_.push(std::move(frame));
    send_next();
  }

  void send_next() {
    if (leaving_from_ != nullptr || paused_ || queue_.empty()) return;
    Queued frame = queue_.pop();
    leaving_from_ = frame.input;
    leaving_bytes_ = frame.packet->frame_bytes();
    ++counters_.forwarded_frames;
    serialise(std::move(frame.packet));
    sent_.schedule_by(wire_free_at_);
  }

  void finish_sending() {
    queued_bytes_ -= leaving_bytes_;
    std::exchange(leaving_from_, nullptr)->release(leaving_bytes_);
    send_next();
  }

  void serialise(PacketPtr packet) {
    wire_free_at_ =
        std::max(wire_free_at_, now()) + transfer_time(packet->wire_bytes(), owner_.port_gbps_);
    cable_.receive(std::move(packet), wire_free_at_);
  }

  Switch& owner_;
  const SwitchParams& params_;
  SwitchCounters& counters_;
  FrameSink& cable_;

  // Input.
  TimedQueue<PacketPtr> arrivals_{[this](PacketPtr packet) { arrive(std::move(packet)); }};
  std::uint64_t held_bytes_ = 0;
  bool pausing_ = false;

  // Output.
  Fifo<Queued> queue_;
  std::uint64_t queued_bytes_ = 0;  // with the frame that is leaving
  Port* leaving_from_ = nullptr;
  std::uint32_t leaving_bytes_ = 0;
  Time wire_free_at_{0};
  bool paused_ = false;
  TimedEvent sent_{[this] { finish_sending(); }};
};

Switch::Switch(const SwitchParams& params, double port_gbps, Log& log)
    : params_(params), port_gbps_(port_gbps), log_(log) {}

Switch::~Switch() = default;

FrameSink& Switch::connect(std::uint64_t mac, FrameSink& cable) {
  return *(ports_[mac] = std::make_unique<Port>(*this, cable));
}

void Switch::restart_flow_control(std::uint64_t mac) {
  if (const auto found = ports_.find(mac); found != ports_.end())
    found->second->restart_flow_control();
}

}  // namespace hblsim
