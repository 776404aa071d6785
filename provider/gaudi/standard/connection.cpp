#include "provider/gaudi/standard/connection.h"

#include <algorithm>
#include <bit>
#include <thread>
#include <vector>

#include "provider/common/error.h"
#include "provider/gaudi/cq.h"
#include "provider/gaudi/qp.h"
#include "provider/gaudi/standard/path.h"

namespace hblsim::provider {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kMinWqEntries = 16;
constexpr std::uint8_t kMaxTimeout = 17;
constexpr auto kLongestDrain = 10s;  // twice the driver's default

ibv_wc_status status_of(formats::abi::Generation generation, std::uint32_t syndrome) {
  const bool out_of_retries = generation == formats::abi::Generation::kGaudi2
                                  ? syndrome == 0x40 || syndrome == 0x48
                                  : syndrome == 0x341 || syndrome == 0x342;
  return out_of_retries ? IBV_WC_RETRY_EXC_ERR : IBV_WC_LOC_QP_OP_ERR;
}

}  // namespace

ibv_qp_cap Connection::kernel_cap(ibv_qp_cap cap) {
  // One entry more than the work, since Gaudi2 cannot fill a ring.
  const std::uint64_t wqes = std::uint64_t{cap.max_send_wr} * std::max(cap.max_send_sge, 1U) + 1;
  cap.max_send_wr = static_cast<std::uint32_t>(
      std::bit_ceil(std::clamp<std::uint64_t>(wqes, kMinWqEntries, StandardPath::kMaxWqEntries)));
  return cap;
}

Connection::Connection(Context& context, ibv_qp& qp, KernelQp& kernel_qp, const ibv_qp_cap& cap,
                       bool signal_all)
    : context_(context),
      path_(*context.standard()),
      qp_(qp),
      kernel_qp_(kernel_qp),
      completions_(*Cq::of(qp.send_cq).completions()),
      attr_{.cap = cap},
      send_queue_(qp, cap, signal_all, path_.regions(), completions_,
                  [this] { stop(IBV_WC_WR_FLUSH_ERR, 0); }) {
  qp.qp_num = path_.take_qp_num(path_.propose_hardware_number());
}

Connection::~Connection() {
  detach();
  path_.release_qp_num(qp_.qp_num);
}

void Connection::modify(const ibv_qp_attr& attr, int mask, const hbl::ModifyQpRequest& extra) {
  const ibv_qp_state from = state();
  const ibv_qp_state to = (mask & IBV_QP_STATE) != 0 ? attr.qp_state : from;
  const auto allow_only = [&](int allowed) {
    if ((mask & ~(IBV_QP_STATE | allowed)) != 0) {
      throw Error{EINVAL, "attr_mask has bits that this transition does not take"};
    }
  };

  // The driver ignores a move to ERR, and resets a QP that is asked to stay in RTS.
  if (to == IBV_QPS_RESET) {
    allow_only(0);
    detach();
    send_queue_.reset();
    attr_ = {.cap = attr_.cap};
    kernel_qp_.reset();
  } else if (to == IBV_QPS_ERR && from != IBV_QPS_RESET) {
    allow_only(0);
    completions_.harvest();
    stop(IBV_WC_WR_FLUSH_ERR, 0);
  } else if (to == IBV_QPS_RTS && from == to) {
    allow_only(IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER);
  } else if (to == IBV_QPS_INIT && from == to) {
    allow_only(kInitMask);
    ibv_qp_attr moved = attr_;
    moved.qp_state = to;
    moved.port_num = attr.port_num;
    if ((mask & IBV_QP_PORT) != 0 && attr.port_num != attr_.port_num) enter_init(moved, kInitMask);
  } else if (to == IBV_QPS_SQD) {
    throw Error{EOPNOTSUPP, "the NIC cannot drain a send queue"};
  } else if (from == IBV_QPS_ERR || to > IBV_QPS_RTS || to != from + 1) {
    throw Error{EINVAL, "a QP moves from RESET through INIT and RTR to RTS, or to ERR or RESET"};
  } else {
    change_state(attr, mask, extra);
  }
  remember(attr, mask);
}

void Connection::change_state(ibv_qp_attr attr, int mask, const hbl::ModifyQpRequest& extra) {
  if (attr.qp_state == IBV_QPS_INIT) return enter_init(attr, mask);

  // With no LID, the peer's port is taken to be numbered as this one is.
  const unsigned peer_port = attr.ah_attr.dlid != 0 ? attr.ah_attr.dlid : kernel_qp_.port();
  attr.dest_qp_num &= StandardPath::kHardwareNumberMask;
  attr.dest_qp_num |= path_.number_offset(peer_port);
  // Legal values that the NIC lacks become the nearest that it has, which no program can tell.
  if ((mask & IBV_QP_PATH_MTU) != 0 &&
      (attr.path_mtu == IBV_MTU_256 || attr.path_mtu == IBV_MTU_512)) {
    attr.path_mtu = IBV_MTU_1024;
  }
  if ((mask & IBV_QP_TIMEOUT) != 0 && attr.timeout < 32) {
    attr.timeout = std::min(attr.timeout, kMaxTimeout);
  }
  kernel_qp_.modify(attr, mask, extra);
  if (attr.qp_state == IBV_QPS_RTS) start_sending();
}

