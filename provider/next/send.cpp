// Send WQEs, from ibv_post_send and from the ibv_wr_* calls.
#include <cstring>

#include "provider/next/qp.h"

namespace hblsim::provider::next {
namespace {

using hw::Opcode;

// The bit of an operation in send_ops_flags is its opcode.
constexpr std::uint64_t kSends = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
constexpr std::uint64_t kWrites = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
constexpr std::uint64_t kReads = IBV_QP_EX_WITH_RDMA_READ;
constexpr std::uint64_t kAtomics =
    IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
constexpr std::uint64_t kLocal = IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_BIND_MW;
constexpr std::uint64_t kWindows = kLocal | IBV_QP_EX_WITH_SEND_WITH_INV;
constexpr std::uint64_t kCarryData = kSends | kWrites | IBV_QP_EX_WITH_SEND_WITH_INV;

constexpr std::uint64_t operation(Opcode opcode) {
  return std::uint64_t{1} << static_cast<unsigned>(opcode);
}
static_assert(operation(Opcode::kRead) == kReads &&
              (operation(Opcode::kSend) | operation(Opcode::kSendImmediate)) == kSends);

hw::SendWqe begin(Opcode opcode, std::uint64_t wr_id, unsigned flags) {
  constexpr unsigned kCopied = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED;
  if ((flags & ~(kCopied | IBV_SEND_INLINE)) != 0) {
    throw Error{EINVAL, "the flags may be FENCE, SIGNALED, SOLICITED and INLINE"};
  }
  hw::SendWqe wqe;
  std::memset(&wqe, 0, sizeof wqe);
  wqe.opcode = opcode;
  wqe.flags = static_cast<std::uint8_t>(flags & kCopied);
  wqe.wr_id = wr_id;
  return wqe;
}

void set_remote(hw::SendWqe& wqe, std::uint32_t key, std::uint64_t address) {
  wqe.remote_key = key;
  wqe.remote_address = address;
}

void set_datagram(hw::SendWqe& wqe, ibv_ah* ah, std::uint32_t qpn, std::uint32_t qkey) {
  const abi::CreateAhReply& address = static_cast<Ah&>(required(ah, "ah")).address;
  wqe.datagram = {address.mac, address.ipv4, qkey};
  wqe.ip_kinds = address.ip_kinds;
  wqe.remote_number = qpn;
}

// `type` is the one that this way of binding is for.
void set_bind(hw::SendWqe& wqe, const ibv_mw* window, ibv_mw_type type, std::uint32_t key,
              const ibv_mw_bind_info& info) {
  constexpr unsigned kRights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                               IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
                               IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED;
  if (required(window, "mw").type != type) {
    throw Error{EINVAL, "ibv_bind_mw binds a window of type 1, and a work request one of type 2"};
  }
  if ((info.mw_access_flags & ~kRights) != 0) throw Error{EINVAL, "unknown mw_access_flags"};
  if (type == IBV_MW_TYPE_1 && (info.mw_access_flags & IBV_ACCESS_ZERO_BASED) != 0) {
    throw Error{EINVAL, "only a window of type 2 can be zero-based"};
  }
  // The program chooses only the key's last byte.
  set_remote(wqe, (window->rkey & ~0xFFU) | (key & 0xFF), info.addr);
  wqe.bind = {info.length, info.length != 0 ? required(info.mr, "bind_info.mr").lkey : 0,
              info.mw_access_flags};
}

void add_inline(hw::SendWqe& wqe, const void* data, std::size_t bytes) {
  if (bytes > wqe.inline_data.size() - wqe.inline_bytes) {
    throw Error{EINVAL, "inline data may have " + std::to_string(hw::kMaxInlineBytes) + " bytes"};
  }
  if (bytes != 0) std::memcpy(&wqe.inline_data[wqe.inline_bytes], data, bytes);
  wqe.inline_bytes += static_cast<std::uint32_t>(bytes);
  wqe.flags |= hw::send_flag::kInline;
}

hw::SendWqe to_wqe(const ibv_send_wr& request, ibv_qp_type type) {
  if (request.opcode > IBV_WR_SEND_WITH_INV) {
    throw Error{EOPNOTSUPP, "the NIC has sends, writes, reads, two atomics, bind and invalidate"};
  }
  hw::SendWqe wqe = begin(static_cast<Opcode>(request.opcode), request.wr_id, request.send_flags);
  const std::uint64_t kind = operation(wqe.opcode);
  if (wqe.opcode == Opcode::kSendImmediate || wqe.opcode == Opcode::kWriteImmediate) {
    wqe.immediate = request.imm_data;
  }
  if (wqe.opcode == Opcode::kBindWindow) {
    const auto& bind = request.bind_mw;
    set_bind(wqe, bind.mw, IBV_MW_TYPE_2, bind.rkey, bind.bind_info);
  } else if ((kind & kWindows) != 0) {
    wqe.immediate = request.invalidate_rkey;
  } else if ((kind & kAtomics) != 0) {
    const auto& atomic = request.wr.atomic;
    set_remote(wqe, atomic.rkey, atomic.remote_addr);
    wqe.atomic = wqe.opcode == Opcode::kFetchAdd
                     ? hw::SendWqe::Atomic{0, atomic.compare_add}
                     : hw::SendWqe::Atomic{atomic.compare_add, atomic.swap};
  } else if ((kind & kSends) == 0) {
    set_remote(wqe, request.wr.rdma.rkey, request.wr.rdma.remote_addr);
  } else if (type == IBV_QPT_UD) {
    set_datagram(wqe, request.wr.ud.ah, request.wr.ud.remote_qpn, request.wr.ud.remote_qkey);
  }
  if (type == IBV_QPT_XRC_SEND) wqe.remote_number = request.qp_type.xrc.remote_srqn;

  if ((kind & kLocal) != 0) return wqe;
  if ((request.send_flags & IBV_SEND_INLINE) != 0 && (kind & kCarryData) != 0) {
    hw::Sges checked;
    copy_sges(request.sg_list, request.num_sge, checked);
    for (int i = 0; i < request.num_sge; ++i) {
      const ibv_sge& part = request.sg_list[i];
      add_inline(wqe, reinterpret_cast<const void*>(part.addr), part.length);
    }
  } else {
    wqe.sge_count = copy_sges(request.sg_list, request.num_sge, wqe.sges);
  }
  return wqe;
}

}  // namespace

std::uint64_t operations_of(ibv_qp_type type) {
  if (type == IBV_QPT_UD) return kSends;
  return kSends | kWrites | (type == IBV_QPT_UC ? kLocal : kReads | kAtomics | kWindows);
}

std::uint64_t capabilities_for(std::uint64_t operations) {
  return ((operations & kWrites) != 0 ? abi::capability::kRdmaWrite : 0) |
         ((operations & kReads) != 0 ? abi::capability::kRdmaRead : 0) |
         ((operations & kAtomics) != 0 ? abi::capability::kAtomics : 0) |
         ((operations & kWindows) != 0 ? abi::capability::kMemoryWindows : 0);
}

SendRing& Qp::ready_send_ring() {
  if (!send_ring_) throw Error{EINVAL, "a QP that receives XRC or matches tags cannot send"};
  if (qp_base.state < IBV_QPS_RTS) throw Error{EINVAL, "the QP has not reached RTS"};
  return *send_ring_;
}

void Qp::check(const hw::SendWqe& wqe) const {
  const std::uint64_t kind = operation(wqe.opcode);
  if ((kind & operations_of(qp_base.qp_type)) == 0) {
    throw Error{EINVAL, "UD only sends, and UC has no reads, atomics or sends with invalidate"};
  }
  const bool zero_based =
      wqe.opcode == Opcode::kBindWindow && (wqe.bind.access & IBV_ACCESS_ZERO_BASED) != 0;
  const std::uint64_t needed =
      capabilities_for(kind) | (zero_based ? abi::capability::kZeroBasedRegions : 0);
  if ((needed & ~context_.capabilities()) != 0) {
    throw Error{EOPNOTSUPP, "the device's capability for this operation is off"};
  }
  if (qp_base.qp_type == IBV_QPT_UD && wqe.datagram.ipv4 == 0) {
    throw Error{EINVAL, "a datagram needs ibv_wr_set_ud_addr"};
  }
  if ((wqe.flags & hw::send_flag::kInline) != 0 && (kind & kCarryData) == 0) {
    throw Error{EINVAL, "only sends and writes take inline data"};
  }
}

void Qp::post(ibv_send_wr*& request) {
  SendRing& ring = ready_send_ring();
  post_list(ring, request, [&](const ibv_send_wr& one) {
    const hw::SendWqe wqe = to_wqe(one, qp_base.qp_type);
    check(wqe);
    ring.append(wqe);
  });
}

void Qp::bind(ibv_mw& window, const ibv_mw_bind& request) {
  SendRing& ring = ready_send_ring();
  hw::SendWqe wqe = begin(Opcode::kBindWindow, request.wr_id, request.send_flags);
  set_bind(wqe, &window, IBV_MW_TYPE_1, ibv_inc_rkey(window.rkey), request.bind_info);
  check(wqe);
  ring.append(wqe);
  ring.publish();
  window.rkey = wqe.remote_key;
}

class Qp::Batch {
 public:
  explicit Batch(ibv_qp_ex* qp) : qp_(*static_cast<Qp*>(qp)) {}

