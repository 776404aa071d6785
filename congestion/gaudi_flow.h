// Runs a law on a Gaudi: entries of the congestion queue in, congestion messages out.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <utility>

#include "congestion/law.h"
#include "congestion/pacing.h"
#include "formats/queues.h"

namespace hblsim::congestion {

class GaudiFlow {
 public:
  using Message = formats::Bytes<formats::cc_message::kBytes>;

  // What the driver gives a QP.
  static constexpr std::uint32_t kOpenWindow = 1 << 23;
  static constexpr std::uint32_t kFullBurst = 16;

  GaudiFlow(std::unique_ptr<Law> law, const Path& path, double clock_mhz, std::uint32_t qpn)
      : law_(std::move(law)), path_(path), clock_mhz_(clock_mhz), qpn_(qpn), sent_(encode({})) {}

  static std::uint32_t qpn_of(std::span<const std::uint8_t> entry) {
    return formats::get<std::uint32_t>(entry, formats::ccq_entry::kQpn);
  }

  void take(std::span<const std::uint8_t> entry, double now_us) {
    namespace field = formats::ccq_entry;
    using formats::get;
    law_->update({.now_us = now_us,
                  .rtt_us = get<std::uint32_t>(entry, field::kRtt) / clock_mhz_,
                  .packets = get<std::uint32_t>(entry, field::kPsnsDelivered),
                  .ecn_marks = get<std::uint32_t>(entry, field::kEcnCount),
                  .resending = get<bool>(entry, field::kDrop)});
  }

  // The message that the caller must now send, if the QP is not as the law wants it.
  std::optional<Message> next_message() {
    const Message wanted = encode(law_->limit());
    return std::exchange(sent_, wanted) != wanted ? std::optional(wanted) : std::nullopt;
  }

 private:
  // A QP that stopped would report nothing more, so it always keeps a packet and a turn.
  Message encode(const Limit& limit) const {
    namespace field = formats::cc_message;
    using formats::set;
    if (std::isnan(limit.gbps) || std::isnan(limit.window_packets)) {
      throw std::invalid_argument("the law of congestion control gave a limit that is no number");
    }
    const auto whole = [](double value, std::uint64_t most) {
      return static_cast<std::uint64_t>(std::clamp(value, 1.0, static_cast<double>(most)));
    };
    const bool paced = limit.gbps < path_.line_gbps;
    const double packet_us = limit.gbps > 0 ? path_.packet_us(limit.gbps) : kNoLimit;
    const std::uint32_t burst = paced ? paced_burst(packet_us, kFullBurst) : kFullBurst;

    Message message{};
    set(message, field::kQpn, qpn_);
    set(message, field::kWindow, whole(limit.window_packets, kOpenWindow));
    set(message, field::kBurst, burst);
    set(message, field::kPacingTime,
        paced ? whole(burst * packet_us * clock_mhz_, field::kPacingTime.mask()) : 0);
    for (const auto apply : {field::kApplyWindow, field::kApplyBurst, field::kApplyPacing}) {
      set(message, apply, 1);
    }
    return message;
  }

  std::unique_ptr<Law> law_;
  Path path_;
  double clock_mhz_;
  std::uint32_t qpn_;
  Message sent_;
};

}  // namespace hblsim::congestion
