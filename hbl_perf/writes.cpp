// write-bw and write-lat.
#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <set>
#include <utility>

#include "hbl_perf/staging.h"
#include "hbl_perf/tests.h"

namespace hbl::perf {
namespace {

using transport::Device;
using transport::QueuePair;

std::vector<unsigned> choose_ports(const Options& options, const Device& card) {
  const bool external = card.is_external(options.first_port);
  if (!external && !options.path.cc.empty()) {
    throw UnsupportedOption("--cc needs external ports; give one with --first-port");
  }
  std::vector<unsigned> ports = card.ports(external);
  std::erase_if(ports, [&](unsigned port) { return port < options.first_port; });
  if (ports.size() < options.ports) {
    throw std::runtime_error("--ports: the card has " + std::to_string(ports.size()) +
                             (external ? " external" : " internal") + " ports from port " +
                             std::to_string(options.first_port) + " on");
  }
  ports.resize(options.ports);
  return ports;
}

// Connected QPs to the other rank. Each writes its own part of the source buffer to the same part
// of the peer's destination buffer.
class Session {
 public:
  Session(const Options& options, const Device& card, Ranks& ranks, Staging::Choice sends)
      : options_(options),
        ranks_(ranks),
        sends_(std::move(sends)),
        stride_((options.size + kAlignment - 1) / kAlignment * kAlignment),
        source_(card.make_buffer(options.memory, stride_ * options.ports * options.qps)),
        destination_(card.make_buffer(options.memory, source_->size())) {
    std::vector<Endpoint> mine;
    for (const unsigned number : choose_ports(options, card)) {
      ports.push_back(card.make_port(number, {options.qps, options.depth}));
      for (unsigned i = 0; i < options.qps; ++i) {
        mine.push_back(qps.emplace_back(ports.back()->make_qp())->endpoint());
      }
    }
    sent.resize(qps.size());
    const std::vector<Endpoint> all = ranks.gather_lists(mine);
    for (std::size_t i = 0; i < qps.size(); ++i) {
      qps[i]->connect(all[peer_of(ranks.self()) * qps.size() + i], options.path);
    }
    remote_ = ranks.gather(destination_->for_peer())[peer_of(ranks.self())];
    staging_.emplace(ranks, *qps.front());
    staging_->fill(*source_, sends_, [this](auto... place) { content(place...); });
    // Whatever an earlier program left in device memory must not pass the check.
    if (options.check) {
      staging_->fill(*destination_, receives(), [](unsigned, std::uint64_t, auto bytes) {
        std::fill(bytes.begin(), bytes.end(), 0);
      });
    }
  }

  // Posts the next of the `total` writes of QP `index`.
  void post(std::size_t index, std::uint64_t total, bool remote_cqe) {
    const std::uint64_t count = ++sent[index];
    qps[index]->post({.local = source_->address() + index * stride_,
                      .remote = remote_.address + index * stride_,
                      .size = static_cast<std::uint32_t>(options_.size),
                      .local_cqe = count % options_.cq_interval == 0 || count == total,
                      .remote_cqe = remote_cqe},
                     source_->keys_to(remote_));
  }

  // Checks the data of the first `used` QPs, and has rank 0 print the settings.
  void finish(const char* test, std::size_t used) {
    ranks_.barrier();
    if (options_.check) {
      staging_->verify(*destination_, receives(),
                       [&](unsigned rank, std::uint64_t offset, auto bytes) {
                         content(peer_of(rank), offset, bytes);
                         const std::uint64_t untouched =
                             std::clamp(used * stride_, offset, offset + bytes.size());
                         std::fill(bytes.begin() + (untouched - offset), bytes.end(), 0);
                       });
    }
    if (ports.front()->device().page_faulted())
      throw std::runtime_error("the NIC had a page fault");
    ranks_.barrier();
    if (ranks_.self() != 0) return;
    std::string memory = name_of(options_.memory);
    if (remote_.memory != options_.memory) memory += std::string(" and ") + name_of(remote_.memory);
    std::printf("%s: size %" PRIu64 ", iters %" PRIu64 ", ports %u, qps %u, mtu %u, %s memory\n",
                test, options_.size, options_.iterations, options_.ports, options_.qps,
                options_.path.mtu, memory.c_str());
    if (options_.check) std::printf("data check passed\n");
  }

  std::vector<std::unique_ptr<transport::Port>> ports;
  std::vector<std::unique_ptr<QueuePair>> qps;
  std::vector<std::uint64_t> sent;  // by QP, without the writes that fill and check buffers

 private:
  static constexpr std::uint64_t kAlignment = 128;  // the NIC's cache line

  unsigned peer_of(unsigned rank) const { return (rank + 1) % ranks_.count(); }
  Staging::Choice receives() const {
    return [this](unsigned rank) { return sends_(peer_of(rank)); };
  }

  // No byte of a message is zero, and every byte between messages is.
  void content(unsigned rank, std::uint64_t offset, std::span<std::uint8_t> bytes) const {
    constexpr std::uint64_t kLowBits = 0x0101'0101'0101'0101;
    const std::uint64_t seed = mix(options_.seed, rank);
    for (std::size_t at = 0; at < bytes.size(); at += sizeof seed) {
      const std::uint64_t inside = std::min((offset + at) % stride_, options_.size);
      const std::uint64_t live = options_.size - inside;
      std::uint64_t word = mix(seed, offset + at) | kLowBits;
      if (live < sizeof word) word &= (std::uint64_t{1} << 8 * live) - 1;
      std::memcpy(&bytes[at], &word, sizeof word);
    }
  }

