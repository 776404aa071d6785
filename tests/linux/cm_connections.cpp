// rdma_cm's connections and datagram lookups. The ids have no QPs, so the program takes each step.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "tests/linux/rdma_cm.h"

namespace hblsim::test {
namespace {

constexpr std::uint16_t kPort = 7100;
constexpr int kQuietMs = 300;

std::string numbers(std::initializer_list<long long> values) {
  std::string text;
  for (const long long value : values) text += " " + std::to_string(value);
  return text.substr(1);
}

// Each has a QP number of its own, or it would be taken for a stale connection.
rdma_conn_param offer(const char* text = "", std::size_t bytes = 0) {
  static std::uint32_t qp_num = 100;
  static std::array<char, 256> data;
  std::strncpy(data.data(), text, data.size() - 1);
  return {.private_data = data.data(),
          .private_data_len = static_cast<std::uint8_t>(bytes != 0 ? bytes : std::strlen(text)),
          .qp_num = ++qp_num};
}

std::string connect(const Id& id, rdma_conn_param given = offer()) {
  return result(rdma_connect(id.get(), &given));
}
std::string accept(const Id& id, rdma_conn_param given = offer()) {
  return result(rdma_accept(id.get(), &given));
}

std::string parameters_of(const EventChannel& channel) {
  const rdma_conn_param& got = channel.last.param.conn;
  return numbers({got.responder_resources, got.initiator_depth, got.flow_control, got.retry_count,
                  got.rnr_retry_count, got.srq, got.qp_num}) +
         ", " + channel.private_data;
}

// For each state: the errno, or the mask and all that is not random.
std::string qp_attributes(const Id& id) {
  std::string text;
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_ERR}) {
    ibv_qp_attr a{.qp_state = state};
    int mask = 0;
    const int failed = rdma_init_qp_attr(id.get(), &a, &mask);
    text += failed != 0
                ? result(failed)
                : numbers({mask, a.qp_access_flags, a.port_num, a.qkey, a.path_mtu, a.dest_qp_num,
                           a.max_dest_rd_atomic, a.min_rnr_timer, a.max_rd_atomic, a.timeout,
                           a.retry_cnt, a.rnr_retry, a.ah_attr.is_global, a.ah_attr.port_num,
                           a.ah_attr.grh.traffic_class, a.ah_attr.grh.dgid.raw[12]});
    text += ";";
  }
  return text;
}

// A request that has reached its listener.
struct Pair {
  explicit Pair(rdma_port_space space = RDMA_PS_TCP, rdma_conn_param given = offer())
      : listener(server.listener(kPort, 0, space)), active(client.routed(kPort, space)) {
    require(connect(active, given) == "ok", "rdma_connect");
    passive = server.request();
  }
  void answer() {
    require(accept(passive) == "ok" && client.next() == "CONNECT_RESPONSE 0", "rdma_accept");
  }
  void establish() {
    answer();
    require(rdma_establish(active.get()) == 0 && server.next() == "ESTABLISHED 0",
            "rdma_establish");
  }
  // What each end hears next.
  std::string events() {
    const std::string first = client.next(kQuietMs);
    return first + ", " + server.next(kQuietMs);
  }

  EventChannel server;
  EventChannel client;
  Id listener;
  Id active;
  Id passive;
};

