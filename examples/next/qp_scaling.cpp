// All-to-all between the processes of two cards, over RC or over XRC. With P processes on each, a
// card holds P * P QPs for RC and 2 * P for XRC; the report's context_misses shows what that costs.
//
//   hblsim run --chip next -n 2P --report FILE -- build/bin/qp_scaling rc|xrc ROUNDS
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "hbl_perf/lib/ranks.h"
#include "hbl_perf/lib/verbs.h"

using namespace hbl::verbs;

namespace {

struct Message {
  std::uint32_t from, to;
};

// Rank r is process r / 2 of card r % 2.
hbl::Placement placement() {
  const char* rank = std::getenv("HBLSIM_RANK");
  const char* ranks = std::getenv("HBLSIM_RANKS");
  if (rank == nullptr || ranks == nullptr || std::atoi(ranks) % 2 != 0) {
    throw std::invalid_argument("start this with hblsim run -n N, for an even N");
  }
  return {static_cast<unsigned>(std::atoi(rank)), static_cast<unsigned>(std::atoi(ranks))};
}

class Process {
 public:
  Process(bool xrc, unsigned rounds)
      : ranks_(placement()),
        peers_(ranks_.count() / 2),
        device_(ranks_.self() % 2, static_cast<int>(peers_ * (rounds + 1))),
        messages_(peers_ * (rounds + 1)),
        region_(device_, messages_.data(), messages_.size() * sizeof(Message)),
        // Any file will do that all the processes can open.
        domain_(xrc ? open_xrc_domain(device_, "/proc/self/exe")
                    : hbl::Handle<ibv_xrcd>(nullptr, ibv_close_xrcd)),
        srq_(make_srq(device_, peers_ * rounds, domain_.get())) {
    for (unsigned i = 0; i < peers_; ++i) messages_[i] = {ranks_.self(), rank_of(i)};
    for (unsigned i = peers_; i < messages_.size(); ++i) post_receive(srq_.get(), i, slot(i));
    xrc ? connect_xrc() : connect_rc();
    ranks_.barrier();
  }

  void exchange(unsigned rounds) {
    const auto start = std::chrono::steady_clock::now();
    unsigned sent = 0, received = 0;
    for (unsigned round = 1; round <= rounds; ++round) {
      for (unsigned i = 0; i < peers_; ++i) send((i + ranks_.self() / 2) % peers_);
      while (sent < round * peers_ || received < round * peers_) {
        const ibv_wc done = device_.next_success();
        ++(done.opcode == IBV_WC_SEND ? sent : received);
        if (done.opcode == IBV_WC_RECV && messages_[done.wr_id].to != ranks_.self()) {
          throw std::runtime_error("a message reached the wrong process");
        }
      }
    }
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    const std::vector<double> times = ranks_.gather(time.count());
    if (ranks_.self() != 0) return;
    std::printf("%u processes and %zu QPs on each card; a round takes %.2f us\n", peers_,
                peers_ * qps_.size(), *std::ranges::max_element(times) / rounds);
  }

 private:
  unsigned rank_of(unsigned peer) const { return 2 * peer + 1 - ranks_.self() % 2; }
  ibv_sge slot(unsigned i) const { return region_.part(i * sizeof(Message), sizeof(Message)); }

  std::vector<Address> gather_addresses() {
    std::vector<Address> mine(qps_.size());
    std::ranges::transform(qps_, mine.begin(), &Qp::address);
    return ranks_.gather_lists(mine);
  }

  // A QP for each process of the other card.
  void connect_rc() {
    ibv_qp_init_attr_ex attributes = Qp::defaults(device_, IBV_QPT_RC, 1);
    attributes.srq = srq_.get();
    for (unsigned i = 0; i < peers_; ++i) qps_.emplace_back(device_, attributes);
    const std::vector<Address> all = gather_addresses();
    for (unsigned i = 0; i < peers_; ++i)
      qps_[i].connect(all[rank_of(i) * peers_ + ranks_.self() / 2]);
  }

  // One QP to send to the whole of the other card, and one to receive from one process of it.
  void connect_xrc() {
    qps_.emplace_back(device_, Qp::defaults(device_, IBV_QPT_XRC_SEND, peers_));
    qps_.emplace_back(device_, ibv_qp_init_attr_ex{.qp_type = IBV_QPT_XRC_RECV,
                                                   .comp_mask = IBV_QP_INIT_ATTR_XRCD,
                                                   .xrcd = domain_.get()});
    const std::vector<Address> all = gather_addresses();
    const unsigned twin = ranks_.self() ^ 1;
    qps_[0].connect(all[2 * twin + 1]);
    qps_[1].connect(all[2 * twin]);
    std::uint32_t number = 0;
    hbl::check(ibv_get_srq_num(srq_.get(), &number), "ibv_get_srq_num");
    srq_numbers_ = ranks_.gather(number);
  }

  void send(unsigned peer) {
    ibv_send_wr request{.opcode = IBV_WR_SEND};
    if (domain_) request.qp_type.xrc.remote_srqn = srq_numbers_[rank_of(peer)];
    qps_[domain_ ? 0 : peer].post(request, slot(peer));
  }

  hbl::Ranks ranks_;
  unsigned peers_;
  Device device_;
  std::vector<Message> messages_;  // one to send to each peer, then those received
  Region region_;
  hbl::Handle<ibv_xrcd> domain_;
  hbl::Handle<ibv_srq> srq_;
  std::vector<Qp> qps_;
  std::vector<std::uint32_t> srq_numbers_;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view transport = argc == 3 ? argv[1] : "";
  if (transport != "rc" && transport != "xrc") throw std::invalid_argument("give rc|xrc ROUNDS");
  const unsigned rounds = parse_count("ROUNDS", argv[2], 256);
  Process(transport == "xrc", rounds).exchange(rounds);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "qp_scaling: %s\n", error.what());
  return 1;
}
