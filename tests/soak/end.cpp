// One end of the soak. In each round it opens its card, connects, writes to the other end while
// that writes to it, checks what arrives, and closes.
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>

#include "examples/raw/memory.h"
#include "examples/raw/queues.h"
#include "tests/soak/board.h"

namespace soak {
namespace {

using namespace std::chrono_literals;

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
  Traffic(const Board& board, std::uint64_t round, unsigned side) {
    Random random{board.seed, round, side};
    for (std::size_t i = 0; i < source.size(); i += sizeof(std::uint64_t)) {
      const std::uint64_t word = random.next();
      std::memcpy(&source[i], &word, sizeof word);
    }
    for (std::uint64_t i = 0; i < board.wqes_per_round; ++i) {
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
  explicit Shape(Random random)
      : port(1 + random.below(kPorts)),
        qps(1 + random.below(kMaxQps)),
        mtu(1024U << random.below(4)),
        from_hbm(random.below(3) == 0) {}

  unsigned port;
  unsigned qps;
  std::uint32_t mtu;
  bool from_hbm;
};

struct Greeting {
  std::array<hbl::Endpoint, kMaxQps> qps;
  std::uint64_t source;
  std::uint64_t target;
};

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
  Round(Board& board, unsigned side, std::uint64_t number)
      : side_(board.sides[side]),
        number_(number),
        shape_({board.seed, number}),
        out_(board, number, side),
        in_(board, number, 1 - side),
        card_(side),
        source_(card_, shape_.from_hbm ? hbl::Memory::kDevice : hbl::Memory::kHost, kSourceBytes),
        target_(card_, hbl::Memory::kHost, in_.extent + 1),
        port_(card_, shape_.port, {shape_.qps, kWqEntries}),
        landed_(in_.batches.size()) {
    std::ranges::fill(target_.host(), kUntouched);
    for (unsigned i = 0; i < shape_.qps; ++i) qps_.emplace_back(port_);
  }
  // However the round went.
  ~Round() {
    qps_.clear();
    check_whole_target();
  }
  Round(const Round&) = delete;
  Round& operator=(const Round&) = delete;

  void connect() {
    Greeting own{.source = source_.address(), .target = target_.address()};
    for (unsigned i = 0; i < shape_.qps; ++i) own.qps[i] = qps_[i].endpoint();
    peer_ = exchange(side_.peer_socket, own);
    for (unsigned i = 0; i < shape_.qps; ++i) {
      qps_[i].connect(peer_.qps[i], {.mtu = shape_.mtu, .timeout = 7});
    }
    exchange(side_.peer_socket, 'c');
    if (shape_.from_hbm) {
      fill_peers_hbm();
    } else {
      std::ranges::copy(out_.source, source_.host().begin());
    }
  }

  void write() {
    for (std::size_t i = 0; i < out_.batches.size(); ++i) {
      hbl::QueuePair& qp = qps_[i % shape_.qps];
      const std::vector<Piece>& batch = out_.batches[i];
      await([&] { return qp.posted() - qp.completed() + batch.size() < kWqEntries; });
      for (const Piece& piece : batch) {
        const bool last = &piece == &batch.back();
        qp.post({source_.address() + piece.from, peer_.target + piece.to, piece.bytes, last, last});
      }
      qp.ring();
    }
    await([&] { return all_acknowledged() && std::ranges::count(landed_, false) == 0; });
  }

 private:
  // A program reaches HBM only by RDMA, so each end gives the other its source.
  void fill_peers_hbm() {
    const hbl::Buffer staging(card_, hbl::Memory::kHost, kSourceBytes);
    std::ranges::copy(in_.source, staging.host().begin());
    qps_[0].post({staging.address(), peer_.source, kSourceBytes, true});
    qps_[0].ring();
    await([&] { return all_acknowledged(); });
    exchange(side_.peer_socket, 'f');
  }

  bool all_acknowledged() const {
    return std::ranges::all_of(qps_, [](const auto& qp) { return qp.completed() == qp.posted(); });
  }

  template <class Done>
  void await(const Done& done) {
    const auto polled = [&] {
      if (done()) return true;
      port_.poll();
      check_arrivals();
      return done();
    };
    for (int waits = 0; !card_.wait_for(20ms, polled); ++waits) {
      if (hung_up(side_.peer_socket) || waits == 100) throw std::runtime_error("nothing arrives");
    }
  }

  // A CQE promises that its batch is in memory.
  void check_arrivals() {
    for (std::size_t i = 0; i < landed_.size(); ++i) {
      if (landed_[i] || qps_[i % shape_.qps].received() <= i / shape_.qps) continue;
      landed_[i] = true;
      for (const Piece& piece : in_.batches[i]) {
        check(piece, /*may_be_missing=*/false);
        ++side_.wqes_verified;
        side_.bytes_verified += piece.bytes;
      }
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
    if (std::memcmp(&target_.host()[piece.to], &in_.source[piece.from], piece.bytes) == 0) return;
    for (std::uint32_t i = 0; i < piece.bytes; ++i) {
      if (may_be_missing && target_.host()[piece.to + i] == kUntouched) continue;
      expect(piece.to + i, in_.source[piece.from + i]);
    }
  }

  void expect(std::uint32_t at, std::uint8_t value) const {
    if (target_.host()[at] == value) return;
    std::fprintf(stderr, "soak: round %lu: byte %u is 0x%02x, not 0x%02x%s\n", number_, at,
                 target_.host()[at], value,
                 hung_up(side_.peer_socket) ? "; the other end has gone" : "");
    std::_Exit(1);
  }

  Side& side_;
  std::uint64_t number_;
  Shape shape_;
  Traffic out_;
  Traffic in_;
  hbl::Card card_;
  hbl::Buffer source_;
  hbl::Buffer target_;
  hbl::Port port_;
  std::deque<hbl::QueuePair> qps_;
  std::vector<bool> landed_;  // of each batch that comes in
  Greeting peer_{};
};

}  // namespace

int play_end(Board& board, unsigned side) {
  Side& own = board.sides[side];
  for (std::uint64_t i = 0; i < board.rounds; ++i) {
    const auto during = [&](Phase phase, const auto& action) {
      own.phase = phase;
      if (own.cue_pipe >= 0 && phase == own.cue_phase && i + 1 == board.rounds) {
        hbl::check_call(write(own.cue_pipe, "", 1), "giving the cue");
      }
      const auto start = std::chrono::steady_clock::now();
      action();
      board.phase_times[phase] = std::chrono::steady_clock::now() - start;
    };
    try {
      std::optional<Round> round;
      during(kOpening, [&] { round.emplace(board, side, board.first_round + i).connect(); });
      during(kWriting, [&] { round->write(); });
      during(kClosing, [&] { round.reset(); });
      ++own.whole_rounds;
    } catch (const std::exception& error) {
      const bool peer_was_to_be_killed = board.sides[1 - side].cue_pipe >= 0;
      if (peer_was_to_be_killed && i + 1 == board.rounds && hung_up(own.peer_socket)) return 0;
      std::fprintf(stderr, "soak: round %lu: %s\n", board.first_round + i, error.what());
      return 1;
    }
  }
  return 0;
}

}  // namespace soak
