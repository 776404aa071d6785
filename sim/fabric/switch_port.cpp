#include "sim/fabric/switch_port.h"

#include <algorithm>
#include <utility>

#include "sim/config/site.h"
#include "sim/fabric/resequencer.h"

namespace hblsim {

void SwitchPort::Lane::measure() {
  const Time present = now();
  byte_ns += static_cast<double>(queued_bytes) * to_ns(present - measured_at);
  measured_at = present;
}

SwitchPort::SwitchPort(Switch& owner, FrameSink& cable, std::string peer_name, double gbps,
                       unsigned number)
    : owner_(owner),
      domain_(*owner.domain_),
      params_(domain_.params),
      cable_(cable),
      peer_name_(std::move(peer_name)),
      number_(number),
      gbps_(gbps),
      lanes_(params_.classes ? kClasses : 1) {}

std::string SwitchPort::name() const {
  return fmt::format("{} > {}{}", owner_.name(), peer_name_,
                     number_ == 0 ? "" : fmt::format(" #{}", number_));
}

void SwitchPort::receive(PacketPtr packet, Time at) {
  // The MAC obeys a pause by itself, ahead of the forwarding pipeline.
  const bool pause = packet->kind == PacketKind::kPause;
  arrivals_.push(std::move(packet), pause ? at : at + params_.latency);
}

void SwitchPort::set_membership(std::uint64_t mac, bool member) {
  std::vector<SwitchPort*>& members = domain_.groups[mac];
  std::erase(members, this);
  if (member) members.push_back(this);
  if (members.empty()) domain_.groups.erase(mac);
}

void SwitchPort::restart_flow_control() {
  set_paused(kAllClasses, false);
  for (unsigned n = 0; n < classes(); ++n) {
    // On a trunk, a pause from before the failure may still be on its way.
    if (pausing(n) || (far_end_ != nullptr && lanes_[n].pauses_sent != 0)) send_pause(n);
  }
  send_next();
}

void SwitchPort::set_up(bool up) {
  up_ = up;
  restart_flow_control();
}

QueueFigures SwitchPort::figures(unsigned traffic_class) const {
  const Lane& lane = lanes_[traffic_class];
  QueueFigures so_far = lane;
  so_far.byte_ns += static_cast<double>(lane.queued_bytes) * to_ns(now() - lane.measured_at);
  if (lane.paused_at != kNever) so_far.paused += now() - lane.paused_at;
  if (lane.pausing_at != kNever) so_far.pausing += now() - lane.pausing_at;
  return so_far;
}

bool SwitchPort::paused_since(unsigned traffic_class, Time then) const {
  const bool sending = leaving_from_ != nullptr && leaving_class_ == traffic_class;
  return lanes_[traffic_class].paused_at <= then && !sending;
}

std::vector<const SwitchPort*> SwitchPort::waiting_inputs(unsigned traffic_class) const {
  const Fifo<Queued>& queue = lanes_[traffic_class].queue;
  std::vector<const SwitchPort*> inputs;
  inputs.reserve(queue.size() + 1);
  for (std::size_t i = 0; i < queue.size(); ++i) inputs.push_back(queue[i].input);
  if (leaving_from_ != nullptr && leaving_class_ == traffic_class) inputs.push_back(leaving_from_);
  return inputs;
}

void SwitchPort::arrive(PacketPtr packet) {
  if (packet->corrupted) {
    ++domain_.counters.checksum_drops;
  } else if (packet->kind == PacketKind::kPause) {
    if (up_) set_paused(packet->pause_classes, packet->pause_on);
    send_next();
  } else {
    lanes_[class_of(*packet)].received_wire_bytes += packet->wire_bytes();
    if (formats::roce::is_multicast_mac(packet->destination_mac)) {
      for (SwitchPort* output : owner_.replicate(*packet)) forward(clone(*packet), *output);
    } else if (SwitchPort* output = owner_.route(*packet)) {
      forward(std::move(packet), *output);
    }
  }
}

// With a shared buffer, a lossless class has its headroom beyond the level at which it paused, and
// a lossy one is limited at the output.
bool SwitchPort::has_room(unsigned n, std::uint32_t bytes, const SwitchPort& output) const {
  const Lane& lane = lanes_[n];
  // What the resequencer releases may overfill the buffer, and must not take the headroom.
  if (lossless(n) && domain_.resequencer != nullptr && far_end_ != nullptr &&
      output.far_end_ == nullptr) {
    return true;
  }
  if (params_.shared_bytes == 0) return lane.held_bytes + bytes <= params_.buffer_bytes;
  if (lossless(n)) {
    const std::uint64_t headroom = params_.buffer_bytes - params_.xoff_bytes;
    return !pausing(n) || lane.held_bytes + bytes <= lane.bytes_at_xoff + headroom;
  }
  return output.lanes_[n].queued_bytes < owner_.shared_limit() &&
         owner_.held_bytes_ + bytes <= params_.shared_bytes;
}

void SwitchPort::forward(PacketPtr packet, SwitchPort& output) {
  const unsigned n = class_of(*packet);
  if (!has_room(n, packet->frame_bytes(), output)) {
    ++domain_.counters.buffer_drops;
    ++output.lanes_[n].drops;
    if (!lossless(n)) return;
    return domain_.log.note("switch.headroom",
                            "a switch drops frames despite PFC: what is in flight does not fit "
                            "between switch.xoff_bytes and switch.buffer_bytes");
  }
  const bool from_trunk = far_end_ != nullptr;
  // Multicast is never sprayed.
  if (domain_.resequencer != nullptr && from_trunk != (output.far_end_ != nullptr) &&
      !formats::roce::is_multicast_mac(packet->destination_mac)) {
    // A frame that waits is in no buffer, or it could pause the one that it waits for.
    if (from_trunk) {
      return domain_.resequencer->take(
          std::move(packet), [this, &output](PacketPtr due) { admit(std::move(due), output); });
    }
    domain_.resequencer->number(*packet);
  }
  admit(std::move(packet), output);
}

void SwitchPort::admit(PacketPtr packet, SwitchPort& output) {
  const unsigned n = class_of(*packet);
  const std::uint32_t bytes = packet->frame_bytes();
  Lane& lane = lanes_[n];
  lane.held_bytes += bytes;
  owner_.held_bytes_ += bytes;
  const std::uint64_t xoff = params_.shared_bytes == 0 ? params_.xoff_bytes : owner_.shared_limit();
  if (lossless(n) && !pausing(n) && lane.held_bytes >= xoff) set_pausing(n, true);
  output.enqueue(n, {std::move(packet), this});
}

void SwitchPort::release(unsigned n, std::uint32_t bytes) {
  Lane& lane = lanes_[n];
  lane.held_bytes -= bytes;
  owner_.held_bytes_ -= bytes;
  if (!pausing(n)) return;
  const std::uint64_t xoff = params_.shared_bytes == 0 ? params_.xoff_bytes : owner_.shared_limit();
  const std::uint64_t gap = params_.xoff_bytes - params_.xon_bytes;
  if (lane.held_bytes + gap <= xoff || lane.held_bytes == 0) set_pausing(n, false);
}

void SwitchPort::set_pausing(unsigned n, bool on) {
  Lane& lane = lanes_[n];
  if (!on) lane.pausing += now() - lane.pausing_at;
  lane.pausing_at = on ? now() : kNever;
  lane.bytes_at_xoff = lane.held_bytes;
  tell(&FabricProbe::pausing, n, on);
  send_pause(n);
}

void SwitchPort::send_pause(unsigned n) {
  if (!up_) return;
  PacketPtr packet = make_packet();
  packet->kind = PacketKind::kPause;
  packet->source_mac = kSwitchMac;
  packet->pause_on = pausing(n);
  if (params_.classes) packet->pause_classes = static_cast<std::uint8_t>(1U << n);
  if (packet->pause_on) {
    ++domain_.counters.pauses_sent;
    ++lanes_[n].pauses_sent;
  }
  serialise(std::move(packet));
}

void SwitchPort::set_paused(unsigned classes, bool on) {
  for (unsigned n = 0; n < lanes_.size(); ++n) {
    Lane& lane = lanes_[n];
    const bool named = params_.classes ? (classes >> n & 1) != 0 : classes != 0;
    if (!named || on == (lane.paused_at != kNever)) continue;
    if (!on) lane.paused += now() - lane.paused_at;
    lane.paused_at = on ? now() : kNever;
    if (on) ++lane.pauses_received;
    tell(&FabricProbe::paused, n, on);
  }
}

void SwitchPort::enqueue(unsigned n, Queued frame) {
  Lane& lane = lanes_[n];
  if (frame.packet->ecn_capable && owner_.marks(lane.queued_bytes)) {
    frame.packet->ecn_marked = true;
    ++domain_.counters.ecn_marks;
    ++lane.ecn_marks;
  }
  const std::uint32_t bytes = frame.packet->frame_bytes();
  lane.measure();
  lane.queued_bytes += bytes;
  backlog_bytes_ += bytes;
  lane.longest_bytes = std::max(lane.longest_bytes, lane.queued_bytes);
  domain_.counters.longest_queue_bytes =
      std::max(domain_.counters.longest_queue_bytes, lane.queued_bytes);
  tell(&FabricProbe::queue_changed, n, lane.queued_bytes);
  lane.queue.push(std::move(frame));
  send_next();
}

// Equal shares are start-time fair queueing: a class that was idle has saved no credit.
void SwitchPort::send_next() {
  if (leaving_from_ != nullptr) return;
  Lane* next = nullptr;
  for (Lane& lane : lanes_) {
    if (lane.paused_at != kNever || lane.queue.empty()) continue;
    lane.next_turn = std::max(lane.next_turn, turn_);
    if (next == nullptr || params_.strict_priority || lane.next_turn <= next->next_turn)
      next = &lane;
  }
  if (next == nullptr) return;

  Queued frame = next->queue.pop();
  leaving_from_ = frame.input;
  leaving_class_ = static_cast<unsigned>(next - lanes_.data());
  leaving_bytes_ = frame.packet->frame_bytes();
  turn_ = next->next_turn;
  next->next_turn += frame.packet->wire_bytes();
  if (up_) {
    ++domain_.counters.forwarded_frames;
    ++next->frames;
    next->wire_bytes += frame.packet->wire_bytes();
  } else {
    ++domain_.counters.link_down_drops;
    ++next->drops;
  }
  PathTrace& path = frame.packet->journey.path;
  ++path.switches;
  path.forwarding_ns_per_bit += 1 / gbps_;
  serialise(std::move(frame.packet));
  sent_.schedule_by(wire_free_at_);
}

void SwitchPort::finish_sending() {
  Lane& lane = lanes_[leaving_class_];
  lane.measure();
  lane.queued_bytes -= leaving_bytes_;
  backlog_bytes_ -= leaving_bytes_;
  tell(&FabricProbe::queue_changed, leaving_class_, lane.queued_bytes);
  std::exchange(leaving_from_, nullptr)->release(leaving_class_, leaving_bytes_);
  send_next();
}

void SwitchPort::serialise(PacketPtr packet) {
  wire_free_at_ = std::max(wire_free_at_, now()) + transfer_time(packet->wire_bytes(), gbps_);
  if (up_) cable_.receive(std::move(packet), wire_free_at_);
}

}  // namespace hblsim
