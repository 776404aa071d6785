// One end of the soak. In each round it opens its card, connects, writes to the other end while
// that writes to it, checks what arrives, and closes.
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "hbl_perf/lib/raw/card.h"
#include "hbl_perf/lib/standard.h"
#include "tests/soak/plan.h"

namespace soak {
namespace {

using namespace std::chrono_literals;
namespace transport = hbl::transport;

constexpr unsigned kPorts = 24;
constexpr unsigned kMaxQps = 4;
constexpr std::uint32_t kWqEntries = 256;
constexpr std::uint32_t kSourceBytes = 64 << 10;
constexpr std::uint8_t kUntouched = 0xA5;  // not zero, which is what a failed read would give

struct Piece {
  std::uint32_t from;
  std::uint32_t to;
  std::uint32_t bytes;
};

// What one end writes in one round. Both ends work it out from the seed.
struct Traffic {
  Traffic(const Plan& plan, std::uint64_t round, unsigned side) {
    Random random{plan.seed, round, side};
    for (std::size_t i = 0; i < source.size(); i += sizeof(std::uint64_t)) {
      const std::uint64_t word = random.next();
      std::memcpy(&source[i], &word, sizeof word);
    }
    for (std::uint64_t i = 0; i < plan.wqes_per_round; ++i) {
      if (batches.empty() || batches.back().size() == kWqEntries / 2 || random.below(100) == 0) {
        batches.emplace_back();
      }
      // Most are small, for speed; some take several packets and cross pages.
      const std::uint32_t bytes = 1 + random.below(random.below(200) == 0 ? 20'000 : 128);
      const std::uint32_t to = extent + random.below(4);
      batches.back().push_back({random.below(kSourceBytes - bytes), to, bytes});
      extent = to + bytes;
    }
  }

  std::vector<std::uint8_t> source = std::vector<std::uint8_t>(kSourceBytes);
  std::vector<std::vector<Piece>> batches;  // one doorbell each, dealt to the QPs in turn
  std::uint32_t extent = 0;
};

struct Shape {
  Shape(Random random, const transport::Features& card)
      : port(1 + random.below(kPorts)),
        qps(1 + random.below(kMaxQps)),
        mtu(std::min(1024U << random.below(4), card.max_mtu)),
        from_hbm(random.below(3) == 0 && card.device_memory) {}

  unsigned port;
  unsigned qps;
  std::uint32_t mtu;
  bool from_hbm;
};

struct Greeting {
  std::array<hbl::Endpoint, kMaxQps> qps;
  std::uint64_t source;
  transport::RemoteBuffer target;
};

std::unique_ptr<transport::Device> open_card(const Plan& plan, unsigned side) {
  if (plan.standard_verbs) return transport::open_standard(side);
  return std::make_unique<hbl::Card>(side);
}

bool hung_up(int socket) {
  pollfd state{socket, POLLRDHUP, 0};
  return poll(&state, 1, 0) > 0;
}

template <class Message>
Message exchange(int socket, Message message) {
  if (send(socket, &message, sizeof message, MSG_NOSIGNAL) != sizeof message ||
      recv(socket, &message, sizeof message, 0) != sizeof message) {
    throw std::runtime_error("the other end does not answer");
  }
  return message;
}

class Round {
 public:
  Round(Plan& plan, unsigned side, std::uint64_t number)
      : side_(plan.sides[side]),
        number_(number),
        standard_verbs_(plan.standard_verbs),
        out_(plan, number, side),
        in_(plan, number, 1 - side),
        card_(open_card(plan, side)),
        shape_({plan.seed, number}, card_->features()),
        source_(card_->make_buffer(shape_.from_hbm ? hbl::Memory::kDevice : hbl::Memory::kHost,
                                   kSourceBytes)),
        target_(card_->make_buffer(hbl::Memory::kHost, in_.extent + 1)),
        port_(card_->make_port(shape_.port, {shape_.qps, kWqEntries})),
        landed_(in_.batches.size()) {
    std::ranges::fill(target_->host(), kUntouched);
    for (unsigned i = 0; i < shape_.qps; ++i) qps_.push_back(port_->make_qp());
  }
  // However the round went.
  ~Round() {
    qps_.clear();
    check_whole_target();
  }
  Round(const Round&) = delete;
  Round& operator=(const Round&) = delete;

  void connect() {
    Greeting own{.source = source_->address(), .target = target_->for_peer()};
    for (unsigned i = 0; i < shape_.qps; ++i) own.qps[i] = qps_[i]->endpoint();
    peer_ = exchange(side_.peer_socket, own);
    for (unsigned i = 0; i < shape_.qps; ++i) {
      qps_[i]->connect(peer_.qps[i], {.mtu = shape_.mtu, .timeout = 7});
    }
    exchange(side_.peer_socket, 'c');
    if (shape_.from_hbm) {
      fill_peers_hbm();
    } else {
      std::ranges::copy(out_.source, source_->host().begin());
    }
  }

