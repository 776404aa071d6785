// Puts sprayed frames back in order, as a scheduled fabric does: the first switch numbers those
// from one station to another in each class, and the last holds any that come early.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <unordered_map>

#include "sim/core/packet.h"
#include "sim/core/timed_queue.h"

namespace hblsim {

class Resequencer {
 public:
  using Release = std::function<void(PacketPtr)>;

  // A frame waits no longer than `patience`, since the one before it may be lost.
  explicit Resequencer(Time patience) : patience_(patience) {}

  void number(Packet& packet);
  // Gives the frame to `release` once those before it have passed, which may be at once.
  void take(PacketPtr packet, Release release);

 private:
  struct Held {
    PacketPtr packet;
    Release release;
  };
  struct Stream {
    std::uint64_t numbered = 0;
    std::uint64_t passed = 0;  // all up to this one have gone on, or been given up
    std::multimap<std::uint64_t, Held> held;
  };
  struct Deadline {
    Stream* stream;
    std::uint64_t number;
  };

  Stream& stream_of(const PacketHeader& packet);
  static void release_through(Stream& stream, std::uint64_t number);

  Time patience_;
  std::unordered_map<std::uint64_t, Stream> streams_;
  TimedQueue<Deadline> deadlines_{[](Deadline due) { release_through(*due.stream, due.number); }};
};

}  // namespace hblsim
