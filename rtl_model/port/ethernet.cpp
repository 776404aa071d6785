#include "rtl_model/port/ethernet.h"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "sim/probes/frame.h"

namespace hblsim::rtl {
namespace {

constexpr std::size_t kMaxFrameBytes = 9600;
// The MAC has a small FIFO, so a design has this long after one frame to offer the next.
constexpr unsigned kSlackCycles = 4;

}  // namespace

StreamPins::StreamPins(Instance& rtl, const Stall& stall)
    : out_data(rtl, "m_axis_tdata", Signal::kOutput, kMaxDataBits),
      out_keep(rtl, "m_axis_tkeep", out_data.width > 8 ? Signal::kOutput : Signal::kOptionalOutput,
               kMaxDataBits / 8),
      out_last(rtl, "m_axis_tlast", Signal::kOutput, 1),
      out_user(rtl, "m_axis_tuser", Signal::kOptionalOutput),
      in_data(rtl, "s_axis_tdata", Signal::kInput, kMaxDataBits),
      in_keep(rtl, "s_axis_tkeep", Signal::kOptionalInput, kMaxDataBits / 8),
      in_last(rtl, "s_axis_tlast", Signal::kInput, 1),
      out(rtl, "m_axis_t", stall, {&out_data, &out_keep, &out_last, &out_user}),
      in(rtl, "s_axis_t", stall) {
  in_data.require_data();
  if (out_keep) out_keep.require_mask_of(out_data);
  if (in_keep) in_keep.require_mask_of(in_data);
}

Ethernet::Ethernet(Design& design, nic::Port& port) : design_(design), port_(port) {
  design.add(*this);
}

void Ethernet::deliver(PacketPtr packet, Time at) {
  arrivals_.push({std::move(packet), at});
  design_.wake(at);
}

void Ethernet::deliver(std::vector<std::uint8_t> frame) {
  arrivals_.push({nullptr, now(), std::move(frame)});
  design_.wake();
}

Time Ethernet::may_send_at() const {
  if (leaving_.empty() && port_.mac.paused()) return kNever;
  const Time wire_free =
      leaving_.empty() ? port_.mac.wire_free_at()
                       : began_ + transfer_time(leaving_.size(), port_.services.params.port_gbps);
  return wire_free - kSlackCycles * design_.period();
}

Time Ethernet::may_deliver_at() const {
  if (arrivals_.empty() || (arriving_.empty() && holds_arrivals && holds_arrivals())) return kNever;
  return arrivals_.front().at;
}

void Ethernet::drive() {
  pins_.out.set_ready(may_send_at() <= now());
  if (pins_.in.offer(may_deliver_at() <= now())) offer_beat();
}

void Ethernet::offer_beat() {
  if (const Arrival& first = arrivals_.front(); arriving_.empty())
    arriving_ = first.packet ? encode_frame(*first.packet) : first.frame;
  const std::span<std::uint8_t> data = pins_.in_data.bytes;
  const std::size_t bytes = std::min(data.size(), arriving_.size() - delivered_bytes_);
  std::memcpy(data.data(), &arriving_[delivered_bytes_], bytes);
  for (std::size_t i = 0; i < pins_.in_keep.bytes.size(); ++i) {
    const std::size_t lanes = std::min<std::size_t>(bytes - std::min(bytes, 8 * i), 8);
    pins_.in_keep.bytes[i] = static_cast<std::uint8_t>((1U << lanes) - 1);
  }
  delivered_bytes_ += bytes;
  pins_.in_last.set(delivered_bytes_ == arriving_.size() ? 1 : 0);
}

bool Ethernet::sample() {
  const bool delivers = pins_.in.transfers();
  if (delivers && delivered_bytes_ == arriving_.size()) {
    arriving_.clear();
    delivered_bytes_ = 0;
    const PacketPtr packet = arrivals_.pop().packet;
    if (packet) port_.mac.release(*packet);
    if (packet && on_taken) on_taken(*packet);
  }
  const bool sends = pins_.out.transfers();
  if (sends) take_beat();
  return delivers || sends;
}

void Ethernet::take_beat() {
  const std::span<std::uint8_t> data = pins_.out_data.bytes;
  const Signal& keep = pins_.out_keep;
  std::size_t bytes = keep ? 0 : 1;
  for (const std::uint8_t part : keep.bytes) bytes += std::popcount(part);
  const bool last = pins_.out_last.get() != 0;
  if (bytes != data.size()) {
    if (!last) throw Difference{keep.name, "all ones, but in a frame's last beat", "a gap"};
    for (std::size_t lane = 0; lane < bytes; ++lane) {
      if (!keep.bit(lane)) throw Difference{keep.name, "ones from bit 0 up", "a gap"};
    }
  }
  if (leaving_.empty()) began_ = std::max(now(), port_.mac.wire_free_at());
  leaving_.insert(leaving_.end(), data.data(), data.data() + bytes);
  if (leaving_.size() > kMaxFrameBytes) {
    throw Difference{pins_.out_last.name, fmt::format("1, within {} bytes", kMaxFrameBytes), "0"};
  }
  if (!last) return;
  end_frame();
  leaving_.clear();
}

void Ethernet::end_frame() {
  if (on_other_traffic && !is_roce_or_pause(leaving_)) return on_other_traffic(leaving_);
  const bool spoilt = (pins_.out_user.get() & 1) != 0;
  PacketPtr packet;
  try {
    packet = decode_frame(leaving_, *port_.services.params.chip);
  } catch (const std::invalid_argument& error) {
    if (spoilt) return;
    throw Difference{pins_.out_data.name, "a well-formed frame", error.what()};
  }
  packet->corrupted = spoilt;
  packet->journey.sender = port_.services.id;
  if (on_sent) on_sent(*packet);
  port_.mac.send_streamed(std::move(packet), began_);
}

Time Ethernet::next() const {
  return std::min(pins_.out.valid() ? may_send_at() : kNever,
                  pins_.in.refused() ? kNever : may_deliver_at());
}

}  // namespace hblsim::rtl
