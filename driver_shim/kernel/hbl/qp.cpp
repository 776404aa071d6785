#include "driver_shim/kernel/hbl/qp.h"

#include <bit>

#include "driver_shim/kernel/hbl/driver.h"
#include "driver_shim/kernel/hbl/peers.h"
#include "formats/wqe.h"

namespace hblsim::kernel {
namespace {

namespace hbl = formats::abi::hbl;

constexpr unsigned kMtu1024 = 3;
constexpr std::uint32_t kMaxWindow = 1 << 23;
constexpr unsigned kDefaultLagSize = 3;
constexpr unsigned kMaxLagSize = 63;

unsigned hardware_wq_type(hbl::WqType type) {
  switch (type) {
    case hbl::WqType::kWrite:
    case hbl::WqType::kReceiveRendezvous:
    case hbl::WqType::kReadRendezvous:
      return formats::wq_type::kWrite;
    case hbl::WqType::kReadRendezvousEndpoint:
      return formats::wq_type::kRead;
    case hbl::WqType::kSendRendezvous:
      return formats::wq_type::kRendezvous;
  }
  refuse(EINVAL, "wq_type {:#x} must be exactly one of the bits 0x1 to 0x10; 0x1 is WRITE",
         static_cast<unsigned>(type));
}

}  // namespace

Qp::Qp(Context& context, const Creation& creation)
    : context_(context),
      send_cq_(creation.send_cq),
      receive_cq_(creation.receive_cq),
      uses_{creation.pd.use(), send_cq_.use(),
            receive_cq_ != nullptr ? receive_cq_->use() : Cleanup()},
      capacities_(creation.capacities),
      events_(creation.events, creation.cookie),
      verbs_number_(context.verbs_qp_numbers.take()) {}

Qp::~Qp() {
  reset();
  context_.verbs_qp_numbers.give_back(verbs_number_);
}

std::string Qp::name() const {
  if (hardware_ == nullptr) return fmt::format("qp_num {}", verbs_number_);
  return fmt::format("{} QP {} (qp_num {})", port().name(), hardware_->number(), verbs_number_);
}

hbl::ModifyQpReply Qp::modify(Call& call, const Change& change) {
  const std::uint32_t mask = change.standard.attr_mask;
  const QpState target = (mask & qp_attr::kState) != 0
                             ? static_cast<QpState>(change.standard.qp_state)
                             : QpState::kReset;
  check_transition(name(), state_, target, mask);
  if ((mask & qp_attr::kPort) == 0 && port_number_ == 0) {
    refuse(EINVAL, "{} has never had a port; move it to INIT first", name());
  }
  context_.require_selected((mask & qp_attr::kPort) != 0 ? change.standard.port_num : port_number_);
  if (target == QpState::kError || target == QpState::kSqd) return {};
  if (change.driver.sack_en != 0) {
    refuse(EOPNOTSUPP, "{}: hblsim lacks the SACK capability, as its packets are not public",
           name());
  }

  Cleanup undo([this] { reset(); });
  hbl::ModifyQpReply reply{};
  if (target == QpState::kRtr) {
    to_rtr(call, change);
  } else if (target == QpState::kRts) {
    reply = to_rts(call, change);
  } else {
    warn_of_double_release(call);
    reset();
    if (target == QpState::kInit) {
      to_init(call, change);
      reply.qp_num = hardware_->number();
    }
  }
  undo.cancel();
  state_ = target;
  return reply;
}

void Qp::reset() {
  state_ = QpState::kReset;
  if (hardware_ == nullptr) return;
  had_handles_ |= send_handle_.offset != 0;
  send_handle_ = {};
  receive_handle_ = {};
  reset_qps_entry_ = Cleanup(
      [this, entry = context_.reset_qps.emplace(std::pair{port_number_, hardware_->number()},
                                                this)] { context_.reset_qps.erase(entry); });
  port().release(*std::exchange(hardware_, nullptr));
}

void Qp::warn_of_double_release(Call& call) const {
  if (had_handles_ && hardware_ != nullptr && send_handle_.offset == 0) {
    call.warn("D3",
              "D3: {} was reset from RTS and has not reached RTS again, so the real driver frees "
              "its old WQ handles a second time",
              name());
  }
}

void Qp::to_init(Call& call, const Change& change) {
  if ((change.standard.attr_mask & qp_attr::kPort) == 0) {
    refuse(EINVAL, "{}: INIT to INIT needs PORT in attr_mask; the QP is now in RESET", name());
  }
  const unsigned wq_type = hardware_wq_type(change.driver.wq_type);
  const bool wide = change.driver.wq_granularity != hbl::Granularity::k32Bytes;
  Port& on = context_.require_set_up(change.standard.port_num);
  const std::uint32_t hint = change.driver.qp_num_hint;
  if (change.driver.is_coll != 0) {
    hardware_ = &on.take_collective_qp(context_.collective_ids(), hint, wq_type, wide, *this);
  } else {
    if (hint != 0)
      call.warn("qp-hint", "{}: qp_num_hint {} is ignored without the COLL capability", name(),
                hint);
    hardware_ = &on.take_qp(wq_type, wide, *this);
  }
  port_number_ = on.ib_port();
  reset_qps_entry_ = {};

  const std::size_t entry_bytes = wide ? formats::swqe::kWideBytes : formats::swqe::kBytes;
  if (entry_bytes > on.swqe_bytes(hardware_->number())) {
    call.warn("wq-granularity", "{} has {}-byte entries, but its port's WQs are sized for {}",
              name(), entry_bytes, on.swqe_bytes(hardware_->number()));
  }
}

std::optional<unsigned> Qp::choose_encap(Call& call, const Change& change) const {
  const unsigned asked = change.driver.encap_num;
  if (change.driver.encap_en == 0) {
    if (asked != 0) refuse(EINVAL, "{}: encap_num {} needs the ENCAP capability", name(), asked);
  } else if (asked < port().encaps.size() && port().encaps[asked]) {
    return asked;
  } else {
    call.warn("no-encap", "{}: encap_num {} does not exist on its port, so it is ignored", name(),
              asked);
  }
  return port().default_encap_id();
}

void Qp::to_rtr(Call& call, const Change& change) {
  const auto encap = choose_encap(call, change);
  if (receive_cq_ == nullptr) refuse(EINVAL, "{} has no recv_cq, so it cannot reach RTR", name());
  const std::uint32_t most = port().max_entries(hardware_->number());
  if (port().facts().checks_rendezvous_ring && hardware_->wq_type() != formats::wq_type::kWrite &&
      (capacities_.max_send_wr == 0 || capacities_.max_send_wr > most)) {
    refuse(EINVAL,
           "{}: max_send_wr {} of a QP that serves rendezvous must be 1 to the {} entries that its "
           "port was set up with",
           name(), capacities_.max_send_wr, most);
  }
  auto cq = receive_cq_->serving(call, "recv_cq", port());

  destination_qpn_ = change.standard.dest_qp_num;
  destination_ = change.destination;
  path_mtu_ = change.standard.path_mtu;
  loopback_ = port().facts().qp_loopback && change.driver.loopback != 0;
  hardware_->start_responder(
      {destination_qpn_, destination_, change.driver.local_key, encap, std::move(cq), loopback_});
  if (!loopback_) check_connection(call, context_, *this);

  if ((context_.ports_queried >> port_number_ & 1) != 0 &&
      path_mtu_ == context_.device().board().active_mtu(port().index())) {
    call.note("D1",
              "D1: if path_mtu came from ibv_query_port, this fails on a board, whose driver gives "
              "an active_mtu of 256 once a context is open");
  }
}

RequesterConfig Qp::check_requester(Call& call, const Change& change) const {
  const DriverFacts& facts = context_.machine().facts;
  const hbl::ModifyQpRequest& given = change.driver;
  const std::uint32_t entries = capacities_.max_send_wr;
  const std::uint32_t peer = given.dest_wq_size;
  const unsigned timeout = change.standard.timeout;
  const PortConfig& config = port().config();
  const std::string qp = name();
  const bool has_window = port().external() || facts.window_on_internal_ports;

  if (peer != 0 && !std::has_single_bit(peer)) {
    refuse(EINVAL, "{}: dest_wq_size {} must be 0 or a power of two", qp, peer);
  }
  if (const std::uint32_t most = port().max_entries(hardware_->number()); entries > most) {
    refuse(EINVAL, "{}: max_send_wr {} is above the {} entries that its port was set up with", qp,
           entries, most);
  }
  if (facts.rings_are_powers_of_two && !std::has_single_bit(entries)) {
    refuse(EINVAL, "{}: max_send_wr {} must be a power of two on this chip", qp, entries);
  }
  if (facts.peer_ring_must_be_larger && hardware_->wq_type() == formats::wq_type::kWrite &&
      peer >= 2 && peer < 4 * entries) {
    refuse(EINVAL, "{}: dest_wq_size {} must be 0, or at least 4 x max_send_wr = {}", qp, peer,
           4 * entries);
  }
  if (path_mtu_ < kMtu1024 || path_mtu_ > hbl::kPathMtu8192) {
    refuse(EINVAL, "{}: path_mtu {}, given at RTR, must be 3 (1024 bytes) to 6 (8192)", qp,
           path_mtu_);
  }
  if (given.priority < 1 || given.priority > 3) {
    refuse(EINVAL, "{}: priority {} must be 1, 2 or 3", qp, given.priority);
  }
  if (given.congestion_en != 0 && !has_window) {
    refuse(EINVAL, "{}: the CONG_CTRL capability needs an external port", qp);
  }
  if (port().has_back_pressure() && !facts.macro_back_pressure && entries < 32) {
    refuse(EINVAL, "{}: max_send_wr {} must be at least 32 with back-pressure", qp, entries);
  }
  if (timeout > 17) refuse(EINVAL, "{}: timeout {} must be 1 to 17, or 0 for none", qp, timeout);
  if (has_window && given.congestion_wnd > kMaxWindow) {
    refuse(EINVAL, "{}: congestion_wnd {} must be at most 2^23", qp, given.congestion_wnd);
  }
  if (facts.qp_loopback && (given.loopback != 0) != loopback_) {
    call.warn("half-loopback",
              "{} has the LOOPBACK capability at only one of RTR and RTS, so only its {} loop back",
              qp, loopback_ ? "acknowledgements" : "requests");
  }
  if (config.adaptive_timeout && timeout != 0 && timeout <= kAdaptiveSteps) {
    call.warn("D12", "D12: with timeout {} on an adaptive port, the real driver never times {} out",
              timeout, qp);
  }

  RequesterConfig requester{entries, peer < 2 ? 4 : peer, 128U << path_mtu_, given.priority,
                            timeout};
  if (has_window) {
    const bool measured = given.congestion_en != 0;
    requester.cc_mode = measured ? formats::cc_mode::kMeasured : formats::cc_mode::kFixedWindow;
    requester.window = measured ? facts.default_measured_window : kMaxWindow;
    if (given.congestion_wnd != 0) requester.window = given.congestion_wnd;
  }
  if (port().wq_array_of(hardware_->number()) != hbl::wq_array::kGeneric) {
    const unsigned lag_size = given.coll_lag_size != 0 ? given.coll_lag_size : kDefaultLagSize;
    if (lag_size > kMaxLagSize)
      refuse(EINVAL, "{}: coll_lag_size {} must be at most {}", qp, lag_size, kMaxLagSize);
    if (given.coll_lag_idx >= lag_size) {
      refuse(EINVAL, "{}: coll_lag_idx {} must be below coll_lag_size, which is {}", qp,
             given.coll_lag_idx, lag_size);
    }
    requester.lag_index = given.coll_lag_idx;
    requester.last_in_lag = given.coll_last_in_lag != 0;
  }
  return requester;
}

hbl::ModifyQpReply Qp::to_rts(Call& call, const Change& change) {
  if (state_ == QpState::kRts) {
    refuse(EINVAL, "{} cannot be changed in RTS, and is now in RESET; connect it again", name());
  }
  const RequesterConfig requester = check_requester(call, change);
  const Connection connection{destination_qpn_,
                              destination_,
                              change.driver.remote_key,
                              choose_encap(call, change),
                              send_cq_.serving(call, "send_cq", port()),
                              port().facts().qp_loopback && change.driver.loopback != 0};
  port().make_rings(*hardware_);

  const auto add = [&](const WqRing& ring, std::uint64_t entry_bytes, std::string_view which,
                       MmapHandle& handle) {
    const std::uint64_t bytes = context_.machine().whole_pages(requester.entries * entry_bytes);
    if (!ring.bytes.empty()) {
      handle = context_.mmaps().add({Mapping::Kind::kMemory, ring.file_offset}, bytes,
                                    fmt::format("the {} WQ of {}", which, name()));
    }
    return static_cast<std::uint32_t>(bytes);
  };
  const auto send_bytes =
      add(hardware_->send_ring, port().swqe_bytes(hardware_->number()), "send", send_handle_);
  const auto receive_bytes =
      add(hardware_->receive_ring, formats::rwqe::kBytes, "receive", receive_handle_);

  port().fit_back_pressure_to(requester.entries);
  hardware_->start_requester(connection, requester);
  return {send_handle_.offset, receive_handle_.offset, send_bytes, receive_bytes};
}

ib_uverbs_query_qp_resp Qp::query() const {
  ib_uverbs_query_qp_resp reply{};
  reply.qp_state = static_cast<std::uint8_t>(state_);
  reply.dest_qp_num = destination_qpn_;
  reply.port_num = static_cast<std::uint8_t>(port_number_);
  reply.max_send_wr = capacities_.max_send_wr;
  reply.max_recv_wr = capacities_.max_recv_wr;
  reply.max_send_sge = 2;
  reply.max_recv_sge = 2;
  reply.qp_access_flags = syndrome_;
  return reply;
}

void Qp::fail(AsyncEvent event, std::uint32_t syndrome) {
  state_ = QpState::kError;
  syndrome_ = syndrome;
  events_.post(event);
}

}  // namespace hblsim::kernel
