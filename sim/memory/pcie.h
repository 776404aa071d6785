#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "sim/config/card_params.h"
#include "sim/core/payload.h"
#include "sim/core/resource.h"
#include "sim/core/timed_queue.h"

namespace hblsim {

// Called with the time at which a memory access is complete, which may be later than now.
using Done = std::function<void(Time)>;
// Changes bytes in place.
using Update = std::function<void(std::span<std::uint8_t>)>;

// The card's way to host memory. Requests reach the host in order, so a read never passes a write,
// and each touches memory only at the moment it arrives: a program can never see data early.
class Pcie {
 public:
  // Touches host memory now. Returns any time that the host adds: to a read's answer, or before a
  // write lets the next request in. After kNever, all requests wait for resume().
  using Host = std::function<Time(bool write, std::uint64_t address, std::span<std::uint8_t> data)>;

  Pcie(const CardParams& params, Host host);

  // `into` must stay valid until `done`, which may be empty.
  void read(std::uint64_t address, std::span<std::uint8_t> into, Time at, Done done);
  // Posted: returns when the data has left the card.
  Time write(std::uint64_t address, std::span<const std::uint8_t> from, Time at);
  Time write_payload(std::uint64_t address, PayloadPart from, Time at);
  // An atomic operation on `bytes` of host memory.
  void update(std::uint64_t address, std::uint32_t bytes, Update change, Time at, Done done);

  // Calls `done` for the writes that have left the card by `sent`.
  void complete_writes(Time sent, Done done);
  // If not posted, a write is complete when the host has taken it, so a slow host slows the card.
  void post_writes(bool posted) { posts_writes_ = posted; }
  // Calls `done` once the host has finished with the requests that have reached it.
  void fence(Done done) { arrive({.kind = Kind::kFence, .done = std::move(done)}); }
  // Calls `done` once the writes that have left the card have reached the host; at once if no write
  // is under way.
  void after_writes(Done done);
  // The host has made the access that it put off.
  void resume(Time added);

  // How long a transfer takes of one direction of the link, with its headers.
  static Time link_time(const CardParams& params, std::size_t payload_bytes);

  const Resource& to_host() const { return to_host_; }
  const Resource& from_host() const { return from_host_; }

 private:
  enum class Kind : std::uint8_t { kRead, kWrite, kUpdate, kFence };
  enum class Progress : std::uint8_t { kNone, kRead, kWritten };
  struct Owned {
    std::vector<std::uint8_t> bytes;
    Update change;
  };
  struct Request {
    Kind kind;
    std::uint64_t address;
    std::span<std::uint8_t> data;
    Done done;
    // What holds the data of a write or an update.
    Payload payload;
    std::unique_ptr<Owned> owned;
  };

  std::unique_ptr<Owned> room_for(std::size_t bytes);
  Time send(Request&& request, std::size_t payload_bytes, Time at);
  Time send_write(Request&& request, Time at);
  void arrive(Request&& request);
  // False if the host holds it up. It then goes on from where it stopped.
  bool serve(Request& request);
  void serve_waiting();

  const CardParams& params_;
  Host host_;
  Resource to_host_;
  Resource from_host_;
  TimedQueue<Request> in_flight_;
  std::vector<std::unique_ptr<Owned>> spares_;
  bool posts_writes_ = true;
  Time writing_until_{-1};

  Fifo<Request> at_host_;
  TimedEvent resumed_{[this] { serve_waiting(); }};
  // Of the request being served.
  Progress progress_ = Progress::kNone;
  Time read_delay_{0};
};

}  // namespace hblsim
