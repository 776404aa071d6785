// What a connection does with its peer's messages.
#include "driver_shim/kernel/cm/agent.h"

namespace hblsim::kernel::cm {
namespace {

using mad::Message;
using enum Connection::State;

// An event always has the message's whole field, whatever the sender's length was.
void put_private_data(auto& parameters, PrivateData data) {
  std::ranges::copy(data, parameters.private_data);
  parameters.private_data_len = static_cast<std::uint8_t>(data.size());
}

}  // namespace

Event Connection::read_offer(EventType type, const Mad& message, const mad::Offer& fields) {
  const auto byte = [&](mad::Bits field) { return mad::get<std::uint8_t>(message, field); };
  peer_ = {mad::get(message, fields.guid), mad::get<std::uint32_t>(message, mad::kLocalId),
           mad::get<std::uint32_t>(
               message, qp_type_ == IB_UVERBS_QPT_XRC_INI ? mad::rep::kXrcQpn : fields.qpn)};
  send_psn_ = mad::get<std::uint32_t>(message, fields.psn);
  responder_resources_ = byte(fields.initiator_depth);
  initiator_depth_ = byte(fields.responder_resources);
  rnr_retry_count_ = byte(fields.rnr_retry_count);

  Event event = make_event(type);
  event.param.conn = {.qp_num = peer_.qpn,
                      .srq = byte(fields.srq),
                      .responder_resources = responder_resources_,
                      .initiator_depth = initiator_depth_,
                      .flow_control = byte(fields.flow_control),
                      .rnr_retry_count = rnr_retry_count_};
  event.ece.attr_mod = mad::get<std::uint32_t>(message, mad::kModifier);
  for (const mad::Bits part : fields.vendor)
    event.ece.vendor_id = event.ece.vendor_id << 8 | byte(part);
  return event;
}

void Connection::take_req(const Mad& request) {
  namespace req = mad::req;
  const auto byte = [&](mad::Bits field) { return mad::get<std::uint8_t>(request, field); };
  const auto transport = mad::get<req::Transport>(request, req::kTransport);
  qp_type_ = transport == req::Transport::kRc   ? IB_UVERBS_QPT_RC
             : transport == req::Transport::kUc ? IB_UVERBS_QPT_UC
                                                : IB_UVERBS_QPT_XRC_TGT;
  timeout_ = time_of(byte(req::kLocalTimeout));
  max_retries_ = byte(req::kMaxRetries);
  retry_count_ = byte(req::kRetryCount);
  path_.flow_label = mad::get<std::uint32_t>(request, req::kFlowLabel);
  path_.traffic_class = byte(req::kTrafficClass);
  path_.mtu = byte(req::kMtu);
  path_.packet_lifetime = std::max<std::uint8_t>(byte(req::kAckTimeout), 1) - 1;
}

Event Connection::take_request(const Mad& request, formats::Bytes<mad::ip_header::kBytes>& header) {
  const bool lookup = message_of(request) == Message::kSidrReq;
  const PrivateData data =
      get(request, lookup ? mad::sidr_req::kPrivateData : mad::req::kOffer.private_data);
  std::copy_n(data.begin(), header.size(), header.begin());
  transaction_ = get(request, mad::kTransaction);
  service_ = get(request, lookup ? mad::sidr_req::kService : mad::req::kService);
  enter(lookup ? kSidrReceived : kReqReceived);

  Event event = make_event(EventType::kConnectRequest);
  if (lookup) {
    peer_.id = mad::get<std::uint32_t>(request, mad::kLocalId);
    put_private_data(event.param.ud, data.subspan(header.size()));
  } else {
    take_req(request);
    event = read_offer(EventType::kConnectRequest, request, mad::req::kOffer);
    event.param.conn.retry_count = retry_count_;
    put_private_data(event.param.conn, data.subspan(header.size()));
  }
  return event;
}

void Connection::receive(const Mad& message) {
  switch (message_of(message)) {
    case Message::kReq:
      if (state_ == kReqReceived) send_mra(mad::Answers::kReq);
      return;
    case Message::kMra:
      return on_mra(message);
    case Message::kRej:
      return on_rej(message);
    case Message::kRep:
      return on_rep(message);
    case Message::kRtu:
      if (state_ == kRepSent) notify_established();
      return;
    case Message::kDreq:
      return on_dreq(message);
    case Message::kDrep:
      if (state_ != kDreqSent && state_ != kDreqReceived) return;
      enter(kTimewait);
      return tell(make_event(EventType::kDisconnected));
    case Message::kSidrRep:
      return on_sidr_rep(message);
    default:
      return;
  }
}

void Connection::on_rep(const Mad& message) {
  if (state_ == kEstablished) send(start(Message::kRtu));
  if (state_ == kRepReceived) send_mra(mad::Answers::kRep);
  if (state_ != kReqSent) return;

  Event event = read_offer(EventType::kConnectResponse, message, mad::rep::kOffer);
  if (agent_.disconnect_stale(*this)) {
    // As in Linux, the request stays open until the peer rejects it or its retries run out.
    Mad rej = start(Message::kRej);
    set(rej, mad::kAnswers, static_cast<unsigned>(mad::Answers::kRep));
    set(rej, mad::rej::kReason, static_cast<unsigned>(Reason::kStale));
    peer_ = {};
    return send(rej);
  }
  put_private_data(event.param.conn, get(message, mad::rep::kOffer.private_data));
  enter(kRepReceived);
  tell(event);
}

void Connection::on_mra(const Mad& message) {
  const auto what = mad::get<mad::Answers>(message, mad::kAnswers);
  const bool awaited = (state_ == kReqSent && what == mad::Answers::kReq) ||
                       (state_ == kRepSent && what == mad::Answers::kRep);
  if (!awaited || wait_ != timeout_) return;
  wait_ = time_of(mad::get<unsigned>(message, mad::mra::kServiceTimeout)) +
          time_of(path_.ack_timeout());
  start_timer();
}

void Connection::on_rej(const Mad& message) {
  if (state_ < kReqSent || state_ > kDreqSent) return;
  const int reason = mad::get<int>(message, mad::rej::kReason);
  const bool may_have_sent = state_ >= kRepReceived || reason == static_cast<int>(Reason::kStale);
  enter(may_have_sent ? kTimewait : kIdle);
  Event event = make_event(EventType::kRejected, reason);
  put_private_data(event.param.conn, get(message, mad::rej::kPrivateData));
  tell(event);
}

void Connection::on_dreq(const Mad& message) {
  if (get(message, mad::dreq::kRemoteQpn) != qpn_) return;
  const bool open = state_ == kRepSent || state_ == kEstablished || state_ == kDreqSent;
  if (!open && state_ != kTimewait) return;
  transaction_ = get(message, mad::kTransaction);
  if (!open) return send(start(Message::kDrep));
  enter(kDreqReceived);
  if (!on_event) return disconnect();
  tell(make_event(EventType::kDisconnected));
}

void Connection::on_sidr_rep(const Mad& message) {
  namespace rep = mad::sidr_rep;
  if (state_ != kSidrSent) return;
  enter(kIdle);
  const int status = mad::get<int>(message, rep::kStatus);
  Event event = make_event(status == 0 ? EventType::kEstablished : EventType::kUnreachable, status);
  if (status == 0) {
    event.param.ud = {mad::get<std::uint32_t>(message, rep::kQpn),
                      mad::get<std::uint32_t>(message, rep::kQkey), path_.ah_attr()};
  }
  put_private_data(event.param.ud, get(message, rep::kPrivateData));
  tell(event);
}

}  // namespace hblsim::kernel::cm
