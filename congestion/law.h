// A law of congestion control, for one QP. This header is all that a user's own law needs: see
// docs/reference/congestion.md.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string_view>

namespace hblsim::congestion {

inline constexpr double kNoLimit = std::numeric_limits<double>::infinity();

struct Path {
  // The time of a packet's payload at `gbps`.
  double packet_us(double gbps) const { return mtu_bytes * 8e-3 / gbps; }

  double line_gbps;
  std::uint32_t mtu_bytes;
};

// A finished round trip, and what has happened since the last one.
struct Sample {
  double now_us;
  double rtt_us;
  std::uint32_t packets;  // acknowledged
  std::uint32_t ecn_marks;
  bool resending;
};

struct Limit {
  double gbps = kNoLimit;  // of payload
  double window_packets = kNoLimit;
};

// Replaces `value` with what the user wrote as ",KEY=VALUE" after the law's name, if anything.
// Throws for one that is outside `min` to `max`.
using Setting = std::function<void(std::string_view key, double& value, double min, double max)>;

// A law is made from (const Path&, const Setting&).
class Law {
 public:
  virtual ~Law() = default;

  virtual void update(const Sample& sample) = 0;
  virtual Limit limit() const = 0;
};

}  // namespace hblsim::congestion

// Makes `Class` the law of a shared library. The number is the version of this header.
#define HBLSIM_CONGESTION_LAW(Class)                                                      \
  extern "C" [[gnu::visibility("default")]] hblsim::congestion::Law* hblsim_make_law_1(   \
      const hblsim::congestion::Path& path, const hblsim::congestion::Setting& setting) { \
    return new Class(path, setting);                                                      \
  }