  void start() { qp_.batch_open_.lock(); }

  // An operation, and then each of its parts.
  Batch& add(Opcode opcode) {
    return record([&] { qp_.batch_.push_back(begin(opcode, qp_.wr_id, qp_.wr_flags)); });
  }
  template <class Change>
  Batch& set(Change change) {
    return record([&] {
      if (qp_.batch_.empty()) throw Error{EINVAL, "an operation must come before its data"};
      change(qp_.batch_.back());
    });
  }
  Batch& remote(std::uint32_t key, std::uint64_t address) {
    return set([&](hw::SendWqe& wqe) { set_remote(wqe, key, address); });
  }
  void immediate(std::uint32_t value) {
    set([&](hw::SendWqe& wqe) { wqe.immediate = value; });
  }
  void operands(std::uint64_t compare, std::uint64_t swap_or_add) {
    set([&](hw::SendWqe& wqe) { wqe.atomic = {compare, swap_or_add}; });
  }
  void gather(std::size_t count, const ibv_sge* list) {
    set([&](hw::SendWqe& wqe) { wqe.sge_count = copy_sges(list, count, wqe.sges); });
  }
  void copy(std::size_t count, const ibv_data_buf* list) {
    set([&](hw::SendWqe& wqe) {
      for (const ibv_data_buf& part : std::span(list, count))
        add_inline(wqe, part.addr, part.length);
    });
  }

