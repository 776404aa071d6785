// One QP on every internal port that leads to another rank. The cabling differs from server to
// server, so the ranks discover it by greeting whoever is at the far end of each port.
#pragma once

#include <deque>
#include <list>

#include "hbl_perf/ranks.h"

namespace hbl::perf {

class Mesh {
 public:
  Mesh(const Options& options, const Card& card, Ranks& ranks);

  // Never empty, except for this rank itself.
  const std::vector<QueuePair*>& links_to(unsigned rank) const { return by_rank_[rank]; }
  std::list<QueuePair>& links() { return qps_; }

 private:
  Buffer mailbox_;
  std::deque<Port> ports_;
  std::list<QueuePair> qps_;
  std::vector<std::vector<QueuePair*>> by_rank_;
};

}  // namespace hbl::perf
