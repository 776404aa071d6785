#include "provider/gaudi/standard/send_queue.h"

#include <cstring>

#include "provider/common/error.h"

namespace hblsim::provider {
namespace {

constexpr std::uint64_t kMaxMessageBytes = 1 << 30;

std::span<const ibv_sge> entries_of(const ibv_send_wr& request) {
  return {request.sg_list, static_cast<std::size_t>(request.num_sge)};
}

std::uint64_t bytes_of(const ibv_send_wr& request) {
  std::uint64_t bytes = 0;
  for (const ibv_sge& entry : entries_of(request)) bytes += entry.length;
  return bytes;
}

bool is_inline(const ibv_send_wr& request) { return (request.send_flags & IBV_SEND_INLINE) != 0; }

std::uint64_t pointer_to(const Mapping& memory) {
  return reinterpret_cast<std::uintptr_t>(memory.data());
}

}  // namespace

SendQueue::SendQueue(const ibv_qp& qp, const ibv_qp_cap& cap, bool signal_all, Regions& regions,
                     Completions& completions, std::function<void()> on_refusal)
    : qp_(qp),
      cap_(cap),
      signal_all_(signal_all),
      regions_(regions),
      completions_(completions),
      on_refusal_(std::move(on_refusal)) {}

SendQueue::~SendQueue() {
  completions_.discard(qp_.qp_num);
  if (inline_slots_.data() != nullptr) {
    regions_.space().release(pointer_to(inline_slots_), inline_bytes());
  }
}

void SendQueue::start(const Hardware& hardware) {
  if (inline_bytes() != 0 && inline_slots_.data() == nullptr) {
    Mapping slots = Mapping::anonymous(inline_bytes());
    regions_.space().acquire(pointer_to(slots), inline_bytes());
    inline_slots_ = std::move(slots);
  }
  hardware_ = hardware;
}

void SendQueue::fail(ibv_wc_status status, std::uint32_t syndrome) {
  failed_ = true;
  hardware_.reset();
  backlog_.clear();
  for (const Request& request : outstanding_) {
    complete(request, std::exchange(status, IBV_WC_WR_FLUSH_ERR), std::exchange(syndrome, 0));
  }
  outstanding_.clear();
}

void SendQueue::reset() {
  completions_.discard(qp_.qp_num);
  hardware_.reset();
  outstanding_.clear();
  backlog_.clear();
  failed_ = poisoned_ = false;
  wqes_ = wqes_without_cqe_ = 0;
}

void SendQueue::post_list(ibv_send_wr*& request) {
  try {
    for (; request != nullptr; request = request->next) {
      check(*request, 0);
      enqueue(*request);
    }
  } catch (const Error&) {
    feed_ring();
    throw;
  }
  feed_ring();
}

void SendQueue::post_all(std::span<const ibv_send_wr> requests) {
  for (std::size_t i = 0; i < requests.size(); ++i) check(requests[i], i);
  for (const ibv_send_wr& request : requests) enqueue(request);
  feed_ring();
}

// Faults that ibv_post_send reports at once.
void SendQueue::check(const ibv_send_wr& request, std::size_t ahead) const {
  if (request.opcode != IBV_WR_RDMA_WRITE) {
    throw Error{EOPNOTSUPP, "of the standard opcodes, the NIC has only IBV_WR_RDMA_WRITE"};
  }
  if (!hardware_ && !failed_) throw Error{EINVAL, "the QP is not in RTS"};
  if (request.num_sge < 0 ||
      (!is_inline(request) && static_cast<std::uint32_t>(request.num_sge) > cap_.max_send_sge)) {
    throw Error{EINVAL, "num_sge is above the QP's max_send_sge"};
  }
  if (is_inline(request) && bytes_of(request) > cap_.max_inline_data) {
    throw Error{EINVAL, "the data is longer than the QP's max_inline_data"};
  }
  if (outstanding_.size() + ahead >= cap_.max_send_wr) {
    throw Error{ENOMEM, "max_send_wr requests are outstanding"};
  }
}

// Faults that other NICs report in a completion. This one would send zeros, or drop the write.
ibv_wc_status SendQueue::judge(const ibv_send_wr& request) const {
  const std::uint64_t bytes = bytes_of(request);
  if (bytes == 0) return IBV_WC_SUCCESS;
  if (bytes > kMaxMessageBytes) return IBV_WC_LOC_LEN_ERR;
  for (const ibv_sge& entry : entries_of(request)) {
    if (!is_inline(request) && entry.length != 0 && !regions_.permits(entry)) {
      return IBV_WC_LOC_PROT_ERR;
    }
  }
  const bool reachable = AddressSpace::is_key(request.wr.rdma.rkey) &&
                         AddressSpace::is_mappable(request.wr.rdma.remote_addr, bytes);
  return reachable ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR;
}

void SendQueue::enqueue(const ibv_send_wr& request) {
  Request entry{.id = request.wr_id,
                .bytes = static_cast<std::uint32_t>(bytes_of(request)),
                .signaled = signal_all_ || (request.send_flags & IBV_SEND_SIGNALED) != 0,
                .verdict = judge(request)};
  if (failed_) return complete(entry, IBV_WC_WR_FLUSH_ERR);

  if (!poisoned_) {
    poisoned_ = entry.verdict != IBV_WC_SUCCESS;
    const std::size_t before = backlog_.size();
    if (!poisoned_) enqueue_wqes(request);
    // A NOP stands in for a request that sends nothing, so that it completes in its turn.
    if (backlog_.size() == before) backlog_.emplace_back();
    backlog_.back().local_cqe = entry.signaled || poisoned_;
    wqes_ += backlog_.size() - before;
  }
  entry.end = wqes_;
  outstanding_.push_back(entry);
  ++requests_;
}

// A WQE has one source, so each scatter-gather entry takes one.
void SendQueue::enqueue_wqes(const ibv_send_wr& request) {
  const AddressSpace& space = regions_.space();
  std::uint64_t remote = space.device_address(request.wr.rdma.remote_addr, request.wr.rdma.rkey);
  const auto add = [&](std::uint64_t local, std::uint32_t bytes) {
    if (bytes != 0) backlog_.push_back({local, remote, bytes});
    remote += bytes;
  };
  if (!is_inline(request)) {
    for (const ibv_sge& entry : entries_of(request)) {
      if (entry.length != 0) add(regions_.device_address(entry), entry.length);
    }
    return;
  }
  const std::size_t slot = requests_ % cap_.max_send_wr * cap_.max_inline_data;
  std::uint32_t filled = 0;
  for (const ibv_sge& entry : entries_of(request)) {
    if (entry.length == 0) continue;
    std::memcpy(inline_slots_.data() + slot + filled, reinterpret_cast<const void*>(entry.addr),
                entry.length);
    filled += entry.length;
  }
  add(space.device_address(pointer_to(inline_slots_) + slot), filled);
}

void SendQueue::feed_ring() {
  if (!hardware_ || backlog_.empty() || hardware_->ring.full()) return;
  formats::abi::WorkRing& ring = hardware_->ring;
  // A queue deeper than the ring cannot count on the program's own signals to free ring entries.
  const bool deep = std::uint64_t{cap_.max_send_wr} * cap_.max_send_sge > ring.capacity() ||
                    cap_.max_send_wr > ring.capacity();
  for (; !backlog_.empty() && !ring.full(); backlog_.pop_front()) {
    formats::abi::Write& write = backlog_.front();
    if (deep && ++wqes_without_cqe_ >= ring.capacity() / 2) write.local_cqe = true;
    if (write.local_cqe) wqes_without_cqe_ = 0;
    ring.push(write);
  }
  hardware_->doorbell->ring(hardware_->number, ring.producer_index());
}

void SendQueue::retire(std::uint32_t wqe_index) {
  if (!hardware_) return;
  hardware_->ring.retire_through(wqe_index);
  while (!outstanding_.empty() && outstanding_.front().end <= hardware_->ring.retired()) {
    const Request& request = outstanding_.front();
    if (request.verdict != IBV_WC_SUCCESS) {
      fail(request.verdict, 0);
      return on_refusal_();
    }
    if (request.signaled) complete(request, IBV_WC_SUCCESS);
    outstanding_.pop_front();
  }
  feed_ring();
}

void SendQueue::complete(const Request& request, ibv_wc_status status, std::uint32_t syndrome) {
  ibv_wc completion{};
  completion.wr_id = request.id;
  completion.status = status;
  completion.opcode = IBV_WC_RDMA_WRITE;
  completion.vendor_err = syndrome;
  completion.byte_len = request.bytes;
  completion.qp_num = qp_.qp_num;
  completions_.push(completion);
}

}  // namespace hblsim::provider
