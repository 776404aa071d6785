// What a connection does for its program, and when its timer fires.
#include "driver_shim/kernel/cm/connection.h"

#include "driver_shim/kernel/cm/agent.h"
#include "sim/core/mix.h"

namespace hblsim::kernel::cm {
namespace {

using mad::Message;
using mad::sidr_rep::Status;
using enum Connection::State;

// Linux's.
constexpr unsigned kResponseTimeout = 20;
constexpr unsigned kServiceTimeout = 24;
constexpr unsigned kMaxRetries = 15;

void check_fits(PrivateData data, std::size_t room) {
  if (data.size() > room) {
    refuse(EINVAL, "private_data_len is {}, but this message has room for {}", data.size(), room);
  }
}

}  // namespace

Mad make_mad(Message message, std::uint64_t transaction, std::uint32_t local_id,
             std::uint32_t remote_id) {
  Mad made{};
  set(made, mad::kKind, mad::kCmSend);
  set(made, mad::kTransaction, transaction);
  set(made, mad::kAttribute, static_cast<unsigned>(message));
  set(made, mad::kLocalId, local_id);
  set(made, mad::kRemoteId, remote_id);
  return made;
}

Connection::Connection(Agent& agent, std::uint32_t local_id, const Path& path)
    : agent_(agent), local_id_(local_id), path_(path), receive_psn_(mix(local_id) & 0xFF'FFFF) {}

Mad Connection::start(Message message) const {
  return make_mad(message, transaction_, local_id_, peer_.id);
}

void Connection::write_offer(Mad& message, const mad::Offer& fields, const Offer& offer) {
  qpn_ = offer.qp.qp_num & 0xFF'FFFF;
  responder_resources_ = offer.qp.responder_resources;
  initiator_depth_ = offer.qp.initiator_depth;
  const bool xrc_target = qp_type_ == IB_UVERBS_QPT_XRC_TGT;
  set(message, mad::kModifier, offer.ece.attr_mod);
  set(message, fields.guid, agent_.guid(path_.source.port));
  set(message, xrc_target ? mad::rep::kXrcQpn : fields.qpn, qpn_);
  set(message, fields.psn, receive_psn_);
  for (unsigned i = 0; i < 3; ++i)
    set(message, fields.vendor[i], offer.ece.vendor_id >> (16 - 8 * i));

  // Each end of XRC has only half of a QP.
  if (qp_type_ != IB_UVERBS_QPT_XRC_INI) {
    set(message, fields.responder_resources, responder_resources_);
    set(message, fields.rnr_retry_count, std::min<unsigned>(offer.qp.rnr_retry_count, 7));
    set(message, fields.srq, offer.qp.srq != 0 || xrc_target ? 1 : 0);
  }
  if (!xrc_target) {
    set(message, fields.initiator_depth, initiator_depth_);
    set(message, fields.flow_control, offer.qp.flow_control);
  }
}

Mad Connection::make_req(const Offer& offer) {
  namespace req = mad::req;
  Mad message = start(Message::kReq);
  write_offer(message, req::kOffer, offer);
  retry_count_ = std::min<std::uint8_t>(offer.qp.retry_count, 7);
  if (qp_type_ == IB_UVERBS_QPT_XRC_INI) {
    set(message, req::kTransport, static_cast<unsigned>(req::Transport::kExtended));
    set(message, req::kXrc, 1);
  } else {
    const auto transport = qp_type_ == IB_UVERBS_QPT_UC ? req::Transport::kUc : req::Transport::kRc;
    set(message, req::kTransport, static_cast<unsigned>(transport));
    set(message, req::kRetryCount, retry_count_);
  }
  set(message, req::kService, service_);
  set(message, req::kRemoteTimeout, kResponseTimeout);
  set(message, req::kLocalTimeout, kResponseTimeout);
  set(message, req::kMaxRetries, kMaxRetries);
  set(message, req::kPkey, kPkey);
  set(message, req::kMtu, path_.mtu);
  set(message, req::kLids, 0xFFFF'FFFF);  // permissive
  set(message, req::kLocalGid, path_.source.gid);
  set(message, req::kRemoteGid, path_.dgid);
  set(message, req::kFlowLabel, path_.flow_label);
  set(message, req::kTrafficClass, path_.traffic_class);
  set(message, req::kHopLimit, path_.hop_limit);
  set(message, req::kAckTimeout, path_.ack_timeout());
  return message;
}

void Connection::connect(unsigned qp_type, std::uint64_t service, PrivateData header,
                         const Offer& offer) {
  const bool lookup = qp_type == IB_UVERBS_QPT_UD;
  if (!lookup && qp_type != IB_UVERBS_QPT_RC && qp_type != IB_UVERBS_QPT_UC &&
      qp_type != IB_UVERBS_QPT_XRC_INI) {
    refuse(EINVAL, "the id's qp_type {} must be 2 (RC), 3 (UC), 4 (UD) or 9 (XRC_SEND)", qp_type);
  }
  const mad::Range room = lookup ? mad::sidr_req::kPrivateData : mad::req::kOffer.private_data;
  check_fits(offer.private_data(), room.bytes - header.size());
  qp_type_ = qp_type;
  service_ = service;
  transaction_ = local_id_;
  max_retries_ = kMaxRetries;
  timeout_ = time_of(kResponseTimeout) + (lookup ? Time{0} : 2 * time_of(path_.packet_lifetime));

  Mad message = lookup ? start(Message::kSidrReq) : make_req(offer);
  if (lookup) {
    set(message, mad::sidr_req::kPkey, kPkey);
    set(message, mad::sidr_req::kService, service);
  }
  set(message, room, header);
  set(std::span(message).subspan(header.size()), room, offer.private_data());
  send_until_answered(lookup ? kSidrSent : kReqSent, message);
}

void Connection::accept(const Offer& offer) {
  if (qp_type_ == IB_UVERBS_QPT_UD)
    return answer_lookup(Status::kSuccess, offer.qp.qp_num, offer.private_data());
  check_fits(offer.private_data(), mad::rep::kOffer.private_data.bytes);
  require(kReqReceived, "only a request that is still open can be accepted");
  Mad message = start(Message::kRep);
  write_offer(message, mad::rep::kOffer, offer);
  set(message, mad::rep::kOffer.private_data, offer.private_data());
  send_until_answered(kRepSent, message);
}

void Connection::answer_lookup(Status status, std::uint32_t qpn, PrivateData data) {
  namespace rep = mad::sidr_rep;
  check_fits(data, rep::kPrivateData.bytes);
  require(kSidrReceived, "only a request that is still open can be answered");
  Mad message = make_mad(Message::kSidrRep, transaction_, peer_.id, 0);
  set(message, rep::kStatus, static_cast<unsigned>(status));
  set(message, rep::kQpn, qpn);
  set(message, rep::kService, service_);
  set(message, rep::kQkey, status == Status::kSuccess ? kDatagramQkey : 0);
  set(message, rep::kPrivateData, data);
  send(message);
  enter(kIdle);
}

void Connection::establish() {
  if (qp_type_ == IB_UVERBS_QPT_UD) return accept({});
  require(kRepReceived, "it can be established only after RDMA_CM_EVENT_CONNECT_RESPONSE");
  send(start(Message::kRtu));
  enter(kEstablished);
}

void Connection::notify_established() {
  if (state_ == kEstablished) answer_with(EISCONN);
  require(kRepSent, "only an accepted one can be told that data has come");
  enter(kEstablished);
  tell(make_event(EventType::kEstablished));
}

bool Connection::can_reject() const {
  return state_ == kSidrReceived || (state_ >= kReqSent && state_ <= kRepReceived);
}

void Connection::reject(Reason reason, PrivateData data) {
  if (qp_type_ == IB_UVERBS_QPT_UD) return answer_lookup(Status::kRejected, 0, data);
  check_fits(data, mad::rej::kPrivateData.bytes);
  if (!can_reject()) require(kReqReceived, "only one that is being set up can be rejected");
  send_rej(reason, data);
}

void Connection::refuse_unknown_service() {
  if (state_ == kSidrReceived) return answer_lookup(Status::kUnsupported, 0, {});
  send_rej(Reason::kInvalidService);
}

void Connection::send_rej(Reason reason, PrivateData data) {
  Mad message = start(Message::kRej);
  const mad::Answers what = state_ == kReqReceived   ? mad::Answers::kReq
                            : state_ == kRepReceived ? mad::Answers::kRep
                                                     : mad::Answers::kOther;
  set(message, mad::kAnswers, static_cast<unsigned>(what));
  set(message, mad::rej::kReason, static_cast<unsigned>(reason));
  if (reason == Reason::kTimeout) {
    set(message, mad::rej::kInfoBytes, sizeof peer_.guid);
    set(message, mad::rej::kGuid, agent_.guid(path_.source.port));
  }
  set(message, mad::rej::kPrivateData, data);
  send(message);
  enter(state_ == kRepSent ? kTimewait : kIdle);
}

void Connection::send_mra(mad::Answers what) const {
  Mad message = start(Message::kMra);
  set(message, mad::kAnswers, static_cast<unsigned>(what));
  set(message, mad::mra::kServiceTimeout, kServiceTimeout);
  send(message);
}

void Connection::disconnect() {
  if (state_ == kEstablished) {
    transaction_ = std::uint64_t{1} << 32 | local_id_;
    Mad message = start(Message::kDreq);
    set(message, mad::dreq::kRemoteQpn, peer_.qpn);
    send_until_answered(kDreqSent, message);
  } else if (state_ == kDreqReceived) {
    send(start(Message::kDrep));
    enter(kTimewait);
  }
}

void Connection::abandon() {
  on_event = {};
  if (state_ == kReqSent) {
    send_rej(Reason::kTimeout);
  } else if (can_reject()) {
    reject(Reason::kConsumer);
  } else if (state_ != kEstablished || qp_type_ != IB_UVERBS_QPT_XRC_TGT) {
    disconnect();  // a QP that receives XRC may outlive the id that connected it
  }
}

ib_uverbs_qp_attr Connection::qp_attributes(QpState state) const {
  if (state_ < kReqSent || state_ > kEstablished || (state_ == kReqSent && state != QpState::kInit))
    require(kEstablished, "its QP has attributes only from the peer's answer until it is closed");
  const bool reliable = qp_type_ != IB_UVERBS_QPT_UC;
  ib_uverbs_qp_attr result{.qp_attr_mask = qp_attr::kState};
  if (state == QpState::kInit) {
    result.qp_attr_mask |= mask_of({"ACCESS_FLAGS", "PKEY_INDEX", "PORT"});
    result.qp_access_flags = IB_UVERBS_ACCESS_REMOTE_WRITE;
    if (responder_resources_ != 0)
      result.qp_access_flags |= IB_UVERBS_ACCESS_REMOTE_READ | IB_UVERBS_ACCESS_REMOTE_ATOMIC;
    result.port_num = path_.source.port_num();
  } else if (state == QpState::kRtr) {
    result.qp_attr_mask |= mask_of({"AV", "PATH_MTU", "DEST_QPN", "RQ_PSN"});
    result.ah_attr = path_.ah_attr();
    result.path_mtu = path_.mtu;
    result.dest_qp_num = peer_.qpn;
    result.rq_psn = receive_psn_;
    if (reliable && qp_type_ != IB_UVERBS_QPT_XRC_INI) {
      result.qp_attr_mask |= mask_of({"MAX_DEST_RD_ATOMIC", "MIN_RNR_TIMER"});
      result.max_dest_rd_atomic = responder_resources_;
    }
  } else if (state == QpState::kRts) {
    result.qp_attr_mask |= mask_of({"SQ_PSN"}) | (reliable ? mask_of({"TIMEOUT"}) : 0);
    result.sq_psn = send_psn_;
    result.timeout = reliable ? path_.ack_timeout() : 0;
    if (reliable && qp_type_ != IB_UVERBS_QPT_XRC_TGT) {
      result.qp_attr_mask |= mask_of({"RETRY_CNT", "RNR_RETRY", "MAX_QP_RD_ATOMIC"});
      result.retry_cnt = retry_count_;
      result.rnr_retry = rnr_retry_count_;
      result.max_rd_atomic = initiator_depth_;
    }
  } else {
    refuse(EINVAL, "qp_state is {}, but must be INIT, RTR or RTS", name_of(state));
  }
  return result;
}

void Connection::send(const Mad& message) const { agent_.send(path_, message); }

void Connection::send_until_answered(State state, const Mad& message) {
  send(message);
  enter(state);
  unanswered_ = message;
  wait_ = timeout_;
  retries_ = 0;
  start_timer();
}

void Connection::start_timer() {
  timer_ = agent_.work.after(wait_, [this] {
    on_timeout();
    agent_.drop_if_abandoned(*this);
  });
}

void Connection::on_timeout() {
  if (state_ == kTimewait) {
    enter(kIdle);
    return tell(make_event(EventType::kTimewaitExit));
  }
  if (retries_++ < max_retries_) {
    send(unanswered_);
    return start_timer();
  }
  const bool closing = state_ == kDreqSent;
  agent_.note_silence(path_, unanswered_, retries_);
  enter(closing ? kTimewait : kIdle);
  tell(make_event(closing ? EventType::kDisconnected : EventType::kUnreachable, -ETIMEDOUT));
}

void Connection::require(State state, std::string_view rule) const {
  constexpr std::array<std::string_view, 11> kNames{"closed",
                                                    "waiting for the peer's answer",
                                                    "waiting for rdma_accept",
                                                    "accepted already",
                                                    "answered, but not yet established",
                                                    "established",
                                                    "being disconnected",
                                                    "disconnected by the peer",
                                                    "disconnected",
                                                    "waiting for the peer's answer",
                                                    "waiting for rdma_accept"};
  if (state_ != state) {
    refuse(EINVAL, "the connection is {}; {}", kNames.at(static_cast<unsigned>(state_)), rule);
  }
}

void Connection::enter(State state) {
  state_ = state;
  timer_ = {};
  if (state != kTimewait) return;
  wait_ = time_of(path_.ack_timeout());
  start_timer();
}

void Connection::tell(const Event& event) const {
  if (on_event) on_event(event);
}

}  // namespace hblsim::kernel::cm
