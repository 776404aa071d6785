#include "testbench/traffic/descriptors.h"

#include <algorithm>

#include "testbench/traffic/encoder.h"

namespace hblsim::stress {

namespace abi = formats::abi;

void Descriptors::post(const Work& work, std::size_t member, std::uint64_t repeat) {
  Group& group = group_of(work);
  const std::uint64_t posted = ++group.posted[member];
  if (std::ranges::min(group.posted) < posted) return;
  abi::Descriptor descriptor = describe_collective(work, repeat);
  descriptor.qp = group.id;
  descriptor.ports = group.ports;
  push(group, abi::encode(descriptor));
}

void Descriptors::push(const Group& group, const formats::patcher::Message& message) {
  for (bench::DescriptorFifo* fifo : group.fifos) fifo->push(message);
}

Descriptors::Group& Descriptors::group_of(const Work& work) {
  const auto [found, fresh] = groups_.try_emplace(work.first_end);
  Group& group = found->second;
  if (!fresh) return group;

  group.posted.resize(work.qps);
  abi::RankOfPort ranks{};
  std::uint32_t last_rank_ports = 0;
  for (std::size_t i = 0; i < work.qps; ++i) {
    const End& end = traffic_.ends[work.first_end + 2 * i];
    const Member member = end.member.value_or(Member{});
    group.id = member.id;
    group.ports |= 1U << end.port;
    ranks[end.port] = member.rank;
    if (member.last_rank) last_rank_ports |= 1U << end.port;
  }
  const End& first = traffic_.ends[work.first_end];
  for (unsigned even = 0; even < formats::regs::kPorts; even += 2) {
    const unsigned macro_ports = group.ports >> even & 3;
    if (macro_ports == 0) continue;
    const unsigned port = macro_ports == 2 ? even + 1 : even;
    const std::uint32_t asid = first.options.asid;
    const auto fifo = fifos_.try_emplace({first.card, port, asid, macro_ports},
                                         drivers_[first.card]->port(port), macro_ports, asid);
    group.fifos.push_back(&fifo.first->second);
  }
  push(group, abi::set_ranks(group.id, ranks));
  push(group, abi::set_last_rank(group.id, last_rank_ports));
  return group;
}

}  // namespace hblsim::stress
