// A completion queue, for ibv_poll_cq and for the extended calls alike.
#pragma once

#include <vector>

#include "provider/next/objects.h"

namespace hblsim::provider::next {

class Cq : public Handle<ibv_cq_ex> {
 public:
  Cq(Context& owner, const ibv_cq_init_attr_ex& attr);

  static Cq& of(ibv_cq* cq) { return *static_cast<Cq*>(reinterpret_cast<ibv_cq_ex*>(cq)); }

  // It takes the context's lock itself.
  int poll(std::span<ibv_wc> into);

  void arm(bool solicited_only);
  void resize(std::uint32_t completions);
  // Drops the entries of a QP that has been reset or destroyed.
  void discard_entries_of(std::uint32_t qpn);

 private:
  static Cq& of(ibv_cq_ex* cq) { return *static_cast<Cq*>(cq); }
  void install_extended_calls();
  void map_ring(std::uint32_t first_index);
  int advance();

  std::uint32_t read_producer_index() const;
  void note_produced(std::uint32_t index);
  void refresh(std::unique_lock<std::mutex>& lock);
  std::uint32_t known_entries() const { return produced_ - consumed_; }
  hw::Cqe& entry_at(std::uint32_t index) const;
  bool take(hw::Cqe& entry);

  Context& context_;
  abi::CreateCqReply rings_{};
  // The rings that the CQ has had, for as long as they hold entries. The last is `rings_.ring`.
  struct Ring {
    std::unique_ptr<RingMemory> memory;
    std::uint32_t entries;
    std::uint32_t first_index;
  };
  std::vector<Ring> memory_;
  std::unique_ptr<RingMemory> index_page_;
  std::uint32_t produced_ = 0;  // as last seen
  std::uint32_t consumed_ = 0;
  std::uint32_t reported_ = 0;

  std::mutex polling_;  // from ibv_start_poll to ibv_end_poll
  hw::Cqe current_{};
};

}  // namespace hblsim::provider::next
