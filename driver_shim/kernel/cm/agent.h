// Carries MADs between the connections of all cards and their ports' QP 1.
#pragma once

#include "driver_shim/kernel/cm/connection.h"
#include "driver_shim/kernel/cm/work_queue.h"

namespace hblsim::kernel::cm {

// The specification's 4.096 us times two to a power, in whole milliseconds as Linux rounds it.
constexpr Time time_of(unsigned power) {
  return std::chrono::milliseconds(1 << (std::clamp(power, 8U, 31U) - 8));
}

class Agent {
 public:
  explicit Agent(Machine& machine) : machine_(machine) {}

  Connection& create(const Path& path);
  // Its program has let go. It goes too, once its DREQ needs no more repeating.
  void release(Connection& connection);
  void drop_if_abandoned(const Connection& connection);
  // Forgets it, and tells its peer nothing.
  void drop(const Connection& connection) { connections_.erase(connection.local_id()); }

  // If an older connection leads to the same remote QP, closes that one and returns true.
  bool disconnect_stale(const Connection& fresh);

  // A port must have the path's dgid.
  void send(const Path& path, const Mad& message);
  void note_silence(const Path& path, const Mad& message, unsigned tries);
  std::uint64_t guid(PortId port) const;

  // A new request, with its event and its IP header. The callee must own, release or drop it.
  std::function<void(Connection&, const Event&, PrivateData header)> on_request;
  WorkQueue work;

 private:
  MadPort& start(PortId id);
  void receive(const MadRoute& route, const Mad& message);
  void take_request(const Path& back, const Mad& request);
  Connection* addressee(const Path& back, const Mad& message);
  void log(const Path& path, std::string_view verb, const Mad& message) const;

  Machine& machine_;
  std::map<const MadPort*, Cleanup> polls_;
  std::map<std::uint32_t, Connection> connections_;  // by local id
  std::uint32_t last_id_ = 0;
};

}  // namespace hblsim::kernel::cm