void check_whole_life() {
  Pair pair(RDMA_PS_TCP, {"hello", 5, 3, 2, 1, 9, 5, 1, 77});
  auto& [server, client, listener, active, passive] = pair;
  say("cm request", parameters_of(server));
  say("cm request names its listener", server.last.listen_id == listener.get());
  say("cm request's addresses",
      text_of(rdma_get_local_addr(passive.get())) + " " +
          text_of(rdma_get_peer_addr(passive.get())) + " " +
          numbers({ntohs(rdma_get_src_port(passive.get())),
                   rdma_get_dst_port(passive.get()) == rdma_get_src_port(active.get()),
                   passive->route.num_paths}));
  say("cm QP of a new listener", qp_attributes(server.bound(SocketAddress())));
  say("cm QP after connect", qp_attributes(active));
  say("cm QP after a request", qp_attributes(passive));
  say("cm connect twice", connect(active));
  say("cm notify too early", result(rdma_notify(passive.get(), IBV_EVENT_COMM_EST)));
  say("cm accept", accept(passive, {"welcome", 7, 1, 0, 1, 2, 9, 0, 78}));
  say("cm response", client.next());
  say("cm response's parameters", parameters_of(client));
  say("cm QP after a response", qp_attributes(active));
  say("cm QP after accept", qp_attributes(passive));
  say("cm establish", result(rdma_establish(active.get())));
  say("cm events of establish", pair.events());
  say("cm notify when established", result(rdma_notify(passive.get(), IBV_EVENT_COMM_EST)));
  say("cm notify of another event", result(rdma_notify(passive.get(), IBV_EVENT_QP_FATAL)));
  say("cm reject when established", result(rdma_reject(passive.get(), nullptr, 0)));
  say("cm accept twice", accept(passive));
  say("cm disconnect", result(rdma_disconnect(active.get())));
  say("cm events of disconnect", pair.events());
  say("cm QP after disconnect", qp_attributes(active));
  say("cm disconnect in reply", result(rdma_disconnect(passive.get())));
  say("cm events of the reply", pair.events());
  say("cm disconnect twice", result(rdma_disconnect(active.get())));
  say("cm active end's last event", client.next());
  say("cm passive end's last event", server.next());
  say("cm disconnect with no connection", result(rdma_disconnect(client.routed(kPort).get())));
}

// Each way to end a connection, at each step of making it.
void check_endings() {
  using Ending = void (*)(Pair&);
  const std::pair<const char*, Ending> endings[] = {
      {"the active end is destroyed", [](Pair& pair) { pair.active.reset(); }},
      {"the passive end is destroyed", [](Pair& pair) { pair.passive.reset(); }},
      {"the active end rejects", [](Pair& pair) { rdma_reject(pair.active.get(), "no", 2); }},
      {"the passive end rejects", [](Pair& pair) { rdma_reject(pair.passive.get(), "no", 2); }},
      {"the passive end disconnects", [](Pair& pair) { rdma_disconnect(pair.passive.get()); }},
      {"the passive end notifies",
       [](Pair& pair) { rdma_notify(pair.passive.get(), IBV_EVENT_COMM_EST); }},
      {"the listener is destroyed", [](Pair& pair) { pair.listener.reset(); }},
  };
  for (const auto& [name, end] : endings) {
    for (const std::string step : {"request", "response", "establish"}) {
      // Linux would go on sending its REP, and hold up rdma_destroy_id for minutes.
      if (step == "response" && name == std::string("the passive end rejects")) continue;
      Pair pair;
      if (step == "response") pair.answer();
      if (step == "establish") pair.establish();
      end(pair);
      const std::string events = pair.events();
      say("cm after " + step + ", " + name, events + ", " + pair.client.private_data);
    }
  }
}

