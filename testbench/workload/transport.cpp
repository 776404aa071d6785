#include "testbench/workload/transport.h"

#include <algorithm>

#include "sim/fabric/cluster.h"

namespace hblsim::workload {
namespace {

constexpr std::size_t port_index(unsigned card, unsigned port) {
  return std::size_t{card} * formats::regs::kPorts + port;
}

}  // namespace

Transport::Transport(const Routes& routes, Cluster& cluster, Event on_arrived,
                     Event on_acknowledged)
    : routes_(routes),
      traffic_(routes.traffic()),
      on_arrived_(std::move(on_arrived)),
      on_acknowledged_(std::move(on_acknowledged)),
      drivers_(stress::make_drivers(cluster, *traffic_.chip)),
      ends_(traffic_.ends.size()),
      ends_by_number_(cluster.sites().size() * formats::regs::kPorts) {
  simulate(Time{0});
  // The buffers stay zero, and so take no room.
  for (const stress::Buffer& buffer : traffic_.buffers) {
    bench::Driver& driver = *drivers_[buffer.card];
    const std::uint64_t frame = driver.host().take_hbm(buffer.bytes, 1 << 20);
    driver.space().map(buffer.memory, buffer.address, frame, buffer.bytes);
  }
  queues_ = (traffic_.on_next() ? stress::next_queues : stress::gaudi_queues)(
      traffic_, drivers_, [this](const stress::ArrivedCqe& cqe) { take(cqe); });
  queues_->prepare(traffic_.phases.front());

  for (std::uint32_t index = 0; index < ends_.size(); ++index) {
    const stress::End& end = traffic_.ends[index];
    std::vector<std::uint32_t>& numbered = ends_by_number_[port_index(end.card, end.port)];
    numbered.resize(end.options.number + 1);
    numbered.back() = index;
    post_receives(index);
  }
}

unsigned Transport::send(unsigned from, unsigned to, std::uint64_t bytes, const Ticket& ticket) {
  const Routes::Route& route = routes_.route(from, to);
  std::uint32_t& next_link = ends_[route.first_end].next_link;
  const unsigned stripes = collectives::count_pieces(bytes, route.links);
  unsigned pieces = 0;
  for (unsigned stripe = 0; stripe < stripes; ++stripe) {
    const std::size_t end = route.first_end + 2 * next_link;
    next_link = (next_link + 1) % route.links;
    for (std::uint64_t left = collectives::piece_of(bytes, stripe, stripes).bytes; left != 0;
         ++pieces) {
      const std::uint64_t piece = std::min<std::uint64_t>(left, Routes::kBufferBytes);
      ends_[end].pieces.push({ticket, static_cast<std::uint32_t>(piece)});
      left -= piece;
    }
    post(end);
  }
  return pieces;
}

void Transport::post(std::size_t index) {
  End& end = ends_[index];
  if (end.posted == end.pieces.size() || !queues_->has_room({index})) return;
  const stress::Buffer& source = traffic_.buffers[traffic_.ends[index].card];
  const stress::Buffer& target = traffic_.buffers[traffic_.ends[stress::peer_of(index)].card];
  stress::Work work{.request = {.local = source.address,
                                .remote = target.address,
                                .ack_request = true,
                                .remote_cqe = true},
                    .verbs = {.opcode = formats::next::Opcode::kWriteImmediate,
                              .lkey = source.key,
                              .rkey = target.key}};
  while (end.posted < end.pieces.size() && queues_->has_room({index})) {
    work.request.size = end.pieces[end.posted++].bytes;
    queues_->write({index}, work, 0, 0);
  }
  queues_->ring_doorbell({index});
}

// On next, each write's immediate takes a receive entry.
void Transport::post_receives(std::size_t end) {
  if (!traffic_.on_next()) return;
  const stress::RingId ring{end, true};
  const stress::Work empty{.verbs = {.sges = 0}, .receive = true};
  while (queues_->has_room(ring)) queues_->write(ring, empty, 0, 0);
  queues_->ring_doorbell(ring);
}

void Transport::take(const stress::ArrivedCqe& cqe) {
  if (cqe.status != 0) return;  // and so its operation never ends
  const std::size_t here = ends_by_number_[port_index(cqe.where.card, cqe.where.port)][cqe.qpn];
  End& sender = ends_[cqe.requester ? here : stress::peer_of(here)];
  const Ticket ticket =
      sender.pieces[(cqe.requester ? sender.acknowledged : sender.arrived)++].ticket;
  if (sender.acknowledged != 0 && sender.arrived != 0) {
    sender.pieces.pop();
    --sender.posted;
    --sender.arrived;
    --sender.acknowledged;
  }
  if (cqe.requester || traffic_.on_next()) queues_->free_through({here, !cqe.requester}, cqe.index);
  cqe.requester ? post(here) : post_receives(here);
  if (ticket.reported) (cqe.requester ? on_acknowledged_ : on_arrived_)(ticket);
}

}  // namespace hblsim::workload
