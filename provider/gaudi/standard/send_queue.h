// A standard QP's send queue: work requests in, WQEs to the NIC, work completions out.
#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "provider/common/kernel.h"
#include "provider/gaudi/standard/completions.h"
#include "provider/gaudi/standard/regions.h"

namespace hblsim::provider {

class SendQueue {
 public:
  struct Hardware {
    formats::abi::WorkRing ring;
    formats::abi::DoorbellFifo* doorbell;
    std::uint32_t number;
  };

  // `on_refusal` is told when a request that failed the provider's own checks has had its turn.
  SendQueue(const ibv_qp& qp, const ibv_qp_cap& cap, bool signal_all, Regions& regions,
            Completions& completions, std::function<void()> on_refusal);
  ~SendQueue();
  SendQueue(const SendQueue&) = delete;
  SendQueue& operator=(const SendQueue&) = delete;

  void start(const Hardware& hardware);
  // Completes the oldest request with `status`, and flushes the rest and all that come later.
  void fail(ibv_wc_status status, std::uint32_t syndrome);
  // Forgets all work, and takes no more until start().
  void reset();

  // Posts as many as it can; if it throws, `request` is the first that it did not post.
  void post_list(ibv_send_wr*& request);
  // Posts all or none.
  void post_all(std::span<const ibv_send_wr> requests);

  // For a requester CQE.
  void retire(std::uint32_t wqe_index);

  bool idle() const { return outstanding_.empty(); }
  bool failed() const { return failed_; }

 private:
  struct Request {
    std::uint64_t id;
    std::uint64_t end;  // one past the number of its last WQE
    std::uint32_t bytes;
    bool signaled;
    ibv_wc_status verdict;  // of the provider's own checks
  };

  void check(const ibv_send_wr& request, std::size_t ahead) const;
  ibv_wc_status judge(const ibv_send_wr& request) const;
  void enqueue(const ibv_send_wr& request);
  void enqueue_wqes(const ibv_send_wr& request);
  void feed_ring();
  void complete(const Request& request, ibv_wc_status status, std::uint32_t syndrome = 0);
  std::size_t inline_bytes() const { return std::size_t{cap_.max_send_wr} * cap_.max_inline_data; }

  const ibv_qp& qp_;
  ibv_qp_cap cap_;
  bool signal_all_;
  Regions& regions_;
  Completions& completions_;
  std::function<void()> on_refusal_;

  std::optional<Hardware> hardware_;
  bool failed_ = false;
  std::deque<Request> outstanding_;
  std::deque<formats::abi::Write> backlog_;  // WQEs for which the ring has no room yet
  std::uint64_t requests_ = 0;
  std::uint64_t wqes_ = 0;
  std::uint32_t wqes_without_cqe_ = 0;
  bool poisoned_ = false;  // a refused request waits for its turn, so nothing more is sent
  Mapping inline_slots_;   // the NIC's inline form takes only one size, so the data is copied here
};

}  // namespace hblsim::provider