void check_refusals() {
  EventChannel server;
  EventChannel client;
  const auto attempt = [&](rdma_port_space space) {
    const Id id = client.routed(kPort, space);
    connect(id);
    return client.next();
  };
  say("cm connect with no listener", attempt(RDMA_PS_TCP));
  say("cm lookup with no listener", attempt(RDMA_PS_UDP));
  {
    const Id only_bound = server.bound(SocketAddress(kOwnAddress, kPort));
    const Id other_space = server.listener(kPort, 0, RDMA_PS_IB);
    say("cm connect to an id that is only bound", attempt(RDMA_PS_TCP));
  }
  for (int only : {1, 0}) {
    const Id listener = server.create();
    rdma_set_option(listener.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &only, sizeof only);
    rdma_bind_addr(listener.get(), SocketAddress("::", kPort).get());
    rdma_listen(listener.get(), 0);
    if (only != 0) say("cm IPv4 to an IPv6-only listener", attempt(RDMA_PS_TCP));
    if (only != 0) continue;
    const Id id = client.routed(kPort);
    connect(id);
    say("cm IPv4 to an IPv6 listener", text_of(rdma_get_peer_addr(server.request().get())));
  }
  Id listener = server.listener(kPort, 1);
  const std::array waiting{client.routed(kPort), client.routed(kPort), client.routed(kPort)};
  connect(waiting[0]);
  connect(waiting[1]);
  say("cm full backlog", client.next(kQuietMs));
  const Id first = server.request();
  say("cm request past the backlog", server.next(kQuietMs));
  const Id second = server.request();
  connect(waiting[2]);
  client.next(kQuietMs);
  listener.reset();
  say("cm listener destroyed with a request unread", client.next());
}

void check_private_data() {
  for (const auto& [space, request, reply, refusal] : {std::tuple{RDMA_PS_TCP, 56, 196, 148},
                                                       {RDMA_PS_IB, 56, 196, 148},
                                                       {RDMA_PS_UDP, 180, 136, 136}}) {
    const std::string name = "cm private data in space " + std::to_string(space);
    Pair pair(space, offer("ask", request));
    say(name + ", request", pair.server.private_data);
    say(name + ", too long a request",
        connect(pair.client.routed(kPort, space), offer("", request + 1)));
    say(name + ", too long a refusal", result(rdma_reject(pair.passive.get(), offer().private_data,
                                                          static_cast<std::uint8_t>(refusal + 1))));
    accept(pair.passive, offer("reply", reply));
    const std::string event = pair.client.next();
    say(name + ", reply", event + " " + pair.client.private_data);
  }
  Pair pair;
  say("cm too long a reply", accept(pair.passive, offer("", 197)));
  say("cm events of that", pair.events());
}

void check_lookups() {
  {
    Pair pair(RDMA_PS_UDP);
    say("cm QP of a lookup", qp_attributes(pair.passive));
    say("cm lookup's paths", pair.passive->route.num_paths);
    accept(pair.passive, {.qp_num = 55});
    say("cm lookup", pair.events());
    const rdma_ud_param& found = pair.client.last.param.ud;
    say("cm lookup's answer",
        numbers({found.qp_num, found.qkey, found.ah_attr.is_global, found.ah_attr.port_num,
                 found.ah_attr.grh.hop_limit, found.ah_attr.grh.dgid.raw[12]}));
    say("cm lookup answered twice", accept(pair.passive));
    say("cm disconnect after a lookup", result(rdma_disconnect(pair.active.get())));
  }
  Pair pair(RDMA_PS_UDP);
  rdma_reject(pair.passive.get(), "no", 2);
  const std::string events = pair.events();
  say("cm lookup rejected", events + ", " + pair.client.private_data);
}

void check_stale() {
  Pair pair(RDMA_PS_TCP, {.qp_num = 99});
  pair.establish();
  EventChannel other;
  const Id again = other.routed(kPort);
  connect(again, {.qp_num = 99});
  say("cm connect with a QP that is connected", other.next());
  say("cm events of the older connection", pair.events());
}

void check_death() {
  EventChannel server;
  const Id listener = server.listener(kPort);
  const pid_t child = fork();
  if (child == 0) {
    EventChannel client;
    const Id id = client.routed(kPort);
    connect(id, {.qp_num = 98});
    client.next();
    rdma_establish(id.get());
    pause();
  }
  const Id passive = server.request();
  accept(passive);
  say("cm connection to a child", server.next());
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  say("cm child is killed", server.next());
}

}  // namespace

void check_cm_connections() {
  check_whole_life();
  check_endings();
  check_refusals();
  check_private_data();
  check_lookups();
  check_stale();
  check_death();
}

}  // namespace hblsim::test
