// QPs from this rank to others: one on each internal port that leads to a rank, and some on its
// external ports for each other rank that it must reach.
#pragma once

#include <list>
#include <map>

#include "hbl_perf/options.h"

namespace hbl::perf {

class Mesh {
 public:
  using Links = std::list<std::unique_ptr<transport::QueuePair>>;

  Mesh(const Options& options, const transport::Device& card, Ranks& ranks);

  // Of ranks that share a server, for a hierarchical schedule.
  unsigned group() const { return group_; }
  // Reaches those that no cable leads to. All ranks call it once, and any two name each other or
  // neither does.
  void connect(std::vector<unsigned> peers);

  const std::vector<transport::QueuePair*>& links_to(unsigned rank) const { return by_rank_[rank]; }
  const Links& links() const { return qps_; }
  std::size_t ports_in_use() const;
  void poll_ports();

 private:
  std::vector<unsigned> usable_ports(bool external) const;
  void connect_cables(const std::vector<unsigned>& ports);
  // By port number, the port at the other end of each cable that leads to a rank.
  std::map<unsigned, unsigned> probe_cables();
  std::uint32_t qp_offset(unsigned port) const;
  void greet();

  void send_tag(transport::QueuePair& qp, std::uint32_t tag, bool local_cqe);
  std::chrono::microseconds patience() const;

  const Options& options_;
  const transport::Device& card_;
  Ranks& ranks_;
  std::vector<unsigned> servers_;  // by rank, as the cards' numbers suggest
  unsigned group_;
  std::unique_ptr<transport::Buffer> mailbox_;
  std::vector<std::unique_ptr<transport::Port>> ports_;
  Links qps_;
  std::vector<std::vector<transport::QueuePair*>> by_rank_;
};

}  // namespace hbl::perf
