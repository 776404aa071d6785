#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "sim/gaudi/contexts.h"
#include "testbench/driver/port.h"
#include "testbench/driver/work_request.h"

namespace hblsim::bench {

struct QpOptions {
  std::uint32_t entries = 16;
  std::uint8_t wq_type = formats::wq_type::kWrite;
  bool wide_entries = false;
  std::uint32_t mtu_bytes = 8192;
  std::uint8_t timeout = 13;
  std::uint32_t key = 0;
  std::uint32_t first_psn = 0;
  std::uint32_t window = 0;  // packets; 0 for none
  std::uint32_t number = 0;  // 0 for the port's next
  std::uint32_t asid = 1;    // the port's work queue arrays must be mapped there
  unsigned cq = Port::kCq;
  std::uint8_t dscp = 0;  // on a Gaudi it picks a priority, from 1 to 3
};

class Qp {
 public:
  Qp(Port& its_port, AddressSpace& its_space, std::uint32_t its_qpn, const QpOptions& its_options);

  // Points this QP's contexts at `peer`, and gives them to the card.
  void connect(const Qp& peer);
  // Gives `requester` and `responder` to the card again, whole.
  void write_contexts();
  // Changes one field of the requester's context as it is in the card.
  void write_requester_field(formats::Field field, std::uint64_t value);

  // Queues work. flush() writes as much as the ring has room for, and rings one doorbell; the rest
  // follows as requester CQEs free entries.
  void post(const WorkRequest& request);
  void post(const Entries& entries) { backlog_.push(entries); }
  void flush();
  // What post() would queue, for a caller that wants to change it first.
  Entries encode_next(const WorkRequest& request) const;

  // The steps of flush(), for a caller that paces its own work. Unless `whole`, the half of a
  // rendezvous sender's entry that is its peer's to write is left alone.
  bool has_room() const { return ring_.distance(ci_, pi_) < ring_.capacity; }
  void write_next(const Entries& entries, bool whole = false);
  void ring() { port.doorbell(qpn, pi_, fifo_); }
  void free_through(std::uint32_t index) { ci_ = ring_.next(index); }
  // The patcher will write the next entry.
  void skip_next() { pi_ = ring_.next(pi_); }
  std::uint32_t pi() const { return pi_; }

  std::uint64_t send_entry_address(std::uint32_t slot) const;

  // The driver calls it for each CQE that names this QP.
  void take(const SeenCqe& cqe);

  Port& port;
  const std::uint32_t qpn;
  const QpOptions options;
  RequesterContext requester;
  ResponderContext responder;

  // CQEs go to `on_cqe` if it is set, and are kept here if not.
  std::function<void(const SeenCqe&)> on_cqe;
  std::vector<SeenCqe> requester_cqes;
  std::vector<SeenCqe> responder_cqes;

 private:
  AddressSpace& space_;
  unsigned fifo_;
  std::uint32_t place_ = port.ring_of(qpn).value_or(qpn);  // in the work queue arrays
  RingShape ring_;
  Fifo<Entries> backlog_;
  std::uint32_t pi_ = 0;
  std::uint32_t ci_ = 0;
  std::uint32_t rendezvous_posted_ = 0;
};

}  // namespace hblsim::bench