// Peers may have been given qp_num already, so the hardware number must be the one that it names.
// The driver hands out the lowest that is free: stand-ins take those below, and one that is still
// draining is waited for.
void Connection::enter_init(const ibv_qp_attr& attr, int mask) {
  const std::uint32_t offset = path_.number_offset(attr.port_num);
  const std::uint32_t wanted = offset + (qp_.qp_num & StandardPath::kHardwareNumberMask);
  const bool taken = context_.qps.any([&](const Qp& other) {
    const KernelQp& its = other.kernel_qp();
    return &its != &kernel_qp_ && its.port() == attr.port_num && its.hardware_number() == wanted;
  });
  std::vector<KernelQp> stand_ins;
  std::chrono::milliseconds waited{};
  while (true) {
    KernelQp candidate(context_.kernel(), qp_, kernel_cap(attr_.cap), false);
    std::uint32_t given = 0;
    try {
      candidate.modify(attr, mask, kDefaultQpSettings);
      given = candidate.hardware_number();
    } catch (const Error& error) {
      if (error.code != EBUSY || taken) throw;
    }
    if (given == wanted || taken) {
      if (taken) path_.release_qp_num(std::exchange(qp_.qp_num, path_.take_qp_num(given - offset)));
      earlier_events_ += kernel_qp_.destroy().async;
      kernel_qp_ = std::move(candidate);
      return;
    }
    if (given != 0 && given < wanted) {
      stand_ins.push_back(std::move(candidate));
      continue;
    }
    if (waited > kLongestDrain) throw Error{EBUSY, "the QP's hardware number is still draining"};
    const auto pause = std::clamp(waited, 1ms, 250ms);
    std::this_thread::sleep_for(pause);
    waited += pause;
  }
}

void Connection::start_sending() try {
  const formats::abi::WorkRing ring(path_.generation(), kernel_qp_.send_wq(),
                                    kernel_qp_.receive_wq(), kernel_cap(attr_.cap).max_send_wr);
  send_queue_.start({ring, &path_.doorbell(kernel_qp_.port()), kernel_qp_.hardware_number()});
  completions_.attach(kernel_qp_.port(), kernel_qp_.hardware_number(), *this);
  attached_ = true;
} catch (const Error&) {
  guard("reset after a failure at RTS", [this] { kernel_qp_.reset(); });
  throw;
}

void Connection::check_health() {
  if (send_queue_.failed()) return;
  const ibv_qp_attr now = kernel_qp_.query();
  if (now.qp_state != IBV_QPS_ERR) return;
  completions_.harvest();  // what completed before the error did succeed
  stop(status_of(path_.generation(), now.qp_access_flags), now.qp_access_flags);
}

void Connection::stop(ibv_wc_status status, std::uint32_t syndrome) {
  detach();
  send_queue_.fail(status, syndrome);
  // Only a reset turns the responder off.
  guard("reset of a failed QP", [this] { kernel_qp_.reset(); });
  qp_.state = IBV_QPS_ERR;
}

void Connection::detach() {
  if (std::exchange(attached_, false)) {
    completions_.detach(kernel_qp_.port(), kernel_qp_.hardware_number());
  }
}

ibv_qp_attr Connection::query() {
  check_health();
  attr_.qp_state = attr_.cur_qp_state = state();
  return attr_;
}

void Connection::remember(const ibv_qp_attr& attr, int mask) {
  const auto keep = [&](int bit, auto ibv_qp_attr::*field) {
    if ((mask & bit) != 0) attr_.*field = attr.*field;
  };
  keep(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags);
  keep(IBV_QP_PKEY_INDEX, &ibv_qp_attr::pkey_index);
  keep(IBV_QP_PORT, &ibv_qp_attr::port_num);
  keep(IBV_QP_AV, &ibv_qp_attr::ah_attr);
  keep(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu);
  keep(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
  keep(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt);
  keep(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry);
  keep(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn);
  keep(IBV_QP_SQ_PSN, &ibv_qp_attr::sq_psn);
  keep(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
  keep(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic);
  keep(IBV_QP_MIN_RNR_TIMER, &ibv_qp_attr::min_rnr_timer);
  keep(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num);
}

}  // namespace hblsim::provider
