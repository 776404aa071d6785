#pragma once

#include <functional>
#include <map>
#include <optional>

#include "sim/gaudi/requester.h"
#include "sim/gaudi/seams.h"
#include "sim/port/qp_context.h"
#include "sim/port/scheduler.h"

namespace hblsim::gaudi {

// One port's QPs, with a context cache for requesters and one for responders, and what all its
// engines do with a QP.
class QpTable : Callee<RequesterRequest> {
 public:
  using Rings = gaudi::Rings;
  using Context = RequesterContext;

  explicit QpTable(nic::PortServices& its_port);

  // Each calls use(context, time).
  template <class Use>
  void visit(std::uint32_t qpn, Time at, Use use) {
    requesters_.visit(seams.requester_context, qpn, at, std::move(use));
  }
  template <class Use>
  void visit_responder(std::uint32_t qpn, Time at, Use use) {
    responders_.visit(seams.responder_context, qpn, at, std::move(use));
  }

  // Warns of something wrong that the chip does not stop the QP for.
  void warn_of(std::uint32_t qpn, QpError error, std::string_view outcome);

  QueueFacts queue_of(const Context& qp) const {
    return {rules.ring(qp),
            qp.wq_type,
            qp.log_peer_ring,
            qp.wide_entries,
            port.setup.skip_index_checks == 0,
            qp.plain};
  }
  bool can_send(const Context& qp, std::uint32_t /*qpn*/) const {
    return requester::can_send(qp, rules.ring(qp));
  }
  static bool is_next(const Context& qp, const SendWork& work) {
    return work.index == qp.execution_index;
  }
  // What the QP's turn should read; nothing if it cannot send.
  std::optional<FetchRequest> next_fetch(const Context& qp, std::uint32_t qpn, Time at);
  void wake(Context& qp, std::uint32_t qpn, Time at) { nic::wake(*this, qp, qpn, at); }

  // Stops a requester and reports why, unless it has failed already.
  void fail(Context& qp, std::uint32_t qpn, QpError error, Time at, std::string_view detail = {});
  void report(std::uint32_t qpn, QpError error, Time at, std::string_view detail = {});

  formats::regs::Encap encap_of(const Route& route) const {
    const auto found = encaps.find(route.encap_id);
    return found != encaps.end() ? found->second : formats::regs::Encap{};
  }
  // As the port's, in the route's tunnel if it has one.
  PacketPtr packet_for(const Route& route, std::uint32_t qpn) const;

  nic::PortServices& port;
  const ChipRules& rules;
  Rings rings{rules};
  Seams seams;
  std::map<unsigned, formats::regs::Encap> encaps;  // those that have been written

  // These read a context with no effect on the run. RTL that holds the contexts replaces them.
  std::function<Context(std::uint32_t qpn)> peek = [this](auto qpn) {
    return requesters_.peek(qpn);
  };
  std::function<ResponderContext(std::uint32_t qpn)> peek_responder = [this](auto qpn) {
    return responders_.peek(qpn);
  };

 private:
  void accept(RequesterRequest request, Time at) override;

  nic::ContextCache<RequesterContext> requesters_;
  nic::ContextCache<ResponderContext> responders_;
};

}  // namespace hblsim::gaudi