  // Posts all of the batch, or none.
  int complete() {
    record([&] {
      const std::lock_guard lock(qp_.context_.mutex);
      SendRing& ring = qp_.ready_send_ring();
      for (const hw::SendWqe& wqe : qp_.batch_) qp_.check(wqe);
      ring.require_room(qp_.batch_.size());
      for (const hw::SendWqe& wqe : qp_.batch_) ring.append(wqe);
      ring.publish();
    });
    return finish();
  }
  int finish() {
    const int error = std::exchange(qp_.batch_error_, 0);
    qp_.batch_.clear();
    qp_.batch_open_.unlock();
    return error;
  }

 private:
  template <class Step>
  Batch& record(Step step) {
    if (qp_.batch_error_ == 0) qp_.batch_error_ = guard("ibv_wr", step);
    return *this;
  }

  Qp& qp_;
};

void Qp::install_batch_calls() {
  using std::uint32_t, std::uint64_t;
  wr_start = [](ibv_qp_ex* qp) { Batch(qp).start(); };
  wr_complete = [](ibv_qp_ex* qp) { return Batch(qp).complete(); };
  wr_abort = [](ibv_qp_ex* qp) { Batch(qp).finish(); };

  wr_send = [](ibv_qp_ex* qp) { Batch(qp).add(Opcode::kSend); };
  wr_send_imm = [](ibv_qp_ex* qp, __be32 value) {
    Batch(qp).add(Opcode::kSendImmediate).immediate(value);
  };
  wr_rdma_write = [](ibv_qp_ex* qp, uint32_t key, uint64_t address) {
    Batch(qp).add(Opcode::kWrite).remote(key, address);
  };
  wr_rdma_write_imm = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, __be32 value) {
    Batch(qp).add(Opcode::kWriteImmediate).remote(key, address).immediate(value);
  };
  wr_rdma_read = [](ibv_qp_ex* qp, uint32_t key, uint64_t address) {
    Batch(qp).add(Opcode::kRead).remote(key, address);
  };
  wr_atomic_cmp_swp = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, uint64_t compare,
                         uint64_t swap) {
    Batch(qp).add(Opcode::kCompareSwap).remote(key, address).operands(compare, swap);
  };
  wr_atomic_fetch_add = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, uint64_t add) {
    Batch(qp).add(Opcode::kFetchAdd).remote(key, address).operands(0, add);
  };

  wr_send_inv = [](ibv_qp_ex* qp, uint32_t key) {
    Batch(qp).add(Opcode::kSendInvalidate).immediate(key);
  };
  wr_local_inv = [](ibv_qp_ex* qp, uint32_t key) {
    Batch(qp).add(Opcode::kLocalInvalidate).immediate(key);
  };
  wr_bind_mw = [](ibv_qp_ex* qp, ibv_mw* window, uint32_t key, const ibv_mw_bind_info* info) {
    Batch(qp).add(Opcode::kBindWindow).set([&](hw::SendWqe& wqe) {
      set_bind(wqe, window, IBV_MW_TYPE_2, key, required(info, "bind_info"));
    });
  };

  wr_set_ud_addr = [](ibv_qp_ex* qp, ibv_ah* ah, uint32_t qpn, uint32_t qkey) {
    Batch(qp).set([&](hw::SendWqe& wqe) { set_datagram(wqe, ah, qpn, qkey); });
  };
  wr_set_xrc_srqn = [](ibv_qp_ex* qp, uint32_t srqn) {
    Batch(qp).set([&](hw::SendWqe& wqe) { wqe.remote_number = srqn; });
  };
  wr_set_sge = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, uint32_t bytes) {
    const ibv_sge part{address, bytes, key};
    Batch(qp).gather(1, &part);
  };
  wr_set_sge_list = [](ibv_qp_ex* qp, std::size_t count, const ibv_sge* list) {
    Batch(qp).gather(count, list);
  };
  wr_set_inline_data = [](ibv_qp_ex* qp, void* address, std::size_t bytes) {
    const ibv_data_buf part{address, bytes};
    Batch(qp).copy(1, &part);
  };
  wr_set_inline_data_list = [](ibv_qp_ex* qp, std::size_t count, const ibv_data_buf* list) {
    Batch(qp).copy(count, list);
  };
}

}  // namespace hblsim::provider::next
