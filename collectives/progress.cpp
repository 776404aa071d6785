#include "collectives/progress.h"

#include <algorithm>

namespace hblsim::collectives {
namespace {

unsigned reported_pieces(const std::vector<Transfer>& transfers, const Links& links) {
  unsigned pieces = 0;
  for (const Transfer& transfer : transfers) {
    if (transfer.last) pieces += count_pieces(transfer.bytes, links.links_to(transfer.peer));
  }
  return pieces;
}

}  // namespace

void Progress::advance(Links& links) {
  for (bool moved = true; moved;) {
    moved = false;
    // Later streams first, since they finish what the earlier ones began.
    for (unsigned stream = schedule_.streams(); stream-- > 0;) {
      moved |= take_arrivals(stream, links);
      moved |= retire(stream);
      moved |= start(stream, links);
    }
  }
}

bool Progress::finished() const {
  return std::all_of(done_.begin(), done_.begin() + schedule_.streams(),
                     [&](std::uint64_t steps) { return steps == schedule_.steps(); });
}

bool Progress::take_arrivals(unsigned stream, Links& links) {
  const Step step{stream, arrived_[stream]};
  // Steps in which nothing arrives would otherwise all be looked at in one go.
  if (step.index == schedule_.steps() || step.index > started_[stream]) return false;
  Pieces& pieces = counts_[stream][step.index];
  if (!pieces.expected) pieces.expected = reported_pieces(schedule_.receives(rank_, step), links);
  if (pieces.arrived < *pieces.expected) return false;
  for (const Transfer& transfer : schedule_.receives(rank_, step)) links.take(transfer);
  ++arrived_[stream];
  return true;
}

bool Progress::retire(unsigned stream) {
  if (done_[stream] == std::min(started_[stream], arrived_[stream])) return false;
  const auto oldest = counts_[stream].begin();
  if (oldest->second.unacknowledged != 0) return false;
  counts_[stream].erase(oldest);
  ++done_[stream];
  return true;
}

bool Progress::start(unsigned stream, Links& links) {
  const Step step{stream, started_[stream]};
  if (step.index == schedule_.steps() || !schedule_.may_start(step, arrived_, done_)) return false;
  const std::vector<Transfer> transfers = schedule_.sends(rank_, step);
  counts_[stream][step.index].unacknowledged = reported_pieces(transfers, links);
  ++started_[stream];
  for (const Transfer& transfer : transfers) links.send(step, transfer);
  return true;
}

}  // namespace hblsim::collectives
