#include "hbl_perf/mesh.h"

#include <algorithm>
#include <functional>

namespace hbl::perf {
namespace {

template <class T>
void require_equal(const std::vector<T>& values, const char* what) {
  if (std::adjacent_find(values.begin(), values.end(), std::not_equal_to<>()) != values.end()) {
    throw std::runtime_error(std::string("the cards differ in ") + what);
  }
}

}  // namespace

Mesh::Mesh(const Options& options, const Card& card, Ranks& ranks)
    : mailbox_(card, Memory::kDevice, sizeof(std::uint64_t)), by_rank_(ranks.count()) {
  // Nobody knows yet whom a port leads to. But a fresh card gives out the same first QP number on
  // every port and the same first address, so a greeting sent to one's own reaches any peer's.
  std::vector<std::uint32_t> numbers;
  for (const unsigned number : card.ports(false)) {
    QueuePair& qp = qps_.emplace_back(ports_.emplace_back(card, number));
    qp.connect(qp.endpoint(), options.path);
    numbers.push_back(qp.endpoint().qpn);
  }
  require_equal(numbers, "their first QP number");
  require_equal(ranks.gather(numbers.empty() ? 0 : numbers.front()), "their first QP number");
  require_equal(ranks.gather(mailbox_.address()), "their first device address");

  for (QueuePair& qp : qps_) {
    qp.post({.local = mailbox_.address(),
             .remote = mailbox_.address(),
             .size = static_cast<std::uint32_t>(mailbox_.size()),
             .local_cqe = true,
             .remote_cqe = true,
             .tag = ranks.self()});
    qp.ring();
  }
  ranks.barrier();

  // A port that stays silent leads to a card that runs no rank. A lost greeting is sent again
  // after the QP's timeout, so allow for a few.
  const std::chrono::microseconds patience(std::int64_t{4} << (options.path.timeout + 2));
  const auto greeted = [](const QueuePair& qp) { return qp.received() != 0; };
  card.wait_for(patience, [&] {
    for (Port& port : ports_) port.poll();
    return std::all_of(qps_.begin(), qps_.end(), greeted);
  });
  qps_.remove_if(std::not_fn(greeted));

  for (QueuePair& qp : qps_) {
    if (qp.last_tag() >= ranks.count() || qp.last_tag() == ranks.self()) {
      throw std::runtime_error("port " + std::to_string(qp.port().number()) +
                               " leads back to this card, or to another job");
    }
    qp.await_completed(1);
    by_rank_[qp.last_tag()].push_back(&qp);
  }
  for (unsigned rank = 0; rank < ranks.count(); ++rank) {
    if (rank != ranks.self() && by_rank_[rank].empty()) {
      throw std::runtime_error("no internal port leads to rank " + std::to_string(rank));
    }
  }
}

}  // namespace hbl::perf
