#include <cerrno>
#include <cstdio>

#include "hbl_perf/lib/raw/card.h"
#include "hbl_perf/lib/standard.h"
#include "hbl_perf/tests.h"

namespace {

std::unique_ptr<hbl::transport::Device> open_card(unsigned index) {
  if (hbl::transport::is_gaudi(index)) return std::make_unique<hbl::Card>(index);
  return hbl::transport::open_standard(index);
}

}  // namespace

int main(int argc, char** argv) {
  using namespace hbl::perf;
  const auto parsed = parse_options(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  auto options = std::get<Options>(parsed);
  try {
    // The card is closed last, since that waits for its QPs to drain.
    const auto card = open_card(options.card);
    fit_to_card(options, card->features());
    hbl::Ranks ranks(options.placement, shared_settings(options));
    switch (options.test) {
      case Test::kWriteBandwidth:
        write_bandwidth(options, *card, ranks);
        break;
      case Test::kWriteLatency:
        write_latency(options, *card, ranks);
        break;
      case Test::kCollective:
        collective(options, *card, ranks);
        break;
    }
    hbl::check(std::fflush(stdout) == 0 ? 0 : errno, "writing the results");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "hbl_perf: rank %u: %s\n", options.placement.rank, error.what());
    return dynamic_cast<const UnsupportedOption*>(&error) != nullptr ? kUsageStatus : 1;
  }
}
