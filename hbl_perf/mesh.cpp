#include "hbl_perf/mesh.h"

#include <algorithm>
#include <functional>
#include <set>

namespace hbl::perf {
namespace {

using transport::QueuePair;

constexpr unsigned kCardsInServer = 8;
// One probe in either direction proves a cable, so two each way survive the loss of three.
constexpr unsigned kProbesOnAPort = 2;
constexpr unsigned kPortNumbers = 32;
constexpr std::size_t kLinksToAPeer = 3;  // at least, as between two cards of a server

// Who sent a probe. The TCP port tells this job from another in the same server.
struct Sender {
  std::uint32_t tcp_port, rank, port;

  static Sender of(std::uint32_t tag) { return {tag >> 16, tag >> 5 & 0x7ff, tag % kPortNumbers}; }
  std::uint32_t tag() const { return tcp_port << 16 | rank << 5 | port; }
};

template <class T>
void require_equal(const std::vector<T>& values, const char* what) {
  if (std::adjacent_find(values.begin(), values.end(), std::not_equal_to<>()) != values.end()) {
    throw std::runtime_error(std::string("the cards differ in ") + what);
  }
}

}  // namespace

Mesh::Mesh(const Options& options, const transport::Device& card, Ranks& ranks)
    : options_(options),
      card_(card),
      ranks_(ranks),
      servers_(ranks.gather(options.card / kCardsInServer)),
      group_(collectives::group_size(servers_)),
      by_rank_(ranks.count()) {
  if (!card.features().internal_ports) return;
  const std::vector<unsigned> internal = usable_ports(/*external=*/false);
  if (std::ranges::min(ranks.gather(internal.size())) == 0) return;
  connect_cables(internal);
  unsigned first = 0;  // of the ranks in this server
  while (first != ranks.self() && by_rank_[first].empty()) ++first;
  group_ = collectives::group_size(ranks.gather(first));
}

std::vector<unsigned> Mesh::usable_ports(bool external) const {
  std::vector<unsigned> usable;
  for (const transport::PortState& port : card_.query_ports()) {
    if (port.external == external && port.link_up) usable.push_back(port.number);
  }
  return usable;
}

std::size_t Mesh::ports_in_use() const {
  std::set<unsigned> numbers;
  for (const auto& qp : qps_) numbers.insert(qp->port().number());
  return numbers.size();
}

// The QPs take the ports in turn: first those within the group, then the others by distance.
void Mesh::connect(std::vector<unsigned> peers) {
  const unsigned self = ranks_.self();
  const auto order = [&](unsigned peer) {
    return std::pair(peer / group_ != self / group_,
                     (peer + ranks_.count() - self) % ranks_.count());
  };
  std::ranges::sort(peers, {}, order);
  peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
  std::erase_if(peers, [&](unsigned peer) { return !by_rank_[peer].empty(); });
  const std::size_t most_peers = std::ranges::max(ranks_.gather(peers.size()));
  if (most_peers == 0) return;

  const std::vector<unsigned> usable = usable_ports(/*external=*/true);
  if (usable.empty() && !peers.empty()) {
    throw std::runtime_error("no internal port leads to rank " + std::to_string(peers.front()) +
                             ", and no external port has its link up");
  }
  const std::size_t ports =
      std::ranges::min(ranks_.gather(peers.empty() ? kPortNumbers : usable.size()));
  const std::size_t links = std::max(ports / most_peers, std::min(ports, kLinksToAPeer));
  const std::size_t count = links * peers.size();
  const PortSize size{.qps = static_cast<std::uint32_t>((count + ports - 1) / ports),
                      .wq_entries = 128,
                      .receive_entries = 64};

  struct Offer {
    unsigned to = ~0U;
    Endpoint endpoint{};
  };
  std::vector<Offer> mine(links * most_peers);
  const std::size_t first_port = ports_.size();
  for (std::size_t i = 0; i < count; ++i) {
    if (i < ports) ports_.push_back(card_.make_port(usable[i], size));
    QueuePair& qp = *qps_.emplace_back(ports_[first_port + i % ports]->make_qp());
    mine[i] = {peers[i / links], qp.endpoint()};
    by_rank_[mine[i].to].push_back(&qp);
  }
  const std::vector<Offer> all = ranks_.gather_lists(mine);
  for (const unsigned peer : peers) {
    auto offer = std::ranges::find(std::span(all).subspan(peer * mine.size()), self, &Offer::to);
    for (QueuePair* qp : by_rank_[peer]) qp->connect(offer++->endpoint, options_.path);
  }
}

std::uint32_t Mesh::qp_offset(unsigned port) const {
  return port % 2 == 0 ? card_.features().second_port_qp_offset : 0;
}

// The cabling differs from server to server, so nobody knows yet whom a port leads to. But a fresh
// card gives out the same first address, and the same QP numbers on every port but for its offset.
// So a write to one's own reaches any peer's, once the offset of the far port is known.
void Mesh::connect_cables(const std::vector<unsigned>& ports) {
  const bool spare_cards = collectives::group_size(servers_) != kCardsInServer &&
                           ranks_.count() < transport::count_cards();
  const bool offsets = card_.features().second_port_qp_offset != 0;
  const unsigned probes = offsets ? 2 * kProbesOnAPort : spare_cards ? kProbesOnAPort : 0;
  mailbox_ = card_.make_buffer(Memory::kDevice, sizeof(std::uint64_t));
  std::vector<std::uint32_t> numbers;
  for (const unsigned number : ports) {
    ports_.push_back(card_.make_port(number, {1 + probes}));
    QueuePair& qp = *qps_.emplace_back(ports_.back()->make_qp());
    if (!offsets) qp.connect(qp.endpoint(), options_.path);
    numbers.push_back(qp.endpoint().qpn - qp_offset(number));
  }
  require_equal(numbers, "their first QP number");
  require_equal(ranks_.gather(numbers.front()), "their first QP number");
  require_equal(ranks_.gather(mailbox_->address()), "their first device address");
  if (probes == 0) return greet();

  const std::map<unsigned, unsigned> far_ports = probe_cables();
  qps_.remove_if([&](const auto& qp) { return !far_ports.contains(qp->port().number()); });
  if (offsets) {
    for (const auto& qp : qps_) {
      qp->connect({numbers.front() + qp_offset(far_ports.at(qp->port().number()))}, options_.path);
    }
    ranks_.barrier();
  }
  greet();
}

// A card that runs no rank never answers. So it gets only probes, from QPs that never resend.
// Where ports have offsets, each probe has two QPs: the first for a far port with none, and the
// second for one with. The right guess meets the far QP that guesses this port, and the wrong one
// meets no QP.
std::map<unsigned, unsigned> Mesh::probe_cables() {
  const unsigned guesses = card_.features().second_port_qp_offset != 0 ? 2 : 1;
  Links probes;
  for (const auto& port : ports_) {
    const std::uint32_t own_offset = qp_offset(port->number());
    for (unsigned i = 0; i < guesses * kProbesOnAPort; ++i) {
      QueuePair& probe = *probes.emplace_back(port->make_qp());
      const unsigned guess = i % guesses;
      const std::uint32_t first_of_pair = probe.endpoint().qpn - own_offset - guess;
      probe.connect({qp_offset(1 + guess) + first_of_pair + (own_offset != 0 ? 1 : 0)},
                    {.mtu = options_.path.mtu, .timeout = 0});
    }
  }
  const auto own_tag = [&](const QueuePair& qp) {
    return Sender{options_.placement.tcp_port, ranks_.self(), qp.port().number()}.tag();
  };
  ranks_.barrier();
  for (const auto& probe : probes) send_tag(*probe, own_tag(*probe), /*local_cqe=*/false);
  ranks_.barrier();

  // By this rank's port, the tags of both ends of its cable.
  std::vector<std::array<std::uint32_t, 2>> cables(kPortNumbers);
  std::set<unsigned> heard{ranks_.self()};
  const auto listen = [&] {
    poll_ports();
    for (const auto& probe : probes) {
      const Sender sender = Sender::of(probe->last_tag());
      if (probe->received() == 0 || sender.tcp_port != options_.placement.tcp_port) continue;
      cables[probe->port().number()] = {own_tag(*probe), sender.tag()};
      heard.insert(sender.rank);
    }
    return std::ssize(heard) >= std::ranges::count(servers_, servers_[ranks_.self()]);
  };
  card_.wait_for(patience(), listen);
  // All probes left at about the same time, so the rest have arrived when this is over.
  ranks_.barrier();
  listen();

  std::map<unsigned, unsigned> far_ports;
  for (const auto& cable : ranks_.gather_lists(cables)) {
    for (unsigned end = 0; end < cable.size(); ++end) {
      const Sender near = Sender::of(cable[end]);
      if (cable[end] != 0 && near.rank == ranks_.self())
        far_ports[near.port] = Sender::of(cable[1 - end]).port;
    }
  }
  return far_ports;
}

void Mesh::greet() {
  for (const auto& qp : qps_) send_tag(*qp, ranks_.self(), /*local_cqe=*/true);
  ranks_.barrier();

  const auto greeted = [](const auto& qp) { return qp->received() != 0; };
  card_.wait_for(patience(), [&] {
    poll_ports();
    return std::ranges::all_of(qps_, greeted);
  });
  qps_.remove_if(std::not_fn(greeted));

  for (const auto& qp : qps_) {
    if (qp->last_tag() >= ranks_.count() || qp->last_tag() == ranks_.self()) {
      throw std::runtime_error(qp->port().name() + " leads back to this card, or to another job");
    }
    qp->await_completed(1);
    by_rank_[qp->last_tag()].push_back(qp.get());
  }
}

void Mesh::send_tag(QueuePair& qp, std::uint32_t tag, bool local_cqe) {
  qp.post({.local = mailbox_->address(),
           .remote = mailbox_->address(),
           .size = static_cast<std::uint32_t>(mailbox_->size()),
           .local_cqe = local_cqe,
           .remote_cqe = true,
           .tag = tag});
  qp.ring();
}

void Mesh::poll_ports() {
  for (const auto& port : ports_) port->poll();
}

// A lost greeting is sent again after the QP's timeout, so allow for a few.
std::chrono::microseconds Mesh::patience() const {
  return std::chrono::microseconds(std::int64_t{4} << (options_.path.timeout + 2));
}

}  // namespace hbl::perf
