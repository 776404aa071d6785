// RDMA writes between cards, whichever interface drives them. raw/ implements this with Gaudi's
// direct verbs and raw WQEs, and standard.cpp with standard verbs.
#pragma once

#include <infiniband/verbs.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/abi/rings.h"
#include "hbl_perf/lib/check.h"

namespace hbl {

namespace abi = hblsim::formats::abi;

using abi::Write;

enum class Memory : std::uint32_t { kHost, kHugeHost, kDevice };

struct PortSize {
  std::uint32_t qps = 1;
  std::uint32_t wq_entries = 256;   // a power of two, from 16
  std::uint32_t cq_entries = 8192;  // a power of two, from 4
  // With standard verbs a remote CQE uses up a receive entry. They are posted again half a queue at
  // a time, so that few writes wait for that doorbell.
  std::uint32_t receive_entries = 16;
};

// What a peer must know to connect. An internal port ignores the GID: its cable picks the peer.
struct Endpoint {
  std::uint32_t qpn;
  ibv_gid gid;
};

struct Path {
  std::uint32_t mtu = 8192;
  std::uint8_t timeout = 13;  // resend after about 2^(timeout + 2) microseconds; 0 for never
  // The one key that a raw Gaudi QP compares, and the one that it sends.
  std::uint32_t local_key = 0;
  std::uint32_t remote_key = 0;
  // The law of congestion control on an external port, as congestion::Choice takes it; empty for
  // none. On a Gaudi it runs in Port::poll().
  std::string cc{};
};

namespace transport {

class Buffer;
class Port;
class QueuePair;

struct Features {
  bool device_memory;  // which the NIC can also add to
  bool remote_cqes;
  bool internal_ports;
  std::uint32_t max_mtu;
  std::uint32_t second_port_qp_offset = 0;  // how much higher the QP numbers of ports 2, 4, ... are
};

struct PortState {
  unsigned number;  // counted from 1
  // An internal port is cabled to another card of the server; an external one has an IP address.
  bool external;
  bool link_up;
};

// How many cards this machine has, and whether hbl_<index> is a Gaudi. Neither opens a card.
unsigned count_cards();
bool is_gaudi(unsigned index);

class Device {
 public:
  virtual ~Device() = default;

  virtual ibv_context* context() const = 0;
  // Host memory is page-aligned and zeroed.
  virtual std::unique_ptr<Buffer> make_buffer(Memory kind, std::size_t bytes) const = 0;
  virtual std::unique_ptr<Port> make_port(unsigned number, const PortSize& size) const = 0;
  // Throws for an error that the NIC has reported other than in a CQ.
  virtual void check_events() const {}
  // Whether the NIC has touched an unmapped address since the last call, and failed no write for
  // it.
  virtual bool page_faulted() const { return false; }

  const Features& features() const { return features_; }
  // Such as "hbl_0 port 1".
  std::string port_name(unsigned port) const;
  PortState query_port(unsigned port) const;
  std::vector<PortState> query_ports() const;
  bool is_external(unsigned port) const { return query_port(port).external; }
  std::vector<unsigned> ports(bool external) const;
  // Throws if the port has none.
  ibv_gid_entry ipv4_gid(unsigned port) const;

  // Spins until `done` holds, or until `patience` is over. Throws if the NIC reports an error.
  template <class Done>
  bool wait_for(std::chrono::nanoseconds patience, Done done) const {
    constexpr unsigned kSpinsPerCheck = 16;
    std::chrono::steady_clock::time_point deadline;
    for (std::uint64_t spins = 1; !done(); ++spins) {
      if (spins % kSpinsPerCheck != 0) continue;
      check_events();
      const auto now = std::chrono::steady_clock::now();
      if (spins == kSpinsPerCheck) deadline = now + patience;
      if (now > deadline) return false;
    }
    return true;
  }

  template <class Done>
  void wait(const char* what, Done done) const {
    // Longer than a QP takes to give up at the default timeout, which is the better message.
    constexpr std::chrono::seconds kPatience{30};
    if (!wait_for(kPatience, done)) check(ETIMEDOUT, std::string("waiting for ") + what);
  }

