// Thin owners for standard verbs objects. Failures are exceptions.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <functional>
#include <span>

#include "hbl_perf/lib/check.h"

namespace hbl::verbs {

inline constexpr std::uint8_t kPort = 1;
inline constexpr int kWritable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

// A context on hbl_N, with a PD and one CQ.
struct Device {
  explicit Device(unsigned card, int completions = 1024);

  // Waits for the CQ's next entry, for ten seconds at most.
  ibv_wc next_completion() const;
  // The same, but throws if it tells of a failure.
  ibv_wc next_success() const;

  Handle<ibv_context> context;
  Handle<ibv_pd> pd;
  Handle<ibv_cq> cq;
  ibv_gid gid{};
};

class Region {
 public:
  Region(const Device& device, void* data, std::size_t bytes, int access = IBV_ACCESS_LOCAL_WRITE);

  std::uint64_t address() const { return reinterpret_cast<std::uintptr_t>(mr_->addr); }
  std::uint32_t rkey() const { return mr_->rkey; }
  ibv_sge part(std::size_t offset, std::size_t bytes) const {
    return {address() + offset, static_cast<std::uint32_t>(bytes), mr_->lkey};
  }
  ibv_sge whole() const { return part(0, mr_->length); }

 private:
  Handle<ibv_mr> mr_;
};

// What a peer needs to reach a QP.
struct Address {
  ibv_gid gid;
  std::uint32_t qpn;
};

class Qp {
 public:
  // On the device's PD and CQ, with `depth` entries in each of its queues.
  static ibv_qp_init_attr_ex defaults(const Device& device, ibv_qp_type type = IBV_QPT_RC,
                                      std::uint32_t depth = 64);

  explicit Qp(const Device& device) : Qp(device, defaults(device)) {}
  Qp(const Device& device, ibv_qp_init_attr_ex attributes);

  ibv_qp* get() const { return qp_.get(); }
  Address address() const { return {gid_, qp_->qp_num}; }

  // From RESET to RTS, for RC or either end of XRC. `adjust` may change the attributes first.
  void connect(const Address& peer, const std::function<void(ibv_qp_attr&)>& adjust = {}) const;
  // Adds the signal flag.
  void post(ibv_send_wr request, ibv_sge data) const;

 private:
  Handle<ibv_qp> qp_;
  ibv_gid gid_;
};

void connect(const Qp& one, const Qp& other);

// A read or write.
ibv_send_wr rdma(ibv_wr_opcode opcode, std::uint64_t remote_address, std::uint32_t rkey);

// A domain that all who open the file at `path` share, and an SRQ in it.
Handle<ibv_xrcd> open_xrc_domain(const Device& device, const char* path);
// With a null `domain` it is a basic SRQ.
Handle<ibv_srq> make_srq(const Device& device, std::uint32_t entries, ibv_xrcd* domain = nullptr);
void post_receive(ibv_srq* srq, std::uint64_t wr_id, ibv_sge buffer);

// A whole number from 1 to `most`; `name` is for the message.
unsigned parse_count(const char* name, const char* text, unsigned most);

}  // namespace hbl::verbs