  const Options& options_;
  Ranks& ranks_;
  Staging::Choice sends_;
  std::uint64_t stride_;
  std::unique_ptr<transport::Buffer> source_;
  std::unique_ptr<transport::Buffer> destination_;
  transport::RemoteBuffer remote_{};
  std::optional<Staging> staging_;
};

// Keeps every WQ full until each QP has sent its share. Returns how long each took.
std::vector<Clock::duration> stream(const Options& options, const Device& card, Session& session) {
  std::vector<bool> done(session.qps.size());
  std::vector<Clock::duration> times(session.qps.size());
  std::size_t running = session.qps.size();
  const Clock::time_point start = Clock::now();

  // The QPs each get one doorbell's worth, so that none has a head start.
  const auto serve = [&](std::size_t index) {
    QueuePair& qp = *session.qps[index];
    const std::uint64_t& sent = session.sent[index];
    const std::uint64_t rest_of_batch = options.batch - sent % options.batch;
    std::uint32_t posted = 0;
    for (; posted < rest_of_batch && sent < options.iterations && !qp.full(); ++posted) {
      session.post(index, options.iterations, /*remote_cqe=*/false);
    }
    if (sent % options.batch == 0 || sent == options.iterations || qp.full()) qp.ring();
    if (done[index] || sent < options.iterations || qp.completed() < qp.posted()) {
      return posted != 0;
    }
    times[index] = Clock::now() - start;
    done[index] = true;
    --running;
    return true;
  };
  // A QP that could not move is left alone until it has a completion: there may be thousands.
  std::set<std::size_t> ready;
  for (std::size_t index = 0; index < done.size(); ++index) {
    ready.insert(index);
    session.qps[index]->on_completed = [&ready, index] { ready.insert(index); };
  }
  const auto serve_all = [&] {
    for (auto next = ready.begin(); next != ready.end();) {
      next = serve(*next) ? std::next(next) : ready.erase(next);
    }
    return !ready.empty();
  };
  while (running != 0) {
    if (serve_all()) continue;
    card.wait("a completion", [&] {
      for (const auto& port : session.ports) port->poll();
      return serve_all();
    });
  }
  for (const auto& qp : session.qps) qp->on_completed = nullptr;
  return times;
}

}  // namespace

void write_bandwidth(const Options& options, const Device& card, Ranks& ranks) {
  Session session(options, card, ranks, [](unsigned rank) { return rank == 0; });
  const auto times =
      ranks.self() == 0 ? stream(options, card, session) : std::vector<Clock::duration>{};
  session.finish("write-bw", session.qps.size());
  if (ranks.self() != 0) return;

  const auto gigabits = static_cast<double>(options.size * options.iterations) * 8e-9;
  const auto qps = static_cast<double>(times.size());
  const double fastest = seconds(*std::min_element(times.begin(), times.end()));
  const double slowest = seconds(*std::max_element(times.begin(), times.end()));
  if (times.size() > 1) {
    print_figure("slowest QP", gigabits / slowest, 2, "Gb/s");
    print_figure("fastest QP", gigabits / fastest, 2, "Gb/s");
  }
  print_figure("message rate", static_cast<double>(options.iterations) * qps / slowest * 1e-6, 4,
               "M/s");
  print_figure("bandwidth", gigabits * qps / slowest, 2, "Gb/s");
}

void write_latency(const Options& options, const Device& card, Ranks& ranks) {
  Session session(options, card, ranks, [](unsigned) { return true; });
  const std::size_t qps = session.qps.size();
  std::vector<double> one_way_us;
  // Looped back, a rank's own write is the one that it waits for.
  const double microseconds_per_leg = 1e6 / ranks.count();

  Clock::time_point last = Clock::now();
  for (std::uint64_t round = 0; round < options.iterations; ++round) {
    const std::size_t index = round % qps;
    QueuePair& qp = *session.qps[index];
    const std::uint64_t count = round / qps + 1;

    if (ranks.self() != 0) qp.await_received(count);
    session.post(index, (options.iterations - index + qps - 1) / qps, /*remote_cqe=*/true);
    qp.ring();
    if (ranks.self() != 0) continue;
    qp.await_received(count);
    const Clock::time_point now = Clock::now();
    one_way_us.push_back(seconds(now - std::exchange(last, now)) * microseconds_per_leg);
  }
  for (const auto& qp : session.qps) qp->await_completed(qp->posted());
  session.finish("write-lat", std::min<std::size_t>(qps, options.iterations));
  if (ranks.self() != 0) return;

  std::sort(one_way_us.begin(), one_way_us.end());
  // The least time that this share of the round trips kept within.
  const auto percentile = [&](std::size_t percent) {
    return one_way_us[(one_way_us.size() * percent + 99) / 100 - 1];
  };
  std::printf("minimum %.3f us\n99th percentile %.3f us\nmaximum %.3f us\nlatency %.3f us\n",
              one_way_us.front(), percentile(99), percentile(100), percentile(50));
}

}  // namespace hbl::perf
