#include "driver_shim/kernel/cm/agent.h"

#include "driver_shim/kernel/base/rdma_driver.h"

namespace hblsim::kernel::cm {
namespace {

using mad::Message;
using State = Connection::State;

constexpr std::array<std::string_view, 9> kNames{"REQ",  "MRA",  "REJ",      "REP",     "RTU",
                                                 "DREQ", "DREP", "SIDR_REQ", "SIDR_REP"};

std::uint64_t index_of(const Mad& message) {
  return get(message, mad::kAttribute) - static_cast<unsigned>(Message::kReq);
}

bool is_live(const Connection& connection) {
  return connection.state() != State::kIdle && connection.state() != State::kTimewait;
}

std::string peer_of(const Path& path) {
  const std::string text = to_string(Address::of(path.dgid, 0));
  return text.substr(0, text.rfind(':'));
}

}  // namespace

Connection& Agent::create(const Path& path) {
  ++last_id_;
  return connections_.try_emplace(last_id_, *this, last_id_, path).first->second;
}

void Agent::release(Connection& connection) {
  connection.abandon();
  drop_if_abandoned(connection);
}

void Agent::drop_if_abandoned(const Connection& connection) {
  if (!connection.on_event && connection.state() != State::kDreqSent) drop(connection);
}

bool Agent::disconnect_stale(const Connection& fresh) {
  for (auto& [id, old] : connections_) {
    if (&old == &fresh || !is_live(old) || !old.on_event || old.peer().guid != fresh.peer().guid ||
        old.peer().qpn != fresh.peer().qpn) {
      continue;
    }
    machine_.log.note("stale connection",
                      fmt::format("rdma_cm: QP {} of {} is connected already, so both connections "
                                  "end; disconnect a QP before using it again",
                                  fresh.peer().qpn, peer_of(fresh.path())));
    if (old.state() == State::kEstablished) old.disconnect();
    return true;
  }
  return false;
}

std::uint64_t Agent::guid(PortId port) const {
  return node_guid(machine_.drivers.at(port.card)->board());
}

MadPort& Agent::start(PortId id) {
  MadPort& port = *machine_.drivers.at(id.card)->mad_port(id.port);
  if (port.on_interrupt) return port;
  port.on_interrupt = [this, &port] {
    polls_[&port] = work.after(machine_.params.cm_work, [this, &port] {
      port.poll([this](const MadRoute& route, const Mad& message) { receive(route, message); });
    });
  };
  return port;
}

// Linux starts every QP 1 at boot. Starting each just before its first MAD, at either end, gives
// the same answers and costs other runs nothing.
void Agent::send(const Path& path, const Mad& message) {
  if (const auto peer = find_source(machine_, path.dgid)) start(peer->port);
  start(path.source.port).send(path.route(), message);
  log(path, "sends", message);
}

void Agent::log(const Path& path, std::string_view verb, const Mad& message) const {
  if (!machine_.log.enabled(Topic::kEvent)) return;
  machine_.log.print(Topic::kEvent, "{} QP 1: {} {}, peer {}, transaction {:#x}",
                     to_string(path.source.port), verb, kNames.at(index_of(message)), peer_of(path),
                     get(message, mad::kTransaction));
}

void Agent::note_silence(const Path& path, const Mad& message, unsigned tries) {
  machine_.log.note(
      "silent peer",
      fmt::format("rdma_cm: {} gives up after {} tries of a {} to {}; --log=event shows each",
                  to_string(path.source.port), tries, kNames.at(index_of(message)), peer_of(path)));
}

void Agent::receive(const MadRoute& route, const Mad& message) {
  const std::optional<Source> own = find_source(machine_, route.destination);
  if (!own || !find_source(machine_, route.source) || get(message, mad::kKind) != mad::kCmSend ||
      index_of(message) >= kNames.size()) {
    return;
  }
  const Path back{.source = *own, .dgid = route.source, .traffic_class = route.traffic_class};
  log(back, "receives", message);
  const Message kind = message_of(message);
  if (Connection* const connection = addressee(back, message)) {
    connection->receive(message);
    drop_if_abandoned(*connection);
  } else if (kind == Message::kReq || kind == Message::kSidrReq) {
    take_request(back, message);
  } else if (kind == Message::kDreq) {
    send(back, make_mad(Message::kDrep, get(message, mad::kTransaction),
                        mad::get<std::uint32_t>(message, mad::kRemoteId),
                        mad::get<std::uint32_t>(message, mad::kLocalId)));
  }
}

Connection* Agent::addressee(const Path& back, const Mad& message) {
  const Message kind = message_of(message);
  const auto senders_id = mad::get<std::uint32_t>(message, mad::kLocalId);
  const auto own_id = mad::get<std::uint32_t>(message, mad::kRemoteId);
  // A sender that has had no answer knows only its own id.
  if (kind == Message::kReq || kind == Message::kSidrReq ||
      (kind == Message::kRej && own_id == 0)) {
    for (auto& [id, each] : connections_) {
      if (is_live(each) && each.peer().id == senders_id && each.path().dgid == back.dgid)
        return &each;
    }
    return nullptr;
  }
  const auto found = connections_.find(kind == Message::kSidrRep ? senders_id : own_id);
  if (found == connections_.end()) return nullptr;
  const std::uint32_t known = found->second.peer().id;
  return known == 0 || known == senders_id ? &found->second : nullptr;
}

void Agent::take_request(const Path& back, const Mad& request) {
  Connection& connection = create(back);
  formats::Bytes<mad::ip_header::kBytes> header{};
  const Event event = connection.take_request(request, header);
  if (connection.state() == State::kSidrReceived || !disconnect_stale(connection))
    return on_request(connection, event, header);
  connection.reject(Reason::kStale);
  drop(connection);
}

}  // namespace hblsim::kernel::cm
