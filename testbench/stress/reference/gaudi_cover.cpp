// The points of the test plan that a message hits.
#include <bit>

#include "testbench/stress/reference/gaudi.h"

namespace hblsim::stress::reference {

void GaudiReference::cover(std::size_t end, const Step& step) {
  const Send& send = step.send;
  const bench::QpOptions& options = traffic_.ends[end].options;

  hit(options.wide_entries ? "ring.wide" : "ring.narrow");
  hit("ring.odd_size",
      step.posted.number == options.entries && !std::has_single_bit(options.entries));
  hit("ring.slot_above_255", step.posted.number % options.entries > 255);
  const bool wrong_receive_index =
      step.receive && step.posted.entries.receive[1] != step.posted.number % options.entries % 256;
  hit("ring.unchecked_index", send.wrong_index || wrong_receive_index);
  hit("signal.none",
      step.receive && !step.receive->signal.cqe && !step.receive->signal.sync_address);

  cover_entry(end, step.posted.number, packets(send.opcode, send.wire_bytes(), options.mtu_bytes));

  constexpr std::array kNames{
      "op.nop",        "",        "op.write",     "op.stride_local", "op.stride_both",
      "op.rendezvous", "op.read", "op.fetch_add", "op.stride_dual"};
  hit(send.is_inline && send.opcode == kWrite ? "op.inline" : kNames[send.opcode]);
  if (send.opcode == kNop || send.opcode == kFetchAdd || send.is_rendezvous()) return;
  hit("op.narrow", send.narrow != 0);
  cover_size(end, send.size, send.wire_bytes());

  if (!send.arithmetic) return;
  if (!traffic_.chip->device_virtual.contains(send.to.base)) return hit("reduce.into_host");
  constexpr std::array kOperations{"reduce.add", "reduce.subtract", "reduce.min", "reduce.max",
                                   "reduce.convert"};
  hit(kOperations[std::min(send.arithmetic->operation, 4U)]);
  hit(send.arithmetic->type < 6 ? "reduce.integer" : "reduce.float");
  hit("reduce.widened", send.arithmetic->widens());
}

void GaudiReference::cover_descriptor(const Work& work, const Split& split, std::size_t member) {
  const std::size_t end = work.first_end + 2 * member;
  if (member != 0) {
    return hit("patcher.both_ports", traffic_.ends[end].port == (traffic_.ends[end - 2].port ^ 1));
  }
  const unsigned opcode = work.request.opcode;
  const bool half = opcode == kOffer || traffic_.ends[end].options.wq_type == kSenderQueue;
  hit(half ? "patcher.rendezvous" : (opcode == kRead ? "patcher.read" : "patcher.write"));
  hit("patcher.port_residue", split.port_residue != 0);
  hit("patcher.rank_residue", split.rank_residue != 0);
  hit("patcher.large_unit", split.unit_bytes >= 128);
  hit("patcher.ignore_rank", split.ignore_rank);
  hit("patcher.ignore_lag", split.ignore_lag);
}

}  // namespace hblsim::stress::reference