  void write() {
    const bool remote_cqes = card_->features().remote_cqes;
    for (std::size_t i = 0; i < out_.batches.size(); ++i) {
      transport::QueuePair& qp = *qps_[i % shape_.qps];
      const std::vector<Piece>& batch = out_.batches[i];
      await([&] { return qp.posted() - qp.completed() + batch.size() < kWqEntries; });
      for (const Piece& piece : batch) {
        const bool last = &piece == &batch.back();
        qp.post({source_->address() + piece.from, peer_.target.address + piece.to, piece.bytes,
                 last, last && remote_cqes},
                source_->keys_to(peer_.target));
      }
      qp.ring();
    }
    await([&] {
      return all_acknowledged() && (!remote_cqes || std::ranges::count(landed_, false) == 0);
    });
    // A raw QP still acknowledges after it is destroyed, but a standard one need not.
    if (standard_verbs_) exchange(side_.peer_socket, 'a');
    // The other end has all its acknowledgements, which promise as much as remote CQEs.
    for (std::size_t i = 0; i < landed_.size(); ++i) {
      if (!landed_[i]) check_batch(i);
    }
  }

 private:
  // A program reaches HBM only by RDMA, so each end gives the other its source.
  void fill_peers_hbm() {
    const auto staging = card_->make_buffer(hbl::Memory::kHost, kSourceBytes);
    std::ranges::copy(in_.source, staging->host().begin());
    qps_[0]->post({staging->address(), peer_.source, kSourceBytes, true});
    qps_[0]->ring();
    await([&] { return all_acknowledged(); });
    exchange(side_.peer_socket, 'f');
  }

  bool all_acknowledged() const {
    return std::ranges::all_of(qps_,
                               [](const auto& qp) { return qp->completed() == qp->posted(); });
  }

  template <class Done>
  void await(const Done& done) {
    const auto polled = [&] {
      if (done()) return true;
      port_->poll();
      check_arrivals();
      return done();
    };
    for (int waits = 0; !card_->wait_for(20ms, polled); ++waits) {
      if (hung_up(side_.peer_socket) || waits == 100) throw std::runtime_error("nothing arrives");
    }
  }

  // A CQE promises that its batch is in memory.
  void check_arrivals() {
    for (std::size_t i = 0; i < landed_.size(); ++i) {
      if (!landed_[i] && qps_[i % shape_.qps]->received() > i / shape_.qps) check_batch(i);
    }
  }

  void check_batch(std::size_t index) {
    landed_[index] = true;
    for (const Piece& piece : in_.batches[index]) {
      check(piece, /*may_be_missing=*/false);
      ++side_.wqes_verified;
      side_.bytes_verified += piece.bytes;
    }
  }

  void check_whole_target() const {
    std::uint32_t at = 0;
    for (std::size_t i = 0; i < landed_.size(); ++i) {
      for (const Piece& piece : in_.batches[i]) {
        for (; at < piece.to; ++at) expect(at, kUntouched);
        check(piece, !landed_[i]);
        at += piece.bytes;
      }
    }
    expect(at, kUntouched);
  }

  void check(const Piece& piece, bool may_be_missing) const {
    if (std::memcmp(&target_->host()[piece.to], &in_.source[piece.from], piece.bytes) == 0) return;
    for (std::uint32_t i = 0; i < piece.bytes; ++i) {
      if (may_be_missing && target_->host()[piece.to + i] == kUntouched) continue;
      expect(piece.to + i, in_.source[piece.from + i]);
    }
  }

  void expect(std::uint32_t at, std::uint8_t value) const {
    if (target_->host()[at] == value) return;
    std::fprintf(stderr, "soak: round %lu: byte %u is 0x%02x, not 0x%02x%s\n", number_, at,
                 target_->host()[at], value,
                 hung_up(side_.peer_socket) ? "; the other end has gone" : "");
    std::_Exit(1);
  }

  Side& side_;
  std::uint64_t number_;
  bool standard_verbs_;
  Traffic out_;
  Traffic in_;
  std::unique_ptr<transport::Device> card_;
  Shape shape_;
  std::unique_ptr<transport::Buffer> source_;
  std::unique_ptr<transport::Buffer> target_;
  std::unique_ptr<transport::Port> port_;
  std::vector<std::unique_ptr<transport::QueuePair>> qps_;
  std::vector<bool> landed_;  // of each batch that comes in
  Greeting peer_{};
};

}  // namespace

int play_end(Plan& plan, unsigned side) {
  Side& own = plan.sides[side];
  for (std::uint64_t i = 0; i < plan.rounds; ++i) {
    const auto during = [&](Phase phase, const auto& action) {
      own.phase = phase;
      if (own.cue_pipe >= 0 && phase == own.cue_phase && i + 1 == plan.rounds) {
        hbl::check_call(write(own.cue_pipe, "", 1), "giving the cue");
      }
      const auto start = std::chrono::steady_clock::now();
      action();
      plan.phase_times[phase] = std::chrono::steady_clock::now() - start;
    };
    try {
      std::optional<Round> round;
      during(kOpening, [&] { round.emplace(plan, side, plan.first_round + i).connect(); });
      during(kWriting, [&] { round->write(); });
      during(kClosing, [&] { round.reset(); });
      ++own.whole_rounds;
    } catch (const std::exception& error) {
      const bool peer_was_to_be_killed = plan.sides[1 - side].cue_pipe >= 0;
      if (peer_was_to_be_killed && i + 1 == plan.rounds && hung_up(own.peer_socket)) return 0;
      std::fprintf(stderr, "soak: round %lu: %s\n", plan.first_round + i, error.what());
      return 1;
    }
  }
  return 0;
}

}  // namespace soak
