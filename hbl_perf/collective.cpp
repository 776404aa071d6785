// Checks and times a collective, at each size.
#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "hbl_perf/communicator.h"
#include "hbl_perf/elements.h"
#include "hbl_perf/staging.h"
#include "hbl_perf/tests.h"

namespace hbl::perf {
namespace {

using collectives::Schedule;

class Benchmark {
 public:
  Benchmark(const Options& options, const transport::Device& card, Ranks& ranks)
      : options_(options), card_(card), ranks_(ranks), mesh_(options, card, ranks) {
    const unsigned next = (ranks.self() + 1) % ranks.count();
    std::vector<unsigned> peers = schedule(options.size, 1).peers(ranks.self());
    // Device memory is staged by a neighbour. The last of an odd number may have no other peer.
    if (options.memory == Memory::kDevice || options.collective == collectives::Kind::kSendRecv)
      peers.insert(peers.end(), {next, (ranks.self() + ranks.count() - 1) % ranks.count()});
    mesh_.connect(peers);
    const auto is_external = [&](const auto& qp) { return card.is_external(qp->port().number()); };
    if (!options.path.cc.empty() &&
        std::ranges::max(ranks.gather(std::ranges::count_if(mesh_.links(), is_external))) == 0) {
      throw UnsupportedOption("--cc needs external ports, but cables join all these ranks");
    }
    const auto& to_next = mesh_.links_to(next);
    staging_.emplace(ranks, to_next.empty() ? *mesh_.links().front() : *to_next.front());
  }

  std::size_t ports() const { return mesh_.ports_in_use(); }

  // The slowest rank's time for one iteration.
  double seconds_at(std::uint64_t size) {
    const Schedule once = schedule(size, 1);
    const Schedule least = schedule(std::uint64_t{ranks_.count()} * bytes_of(options_.type), 1);
    Communicator communicator(options_, card_, ranks_, mesh_,
                              std::max(once.buffer_bytes(), least.buffer_bytes()),
                              std::max(once.inbox_bytes(), least.inbox_bytes()));
    check(communicator, once);
    // A TCP barrier releases the ranks one by one. A small collective brings them into step.
    communicator.run(least);
    const Clock::time_point start = Clock::now();
    communicator.run(schedule(size, options_.iterations));
    const Clock::duration slowest = std::ranges::max(ranks_.gather(Clock::now() - start));
    return seconds(slowest) / static_cast<double>(options_.iterations);
  }

 private:
  Schedule schedule(std::uint64_t size, std::uint64_t iterations) const {
    return Schedule({options_.collective, options_.algorithm, ranks_.count(), mesh_.group(), size,
                     bytes_of(options_.type), iterations, options_.serial});
  }

  // Timed iterations overlap in one buffer, so the data is checked in an iteration of its own.
  void check(Communicator& communicator, const Schedule& once) {
    const Elements elements(options_.type, ranks_.count(), reduces(options_.collective),
                            mix(options_.seed, once.collective().size));
    const auto everyone = [](unsigned) { return true; };
    staging_->fill(communicator.buffer(), everyone,
                   [&](unsigned rank, std::uint64_t offset, std::span<std::uint8_t> window) {
                     std::ranges::fill(window, 0xff);  // which is not a number
                     elements.write({once.input(rank), rank, 0}, offset, window);
                   });
    communicator.run(once);
    staging_->verify(communicator.buffer(), everyone,
                     [&](unsigned rank, std::uint64_t offset, std::span<std::uint8_t> window) {
                       for (const collectives::Result& part : once.results(rank))
                         elements.write(part, offset, window);
                     });
  }

  const Options& options_;
  const transport::Device& card_;
  Ranks& ranks_;
  Mesh mesh_;
  std::optional<Staging> staging_;
};

void print_heading(const Options& options, unsigned ranks, std::size_t ports) {
  std::printf("%s: size %" PRIu64, name_of(options.collective), options.size);
  if (options.last_size != 0) std::printf(" to %" PRIu64, options.last_size);
  std::printf(", iters %" PRIu64 ", ranks %u, ports %zu, mtu %u", options.iterations, ranks, ports,
              options.path.mtu);
  if (options.memory != Memory::kDevice) std::printf(", %s memory", name_of(options.memory));
  if (options.type != Type::kFp32) std::printf(", %s", name_of(options.type));
  if (options.algorithm == collectives::Algorithm::kRing) std::printf(", ring");
  std::printf("%s\n", options.serial ? ", serial" : "");
  if (options.last_size == 0) return;
  constexpr const char* kRow = "#%11s %12s %6s %11s %9s %9s\n";
  std::printf(kRow, "size", "count", "type", "time", "algbw", "busbw");
  std::printf(kRow, "(B)", "(elements)", "", "(us)", "(GB/s)", "(GB/s)");
}

}  // namespace

void collective(const Options& options, const transport::Device& card, Ranks& ranks) {
  Benchmark benchmark(options, card, ranks);
  const bool prints = ranks.self() == 0;
  if (prints) print_heading(options, ranks.count(), benchmark.ports());

  const double factor = network_factor(options.collective, ranks.count());
  double each_s = 0;
  double algorithm = 0;
  for (std::uint64_t size = options.size; size <= std::max(options.size, options.last_size);
       size *= options.size_factor) {
    each_s = benchmark.seconds_at(size);
    algorithm = static_cast<double>(size) / each_s * 1e-9;
    if (!prints || options.last_size == 0) continue;
    std::printf("%12" PRIu64 " %12" PRIu64 " %6s %11.2f %9.2f %9.2f\n", size,
                size / bytes_of(options.type), name_of(options.type), each_s * 1e6, algorithm,
                algorithm * factor);
  }
  if (!prints) return;
  std::printf("data check passed\n");
  print_figure("time", each_s * 1e6, 2, "us");
  print_figure("algorithm bandwidth", algorithm, 2, "GB/s");
  print_figure("network bandwidth", algorithm * factor, 2, "GB/s");
}

}  // namespace hbl::perf
