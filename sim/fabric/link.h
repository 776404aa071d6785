// A point-to-point cable. It only adds its latency, and so costs no event.
#pragma once

#include <utility>

#include "sim/core/packet.h"

namespace hblsim {

// link.a.attach(left.connect(port, link.a));
// link.b.attach(right.connect(port, link.b));
class Link {
 public:
  // A plug. The device behind it sends into it.
  class End : public FrameSink {
   public:
    End(const End* other_end, Time latency) : other_end_(other_end), latency_(latency) {}

    // Frames from the other end go to `device`. Until then they are lost.
    void attach(FrameSink& device) { device_ = &device; }

    void receive(PacketPtr packet, Time at) override {
      if (other_end_->device_ != nullptr) {
        packet->journey.path.on_cables += latency_;
        other_end_->device_->receive(std::move(packet), at + latency_);
      }
    }
    void set_membership(std::uint64_t mac, bool member) override {
      if (other_end_->device_ != nullptr) other_end_->device_->set_membership(mac, member);
    }

   private:
    const End* other_end_;
    Time latency_;
    FrameSink* device_ = nullptr;
  };

  explicit Link(Time latency) : a(&b, latency), b(&a, latency) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  End a;
  End b;
};

}  // namespace hblsim
