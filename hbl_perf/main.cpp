#include <cerrno>
#include <cstdio>

#include "hbl_perf/tests.h"

int main(int argc, char** argv) {
  using namespace hbl::perf;
  const auto parsed = parse_options(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  const auto& options = std::get<Options>(parsed);
  try {
    // The card is closed last, since that waits for its QPs to drain.
    const hbl::Card card(options.card);
    Ranks ranks(options);
    switch (options.test) {
      case Test::kWriteBandwidth:
        write_bandwidth(options, card, ranks);
        break;
      case Test::kWriteLatency:
        write_latency(options, card, ranks);
        break;
      case Test::kAllReduce:
        all_reduce(options, card, ranks);
        break;
    }
    hbl::check(std::fflush(stdout) == 0 ? 0 : errno, "writing the results");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "hbl_perf: rank %u: %s\n", options.rank, error.what());
    return 1;
  }
}
