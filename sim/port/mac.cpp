#include "sim/port/mac.h"

#include <algorithm>
#include <array>
#include <utility>

#include "sim/config/site.h"

namespace hblsim::nic {
namespace {

void count(formats::regs::MacCounters& counters, const PacketHeader& packet) {
  constexpr std::array<std::uint32_t, 6> kLargest{64, 127, 255, 511, 1023, 1518};
  const std::uint32_t bytes = packet.frame_bytes();
  counters.octets += bytes;
  ++counters.frames;
  ++counters.frames_by_size[bytes > kLargest.back()
                                ? kLargest.size()
                                : std::ranges::lower_bound(kLargest, bytes) - kLargest.begin()];
  if (packet.destination_mac == kBroadcastMac) ++counters.broadcast_frames;
  if (packet.kind == PacketKind::kPause) ++counters.pause_frames;
}

}  // namespace

Mac::Mac(PortServices& port)
    : port_(port),
      next_frame_([this] { transmit(); }),
      arrivals_([this](PacketPtr packet) { arrive(std::move(packet)); }) {
  port.meter("wire", wire_);
}

void Mac::plug(FrameSink& cable) {
  cable_ = &cable;
  link_up_ = true;
}

void Mac::set_link(bool up) {
  if (up == link_up_ || cable_ == nullptr) return;
  link_up_ = up;
  paused_classes_ = 0;
  peer_paused_ = false;
  ++port_.counters.link_toggles;
  const auto timestamp = static_cast<std::uint32_t>(now() / port_.params.timer.tick);
  port_.seams.event_queue.send({formats::eqe::Type::kLinkChange, timestamp, up ? 1U : 0U}, now());
  if (on_change) on_change();
  plan();
}

void Mac::join(std::uint64_t multicast_mac) {
  groups_.insert(multicast_mac);
  if (cable_ != nullptr) cable_->set_membership(multicast_mac, true);
}

void Mac::leave(std::uint64_t multicast_mac) {
  groups_.extract(multicast_mac);
  if (cable_ != nullptr) cable_->set_membership(multicast_mac, groups_.contains(multicast_mac));
}

void Mac::send_data(PacketPtr packet, Time ready) {
  data_.emplace(std::move(packet), ready);
  plan();
}

void Mac::send_ack(PacketPtr packet, Time ready) {
  acks_.emplace(std::move(packet), ready);
  plan();
}

bool Mac::may_send(const Fifo<Waiting>& queue) const {
  if (queue.empty()) return false;
  if (!wants_pause_ && paused_classes_ == 0) return true;
  const Packet& next = *queue.front().packet;
  // A frame for the port itself meets no pause frame, so it heeds the receive buffer directly.
  if (wants_pause_ && groups_.contains(next.destination_mac)) return false;
  return is_for_itself(next) ? !wants_pause_ : (paused_classes_ >> next.traffic_class() & 1) == 0;
}

void Mac::plan() {
  Time ready = wants_pause_ != peer_paused_ ? now() : kNever;
  if (may_send(acks_)) ready = std::min(ready, acks_.front().ready);
  if (may_send(data_)) ready = std::min(ready, data_.front().ready);
  next_frame_.schedule_by(std::max(ready, wire_.free_at()));
}

void Mac::transmit() {
  const auto due = [&](const Fifo<Waiting>& queue) {
    return may_send(queue) && queue.front().ready <= now();
  };
  if (wants_pause_ != peer_paused_) {
    PacketPtr pause = make_packet();
    pause->kind = PacketKind::kPause;
    pause->destination_mac = formats::roce::kPauseMac;
    pause->source_mac = port_.setup.mac;
    pause->pause_on = peer_paused_ = wants_pause_;
    put_on_wire(std::move(pause));
  } else if (due(acks_)) {
    put_on_wire(acks_.pop().packet);
  } else if (due(data_)) {
    PacketPtr packet = data_.pop().packet;
    const Sent sent{packet->source_qpn, packet->payload_bytes, packet->is_request()};
    if (packet->carries_data()) count_data(*packet);
    put_on_wire(std::move(packet));
    on_data_sent(sent);
  }
  plan();
}

// Here, and not when it is built, so that no count runs ahead of the wire.
void Mac::count_data(const PacketHeader& packet, Time start) {
  ++(packet.journey.resent ? port_.counters.retransmitted_packets : port_.counters.data_packets);
  if (packet.journey.resent) return;
  port_.counters.payload_bytes += packet.payload_bytes;
  port_.tell(&PathProbe::transmitted, start + wire_time(packet));
}

void Mac::send_streamed(PacketPtr packet, Time began) {
  if (packet->carries_data()) count_data(*packet, began);
  put_on_wire(std::move(packet), began);
}

void Mac::put_on_wire(PacketPtr packet, Time start) {
  const Time left =
      std::max(wire_.use(start, wire_time(*packet)), now()) + port_.params.mac.latency;
  const bool loops = port_.setup.loopback != 0 || is_for_itself(*packet);
  FrameSink* const next = loops ? this : link_up_ ? cable_ : nullptr;
  if (!loops && groups_.contains(packet->destination_mac)) receive(clone(*packet), left);
  if (port_.setup.open == 0 || next == nullptr) return;
  count(port_.counters.tx, *packet);
  packet->journey.path = {};  // an answer has its request's
  port_.tell(&Probe::sent, *packet, left);
  next->receive(std::move(packet), left);
}

void Mac::receive(PacketPtr packet, Time at) {
  arrivals_.push(std::move(packet), at + port_.params.mac.latency);
}

void Mac::arrive(PacketPtr packet) {
  const formats::regs::PortSetup& setup = port_.setup;
  const bool own = packet->source_mac == setup.mac;
  if (setup.open == 0 || (!link_up_ && !own)) return;
  port_.tell(&Probe::received, *packet, now());
  if (packet->corrupted) {
    ++port_.counters.rx_checksum_errors;
    return;
  }
  count(port_.counters.rx, *packet);
  if (packet->kind == PacketKind::kPause) {
    paused_classes_ = packet->pause_on ? paused_classes_ | packet->pause_classes
                                       : paused_classes_ & ~packet->pause_classes;
    if (on_change) on_change();
    return plan();
  }
  if (setup.external != 0 && setup.loopback == 0 && !packet->loopback &&
      packet->destination_mac != setup.mac && packet->destination_mac != kBroadcastMac &&
      !groups_.contains(packet->destination_mac)) {
    return;
  }

  if (!buffer_.take(packet->frame_bytes())) {
    ++port_.counters.rx_buffer_drops;
    return;
  }
  if (packet->ecn_marked) ++port_.counters.ecn_marks;
  packet->journey.arrived = now();
  update_pause();
  port_.seams.rx.send(std::move(packet), now());
}

void Mac::release(const PacketHeader& packet) {
  buffer_.release(packet.frame_bytes());
  update_pause();
}

void Mac::update_pause() {
  const bool wanted = buffer_.wants_pause(wants_pause_);
  if (wanted == wants_pause_) return;
  wants_pause_ = wanted;
  plan();
}

}  // namespace hblsim::nic
