// One end of a connection or of a datagram lookup: the state machine of InfiniBand's connection
// manager, as in Linux's cm.c.
#pragma once

#include <rdma/ib_user_ioctl_verbs.h>

#include "driver_shim/kernel/base/cleanup.h"
#include "driver_shim/kernel/cm/address.h"
#include "driver_shim/kernel/cm/event.h"
#include "driver_shim/kernel/uverbs/qp_states.h"

namespace hblsim::kernel::cm {

namespace mad = formats::mad;
using mad::Mad;
using mad::rej::Reason;
using PrivateData = std::span<const std::uint8_t>;

class Agent;

inline constexpr std::uint32_t kDatagramQkey = 0x0123'4567;

// What a program gives rdma_connect or rdma_accept.
struct Offer {
  PrivateData private_data() const { return {qp.private_data, qp.private_data_len}; }

  rdma_ucm_conn_param qp;
  rdma_ucm_ece ece;
};

Mad make_mad(mad::Message message, std::uint64_t transaction, std::uint32_t local_id,
             std::uint32_t remote_id);
inline mad::Message message_of(const Mad& mad) {
  return static_cast<mad::Message>(mad::get(mad, mad::kAttribute));
}

class Connection {
 public:
  // Requests and replies are never left unacknowledged, so each state stands for its MRA twin too.
  enum class State : std::uint8_t {
    kIdle,
    kReqSent,
    kReqReceived,
    kRepSent,
    kRepReceived,
    kEstablished,
    kDreqSent,
    kDreqReceived,
    kTimewait,
    kSidrSent,
    kSidrReceived,
  };
  // The other end, once it is known.
  struct Peer {
    std::uint64_t guid = 0;
    std::uint32_t id = 0;
    std::uint32_t qpn = 0;
  };

  Connection(Agent& agent, std::uint32_t local_id, const Path& path);

  std::uint32_t local_id() const { return local_id_; }
  State state() const { return state_; }
  const Peer& peer() const { return peer_; }
  const Path& path() const { return path_; }
  unsigned qp_type() const { return qp_type_; }
  std::uint64_t service() const { return service_; }

  // The program's calls. Each refuses in a state that does not allow it.
  // `header` goes before the offer's private data.
  void connect(unsigned qp_type, std::uint64_t service, PrivateData header, const Offer& offer);
  void accept(const Offer& offer);
  void establish();
  void notify_established();
  bool can_reject() const;
  void reject(Reason reason, PrivateData data = {});
  void disconnect();
  ib_uverbs_qp_attr qp_attributes(QpState state) const;
  // Tells the peer that the program has let go. The connection may then be destroyed.
  void abandon();

  // Takes the REQ or SIDR_REQ that it was made for. Returns the event for a listener, and the IP
  // header through `header`.
  Event take_request(const Mad& request, formats::Bytes<mad::ip_header::kBytes>& header);
  void refuse_unknown_service();
  // Any later message.
  void receive(const Mad& message);

  std::function<void(const Event&)> on_event;

 private:
  Mad start(mad::Message message) const;
  void write_offer(Mad& message, const mad::Offer& fields, const Offer& offer);
  Event read_offer(EventType type, const Mad& message, const mad::Offer& fields);
  Mad make_req(const Offer& offer);
  void take_req(const Mad& request);
  void answer_lookup(mad::sidr_rep::Status status, std::uint32_t qpn, PrivateData data);
  void send_rej(Reason reason, PrivateData data = {});
  void send_mra(mad::Answers what) const;
  void send(const Mad& message) const;
  // Enters `state`, and sends `message` until that ends.
  void send_until_answered(State state, const Mad& message);
  void start_timer();
  void on_timeout();

  void on_rep(const Mad& message);
  void on_mra(const Mad& message);
  void on_rej(const Mad& message);
  void on_dreq(const Mad& message);
  void on_sidr_rep(const Mad& message);

  void require(State state, std::string_view rule) const;
  void enter(State state);
  void tell(const Event& event) const;

  Agent& agent_;
  std::uint32_t local_id_;
  Path path_;
  State state_ = State::kIdle;
  Peer peer_;
  std::uint64_t service_ = 0;
  std::uint64_t transaction_ = 0;

  unsigned qp_type_ = IB_UVERBS_QPT_UD;
  std::uint32_t qpn_ = 0;
  std::uint32_t receive_psn_;
  std::uint32_t send_psn_ = 0;
  std::uint8_t responder_resources_ = 0;
  std::uint8_t initiator_depth_ = 0;
  std::uint8_t retry_count_ = 0;
  std::uint8_t rnr_retry_count_ = 0;

  Mad unanswered_{};
  Time timeout_{};  // of each message
  Time wait_{};     // of this one, which an MRA lengthens
  unsigned max_retries_ = 0;
  unsigned retries_ = 0;
  Cleanup timer_;
};

}  // namespace hblsim::kernel::cm
