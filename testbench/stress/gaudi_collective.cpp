// Work for Gaudi3's patcher.
#include <algorithm>

#include "testbench/stress/gaudi_generator.h"

namespace hblsim::stress {

// Neighbouring links, so that many of them share a macro.
GaudiGenerator::Collective GaudiGenerator::declare_collective(const Connection& qp,
                                                              const std::string& name,
                                                              const char* more) {
  const std::size_t count = std::min<std::size_t>(random_.between(1, 4), links_.size());
  const std::size_t beside = std::ranges::find(links_, ports_[0].numbers) - links_.begin();
  const std::size_t first = beside + links_.size() - random_.below(count);
  std::vector<Link> links;
  links.reserve(count);
  for (std::size_t i = 0; i < count; ++i) links.push_back(links_[(first + i) % links_.size()]);
  if (random_.percent(30)) std::ranges::reverse(links);
  std::array<std::string, 2> ports;
  for (const Link& link : links) {
    for (unsigned card = 0; card < 2; ++card)
      ports[card] += fmt::format("{}{}", ports[card].empty() ? "" : ",", link[card]);
  }

  const std::uint64_t lag = random_.pick<std::uint64_t>({1, count, count == 4 ? 2 : count});
  const std::uint64_t first_rank = random_.below(2);
  Connection own = qp;
  if (std::ranges::any_of(ports_, &PortChoice::basic)) own.serves = Serves::kNothing;
  std::string words = fmt::format(" timeout={}", choose_timeout());
  words += connection_options(own);
  line(
      "collective {} card={} ports={} peer-ports={} lag={} rank={} asid={} peer-asid={} "
      "entries={} mtu={}{}{}{}",
      name, qp.card, ports[qp.card], ports[qp.card ^ 1], lag, first_rank, qp.asids[0], qp.asids[1],
      qp.entries, qp.mtu_bytes, qp.wide ? " wide" : "", words, more);
  return {count, lag, first_rank + count / lag, own.serves};
}

void GaudiGenerator::write_collective_work(const Connection& qp) {
  const std::string name = qp.name + "-all";
  if (!collectives_.contains(name)) collectives_[name] = declare_collective(qp, name, "");
  const Collective& group = collectives_[name];
  const bool asks_peer = group.serves != Serves::kNothing && random_.percent(75);
  const bool halves = asks_peer && group.serves == Serves::kRendezvous;
  const bool burst = choose_burst(qp);
  const std::uint64_t count = std::min<std::uint64_t>(choose_count(qp, burst), 100);

  const bool reduces = random_.percent(25);
  const bool widens = reduces && halves && random_.percent(40);
  const std::uint64_t small_unit = reduces ? (widens ? 2 : 4) : random_.pick({1, 2, 4});
  const std::uint64_t unit =
      random_.percent(25) ? (widens ? 128 : random_.pick({128, 256})) : small_unit;
  const bool ignores_lag = random_.percent(15);
  const std::uint64_t most_units = std::max<std::uint64_t>((burst ? 100 : 2500) / unit, 1);
  std::uint64_t units = group.lag * random_.between(1, most_units);
  if (!ignores_lag) units += random_.below(group.lag);
  const std::uint64_t residue = ignores_lag ? 0 : random_.below(4);
  const std::uint64_t reach = ignores_lag ? units / group.lag * group.ports : units + residue;
  const std::uint64_t stride = reach + random_.below(3);

  std::string words =
      fmt::format(" size={} unit={} rank-stride={} rank-residue={} count={}{}", units * unit, unit,
                  stride * unit, residue * unit, count, ignores_lag ? " ignore-lag" : "");
  words += maybe(15, "ignore-rank");
  if (reduces) words += widens ? " reduce=add type=bf16-widened" : " reduce=add type=int32";
  words += maybe(30, fmt::format("at={}ns", random_.below(6000)));
  words += maybe(20, "no-cqe");
  words += maybe(20, "cqe-every=3");
  words += maybe(20, "ack");
  words += maybe(40, fmt::format("sync={}", random_.below(3)));
  words += maybe(40, fmt::format("remote-sync={}", random_.below(3)));
  words += halves ? maybe(60, fmt::format("sender-at={}ns", random_.below(9000)))
                  : maybe(55, fmt::format("remote-cqe tag={:#x}", random_.next() >> 32));

  const std::uint64_t step = (group.ranks * stride * unit * (widens ? 2 : 1) + 3) / 4 * 4;
  const bool moves = choose_to_step(count, step);
  if (moves) words += fmt::format(" step={}", step);
  const std::uint64_t bytes = moves ? count * step : step;
  const unsigned source = asks_peer ? 1 : 0;
  words += " from=" + place(qp.card ^ source, qp.asids[source], bytes, 4, false);
  words += " to=" + place(qp.card ^ source ^ 1, qp.asids[source ^ 1], bytes, 4, reduces);
  line("{} {}{}", halves ? "rendezvous" : (asks_peer ? "read" : "write"), name, words);

  if (!random_.percent(8)) return;
  const std::string victim = fmt::format("bad{}", victims_++);
  declare_collective(qp, victim, " secured");
  line("write {} size=64", victim);
}

}  // namespace hblsim::stress
