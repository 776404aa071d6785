#include "provider/next/cq.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>

#include <atomic>

#include "provider/next/rings.h"

namespace hblsim::provider::next {
namespace {

using Doorbell = hw::doorbell::Kind;

// The card writes this field as zero.
constexpr std::uint64_t kDiscarded = 1;

void check_creation(const ibv_cq_init_attr_ex& attr) {
  constexpr std::uint64_t kFields = std::uint64_t{IBV_WC_STANDARD_FLAGS} |
                                    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_TM_INFO;
  if ((attr.wc_flags & ~kFields) != 0) {
    throw Error{EOPNOTSUPP, "completions have no VLAN, flow tag or wall-clock time"};
  }
  if ((attr.comp_mask & ~std::uint32_t{IBV_CQ_INIT_ATTR_MASK_FLAGS}) != 0 ||
      (attr.comp_mask != 0 &&
       (attr.flags & ~std::uint32_t{IBV_CREATE_CQ_ATTR_SINGLE_THREADED}) != 0)) {
    throw Error{EOPNOTSUPP, "a CQ takes no parent domain, and no flag but SINGLE_THREADED"};
  }
}

// RoCE has no service level. In its place ConnectX gives a datagram's kind, and UCX drops any that
// does not say UDP over its own version of IP there.
std::uint8_t service_level(const hw::Cqe& entry) {
  constexpr std::uint8_t kUdpOverIpv4 = 0b1010, kUdpOverIpv6 = 0b1001;
  if ((entry.flags & hw::cqe_flag::kIpv6) != 0) return kUdpOverIpv6;
  return (entry.flags & hw::cqe_flag::kGrh) != 0 ? kUdpOverIpv4 : 0;
}

unsigned flags_of(const hw::Cqe& entry) { return entry.flags & ~unsigned{hw::cqe_flag::kIpv6}; }

ibv_wc to_verbs(const hw::Cqe& entry) {
  ibv_wc completion{.wr_id = entry.wr_id,
                    .status = static_cast<ibv_wc_status>(entry.status),
                    .opcode = static_cast<ibv_wc_opcode>(entry.opcode),
                    .byte_len = entry.bytes,
                    .qp_num = entry.qpn,
                    .src_qp = entry.source_qpn,
                    .wc_flags = flags_of(entry),
                    .sl = service_level(entry)};
  completion.imm_data = entry.immediate;
  return completion;
}

}  // namespace

Cq::Cq(Context& owner, const ibv_cq_init_attr_ex& attr) : context_(owner) {
  check_creation(attr);
  Command command(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE);
  command.in(UVERBS_ATTR_CREATE_CQ_CQE, attr.cqe)
      .in(UVERBS_ATTR_CREATE_CQ_USER_HANDLE,
          reinterpret_cast<std::uintptr_t>(static_cast<ibv_cq_ex*>(this)))
      .in(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, attr.comp_vector)
      .out(UVERBS_ATTR_CREATE_CQ_RESP_CQE, cqe)
      .out(UVERBS_ATTR_UHW_OUT, rings_);
  if (attr.channel != nullptr) command.handle(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, attr.channel->fd);
  handle = adopt(owner, UVERBS_OBJECT_CQ,
                 command.create(owner.kernel().fd, UVERBS_ATTR_CREATE_CQ_HANDLE));
  map_ring(0);
  index_page_ = std::make_unique<RingMemory>(owner.kernel(), rings_.index_handle);
  install_extended_calls();
}

void Cq::map_ring(std::uint32_t first_index) {
  const abi::Ring& ring = rings_.ring;
  memory_.push_back(
      {std::make_unique<RingMemory>(context_.kernel(), ring.handle, ring.entries * sizeof(hw::Cqe)),
       ring.entries, first_index});
}

void Cq::resize(std::uint32_t completions) {
  abi::ResizeCqRequest position{consumed_};
  for (std::uint32_t index = consumed_; index != produced_; ++index) {
    if (entry_at(index).reserved == kDiscarded) ++position.consumed;
  }
  const ib_uverbs_resize_cq request{.cq_handle = handle, .cqe = completions};
  ib_uverbs_resize_cq_resp reply{};
  abi::ResizeCqReply change{};
  Command::legacy(IB_USER_VERBS_CMD_RESIZE_CQ)
      .in(UVERBS_ATTR_CORE_IN, request)
      .in(UVERBS_ATTR_UHW_IN, position)
      .out(UVERBS_ATTR_CORE_OUT, reply)
      .out(UVERBS_ATTR_UHW_OUT, change)
      .run(context_.kernel().fd);
  cqe = static_cast<int>(reply.cqe);
  if (change.ring.handle == 0) return;
  rings_.ring = change.ring;
  map_ring(static_cast<std::uint32_t>(change.first_index));
}

std::uint32_t Cq::read_producer_index() const {
  const std::uint32_t index = *reinterpret_cast<const volatile std::uint32_t*>(index_page_->data());
  std::atomic_thread_fence(std::memory_order_acquire);
  return index;
}

void Cq::note_produced(std::uint32_t index) {
  // Another thread may have seen a later one meanwhile.
  const std::uint32_t news = (index - produced_) & hw::kIndexMask;
  if (news <= rings_.ring.entries) produced_ += news;
}

// A thread can spend long in this load, and must not keep the others from posting.
void Cq::refresh(std::unique_lock<std::mutex>& lock) {
  index_page_->data();  // any mapping is done under the lock
  lock.unlock();
  const std::uint32_t index = read_producer_index();
  lock.lock();
  note_produced(index);
}

hw::Cqe& Cq::entry_at(std::uint32_t index) const {
  const Ring* ring = &memory_.back();
  while (ring != memory_.data() && static_cast<std::int32_t>(index - ring->first_index) < 0) --ring;
  return reinterpret_cast<hw::Cqe*>(ring->memory->data())[index & (ring->entries - 1)];
}

bool Cq::take(hw::Cqe& entry) {
  while (known_entries() != 0) {
    while (memory_.size() > 1 && static_cast<std::int32_t>(consumed_ - memory_[1].first_index) >= 0)
      memory_.erase(memory_.begin());
    entry = entry_at(consumed_++);
    // The ring is twice the CQ's size, so the card need not hear of every entry.
    if (rings_.strict != 0 || consumed_ - reported_ >= rings_.ring.entries / 8) {
      reported_ = consumed_;
      context_.ring(Doorbell::kConsumed, rings_.ring.number, consumed_);
    }
    if (entry.reserved != kDiscarded && retire(context_, entry)) return true;
  }
  return false;
}

int Cq::poll(std::span<ibv_wc> into) try {
  std::unique_lock lock(context_.mutex);
  std::size_t count = 0;
  const auto drain = [&] {
    hw::Cqe entry;
    while (count < into.size() && take(entry)) into[count++] = to_verbs(entry);
  };
  drain();
  if (count < into.size()) {
    refresh(lock);
    drain();
  }
  return static_cast<int>(count);
} catch (const Error& error) {
  report("poll_cq", error);
  return -error.code;
}

void Cq::arm(bool solicited_only) {
  if (rings_.strict != 0) context_.ring(Doorbell::kSeen, rings_.ring.number, read_producer_index());
  reported_ = consumed_;
  context_.ring(solicited_only ? Doorbell::kArmSolicited : Doorbell::kArm, rings_.ring.number,
                consumed_);
}

void Cq::discard_entries_of(std::uint32_t qpn) {
  note_produced(read_producer_index());
  for (std::uint32_t index = consumed_; index != produced_; ++index) {
    hw::Cqe& entry = entry_at(index);
    if (entry.qpn != qpn || entry.reserved == kDiscarded) continue;
    const bool unexpected =
        entry.opcode == hw::Completed::kTagReceive && entry.source == hw::Source::kReceiveRing;
    if (retire(context_, entry) && unexpected) {
      auto& tags = context_.receive_rings.at(entry.receive_queue)->tags;
      if (tags) tags->hide_unexpected();
    }
    entry.reserved = kDiscarded;
  }
  if (rings_.strict == 0) return;
  // The card must count only what the program can still see.
  std::uint32_t first = produced_;
  for (std::uint32_t index = produced_; index-- != consumed_;) {
    if (entry_at(index).reserved != kDiscarded) entry_at(--first) = entry_at(index);
  }
  if (first == consumed_) return;
  reported_ = consumed_ = first;
  context_.ring(Doorbell::kConsumed, rings_.ring.number, consumed_);
}

int Cq::advance() try {
  std::unique_lock lock(context_.mutex);
  if (!take(current_)) {
    refresh(lock);
    if (!take(current_)) return ENOENT;
  }
  wr_id = current_.wr_id;
  status = static_cast<ibv_wc_status>(current_.status);
  return 0;
} catch (const Error& error) {
  report("poll_cq", error);
  return error.code;
}

void Cq::install_extended_calls() {
  start_poll = [](ibv_cq_ex* cq, ibv_poll_cq_attr* attr) {
    if (attr != nullptr && attr->comp_mask != 0) return EINVAL;
    Cq& self = of(cq);
    self.polling_.lock();
    const int error = self.advance();
    if (error != 0) self.polling_.unlock();
    return error;
  };
  next_poll = [](ibv_cq_ex* cq) { return of(cq).advance(); };
  end_poll = [](ibv_cq_ex* cq) { of(cq).polling_.unlock(); };
  read_opcode = [](ibv_cq_ex* cq) { return static_cast<ibv_wc_opcode>(of(cq).current_.opcode); };
  read_byte_len = [](ibv_cq_ex* cq) { return of(cq).current_.bytes; };
  read_imm_data = [](ibv_cq_ex* cq) { return of(cq).current_.immediate; };
  read_qp_num = [](ibv_cq_ex* cq) { return of(cq).current_.qpn; };
  read_src_qp = [](ibv_cq_ex* cq) { return of(cq).current_.source_qpn; };
  read_wc_flags = [](ibv_cq_ex* cq) -> unsigned { return flags_of(of(cq).current_); };
  read_completion_ts = [](ibv_cq_ex* cq) { return of(cq).current_.timestamp_ns; };
  read_tm_info = [](ibv_cq_ex* cq, ibv_wc_tm_info* info) {
    *info = {of(cq).current_.tag, of(cq).current_.app_context};
  };
  read_vendor_err = read_slid = [](ibv_cq_ex*) { return std::uint32_t{0}; };
  read_sl = [](ibv_cq_ex* cq) { return service_level(of(cq).current_); };
  read_dlid_path_bits = [](ibv_cq_ex*) { return std::uint8_t{0}; };
}

}  // namespace hblsim::provider::next
