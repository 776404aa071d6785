// The two targets that only do what a program can.
#include "tests/fuzz/session.h"

namespace hblsim::fuzz {

Tally ioctls(Input input) {
  Choices choices(input);
  Session session(World::choose(choices), choices);
  while (choices.left()) choices.below(8) == 7 ? session.use_queues() : session.call_driver();
  session.finish();
  End& end = session.choose_end();
  const Tally a = end.guest->mangled;
  const Tally b = session.peer_of(end).guest->mangled;
  return {a.accepted + b.accepted, a.refused + b.refused};
}

Tally work(Input input) {
  using formats::regs::PortCounters;
  Choices choices(input);
  Session session(World::choose(choices), choices);
  const Cluster& cluster = session.world.cluster;
  const Tally before{cluster.total(&PortCounters::cqes), cluster.total(&PortCounters::qp_errors)};
  while (choices.left()) choices.below(32) == 31 ? session.call_driver() : session.use_queues();
  session.finish();
  return {cluster.total(&PortCounters::cqes) - before.accepted,
          cluster.total(&PortCounters::qp_errors) - before.refused};
}

}  // namespace hblsim::fuzz