 protected:
  Features features_{};
  unsigned port_count_ = 0;
};

// What a peer must know to write to a buffer.
struct RemoteBuffer {
  std::uint64_t address;
  std::uint32_t key;
  Memory memory;
};

// Of the memory regions at the two ends of a write. Raw WQEs have no use for them.
struct Keys {
  std::uint32_t local = 0;
  std::uint32_t remote = 0;
};

// Memory that the NIC can reach.
class Buffer {
 public:
  virtual ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  // For writes, on this card or its peer.
  std::uint64_t address() const { return address_; }
  std::size_t size() const { return bytes_; }
  // Empty for device memory, which the program can reach only by RDMA.
  std::span<std::uint8_t> host() const { return pages_.first(pages_.empty() ? 0 : bytes_); }

  RemoteBuffer for_peer() const { return {address_, keys_.remote, kind_}; }
  Keys keys_to(const RemoteBuffer& target) const { return {keys_.local, target.key}; }

 protected:
  // Allocates host memory, if that is the kind.
  Buffer(Memory kind, std::size_t bytes);

  // host(), to the end of its last huge page.
  std::span<std::uint8_t> pages() const { return pages_; }

  std::uint64_t address_ = 0;
  Keys keys_;

 private:
  Memory kind_;
  std::size_t bytes_;
  std::span<std::uint8_t> mapping_;  // pages_, and what aligns it
  std::span<std::uint8_t> pages_;
};

// A port that is set up, with one CQ for all its QPs.
class Port {
 public:
  virtual ~Port() = default;
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;

  virtual std::unique_ptr<QueuePair> make_qp() = 0;
  // Passes new completions to their QPs.
  virtual void poll() = 0;

  const Device& device() const { return device_; }
  unsigned number() const { return number_; }
  std::string name() const { return device_.port_name(number_); }
  const PortSize& size() const { return size_; }

 protected:
  Port(const Device& device, unsigned number, const PortSize& size)
      : device_(device), number_(number), size_(size) {}

  // Null once it has been destroyed.
  QueuePair* find_qp(std::uint32_t qpn) const;

 private:
  friend class QueuePair;

  const Device& device_;
  unsigned number_;
  PortSize size_;
  std::map<std::uint32_t, QueuePair*> qps_;
};

class QueuePair {
 public:
  virtual ~QueuePair();
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;

  Port& port() const { return port_; }
  const Endpoint& endpoint() const { return *endpoint_; }
  void connect(const Endpoint& peer, const Path& path = {}) { capacity_ = start(peer, path); }

  // Queues a write, which the NIC sees after ring(). If the WQ is full, this first rings and waits:
  // so one write in every wq_entries - 1 must ask for a local CQE.
  void post(const Write& write, Keys keys = {});
  void ring();
  bool full() const { return posted_ - completed_ == capacity_; }

  // Counts of writes. A local CQE completes its own write and all before it.
  std::uint64_t posted() const { return posted_; }
  std::uint64_t completed() const { return completed_; }
  // Counts the peer's writes that asked for a remote CQE.
  std::uint64_t received() const { return received_; }
  std::uint32_t last_tag() const { return last_tag_; }

  void await_completed(std::uint64_t count);
  void await_received(std::uint64_t count);

  // Called from Port::poll(), after completed() has grown. May be empty.
  std::function<void()> on_completed;
  // The same for each remote CQE.
  std::function<void(std::uint32_t tag)> on_received;

  // Posts one write, and returns when the peer has acknowledged it.
  void write_and_wait(Write write, Keys keys = {});

 protected:
  explicit QueuePair(Port& port) : port_(port) {}

  // From then on the port finds this QP by its number.
  void set_endpoint(const Endpoint& endpoint);
  void note_completed(std::uint64_t count);
  void note_received(std::uint32_t tag);

 private:
  // Moves to RTS. Returns how many writes the WQ holds.
  virtual std::uint32_t start(const Endpoint& peer, const Path& path) = 0;
  virtual void push(const Write& write, Keys keys) = 0;
  virtual void ring_doorbell() = 0;

  Port& port_;
  std::optional<Endpoint> endpoint_;
  std::uint32_t capacity_ = 0;
  std::uint64_t posted_ = 0;
  std::uint64_t rung_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t received_ = 0;
  std::uint32_t last_tag_ = 0;
};

}  // namespace transport
}  // namespace hbl
