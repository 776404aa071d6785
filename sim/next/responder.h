#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "sim/next/replies.h"
#include "sim/next/requester.h"

namespace hblsim::next {

// Executes requests: responder.cpp has the transport and RDMA, and receives.cpp what lands in
// receive buffers and tagged ones.
class Responder {
 public:
  Responder(QpTable& qps, Replies& replies, Requester& requester)
      : qps_(qps), replies_(replies), requester_(requester) {}

  // From a visit. Returns false if it must first read a receive entry: it then calls
  // `on_entry_read`, and must be given the same packet again. The packet must outlive the next
  // commit.
  bool take_request(Qp& qp, Packet& packet, Time at);
  std::function<void()> on_entry_read;

  // From a visit: completes the buffers of a QP that has failed.
  void flush(const Qp& qp, std::uint32_t qpn, Time at);

 private:
  enum class Outcome : std::uint8_t { kDone, kRefused, kWaiting };

  // A packet, and all that it is checked against.
  struct Request {
    Qp& qp;
    Progress& progress;
    Packet& packet;
    Time at;
    ReceiveQueue* queue;
    std::uint32_t asid;  // in which its rkey counts

    std::uint32_t qpn() const { return packet.destination_qpn; }
    const roce::Opcode& opcode() const { return packet.standard.opcode; }
  };

  void repeat(Request& request);
  bool follows_on(Request& request);
  Outcome execute(Request& request);
  std::string_view why_invalid(const Request& request) const;
  Outcome write(Request& request);
  Outcome read(Request& request, bool repeated);
  Outcome atomic(Request& request);
  std::optional<VirtualAddress> check_rkey(Request& request, std::uint32_t key,
                                           std::uint64_t address, std::uint64_t bytes,
                                           std::uint64_t rights);

  Outcome datagram(Request& request);
  Outcome send(Request& request);
  Outcome find_receive(Request& request);
  Outcome take_entry(Request& request);
  Outcome deliver(Request& request, std::uint32_t offset, std::span<std::uint8_t> data);
  Outcome too_long(Request& request);
  Outcome invalidate(Request& request);
  void finish_receive(Request& request, std::uint32_t bytes);
  Outcome rendezvous(Request& request, ReceiveRequest receive);

  Reply reply_to(const Request& request, roce::Operation operation, std::uint32_t psn) const;
  void nak(Request& request, std::uint8_t syndrome);
  Outcome not_ready(Request& request);
  Outcome refuse(Request& request, std::uint8_t syndrome, std::string_view why);
  // `event` is an ibv_event_type.
  Outcome refuse(Request& request, std::uint8_t syndrome, std::string_view why,
                 std::uint32_t event);
  Outcome drop(Request& request, std::string_view why);

  QpTable& qps_;
  Replies& replies_;
  Requester& requester_;
};

}  // namespace hblsim::next
