// QPs from this rank to every other: one on each internal port that leads to a rank, or, on a card
// whose ports are all external, an equal share of those for each rank.
#pragma once

#include <list>
#include <map>

#include "hbl_perf/options.h"

namespace hbl::perf {

class Mesh {
 public:
  using Links = std::list<std::unique_ptr<transport::QueuePair>>;

  Mesh(const Options& options, const transport::Device& card, Ranks& ranks);

  // Never empty, except for this rank itself.
  const std::vector<transport::QueuePair*>& links_to(unsigned rank) const { return by_rank_[rank]; }
  const Links& links() const { return qps_; }
  std::size_t ports_in_use() const;

 private:
  void connect_through_switch(const std::vector<unsigned>& ports);
  void connect_cables(const std::vector<unsigned>& ports);
  // By port number, the port at the other end of each cable that leads to a rank.
  std::map<unsigned, unsigned> probe_cables();
  std::uint32_t qp_offset(unsigned port) const;
  void greet();

  void send_tag(transport::QueuePair& qp, std::uint32_t tag, bool local_cqe);
  void poll_ports();
  std::chrono::microseconds patience() const;

  const Options& options_;
  const transport::Device& card_;
  Ranks& ranks_;
  std::unique_ptr<transport::Buffer> mailbox_;
  std::vector<std::unique_ptr<transport::Port>> ports_;
  Links qps_;
  std::vector<std::vector<transport::QueuePair*>> by_rank_;
};

}  // namespace hbl::perf
