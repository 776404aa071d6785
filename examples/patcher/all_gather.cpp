// An all-gather among the eight Gaudi3 cards of a server, in device memory, with a thread for each.
// Its WQEs come from the patcher or from the host. For each size it checks every card's result, and
// prints what one all-gather costs.
//
//   hblsim wiring --chip gaudi3 --topology server > wiring.txt
//   hblsim run --chip gaudi3 --topology server -- all_gather wiring.txt patcher 4096 1048576
#include <algorithm>
#include <bit>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <deque>
#include <fstream>
#include <future>

#include "posters.h"

namespace example {
namespace {

constexpr unsigned kCards = 8;
constexpr unsigned kRounds = 3;  // timed, after one that warms the caches
constexpr std::uint32_t kLeastBytes = 4 * kCards * kLagSize;
constexpr std::uint32_t kMostBytes = 64 << 20;

std::array<Cables, kCards> read_wiring(const std::string& path) {
  std::array<Cables, kCards> cards;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    unsigned near = 0;
    unsigned near_port = 0;
    unsigned far = 0;
    unsigned far_port = 0;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): two digits cannot overflow
    const int found = std::sscanf(line.c_str(), "hbl_%2u port %2u internal hbl_%2u port %2u", &near,
                                  &near_port, &far, &far_port);
    if (found != 4 || near >= far || far >= kCards) continue;
    const auto lag_index = static_cast<unsigned>(std::ranges::count_if(
        cards[near], [&](const auto& each) { return each.second.peer_card == far; }));
    // The table has the numbers of verbs.
    cards[near][near_port - 1] = {far, far_port - 1, lag_index};
    cards[far][far_port - 1] = {near, near_port - 1, lag_index};
  }
  for (const Cables& cables : cards) {
    if (cables.size() == std::size_t{kCards - 1} * kLagSize) continue;
    throw std::runtime_error(path + " is not what 'hblsim wiring' prints for a server");
  }
  return cards;
}

// Word `index` of the result. Each size has other data.
std::uint32_t expected_word(std::uint32_t index, std::uint32_t words) {
  return (index + words) * 2654435761U | 1;
}

class Rank {
  std::vector<std::uint32_t> host_;  // first, so that it outlives the node that maps it

 public:
  Rank(unsigned self, const Cables& cables, bool patcher, std::uint32_t most_bytes)
      : host_(most_bytes / 4),
        node(self, cables, patcher ? HBLDV_MEM_DEVICE : HBLDV_MEM_HOST),
        self_(self),
        host_address_(node.map(host_)),
        buffer_(node.allocate(most_bytes)) {}

  void measure(std::uint32_t bytes) {
    const std::uint32_t words = bytes / 4;
    const std::uint32_t part = words / kCards;
    // The program cannot touch device memory, so each card fills and checks a neighbour's.
    for (std::uint32_t i = 0; i < words; ++i)
      host_[i] = i / part == (self_ + 1) % kCards ? expected_word(i, words) : 0;
    pass_on(host_address_, buffer_, words);

    all_gather(part);
    poster->register_stores = poster->wq_bytes = 0;
    const auto start = std::chrono::steady_clock::now();
    for (unsigned round = 0; round < kRounds; ++round) all_gather(part);
    const auto end = std::chrono::steady_clock::now();
    microseconds = std::chrono::duration<double, std::micro>(end - start).count();
    stores = poster->register_stores;
    wq_bytes = poster->wq_bytes;

    pass_on(buffer_, host_address_, words);
    for (std::uint32_t i = 0; i < words; ++i) {
      if (host_[i] != expected_word(i, words))
        throw std::runtime_error("word " + std::to_string(i) + " of a card's result is wrong");
    }
  }

  Node node;
  std::unique_ptr<Poster> poster;
  // Of all timed rounds.
  double microseconds = 0;
  std::uint64_t stores = 0;
  std::uint64_t wq_bytes = 0;

 private:
  void all_gather(std::uint32_t part) {
    const std::uint32_t ports = ports_to(std::nullopt);
    exchange({kReceive, ports, buffer_, part, true},
             {kSend, ports, buffer_ + std::uint64_t{4} * self_ * part, part, false});
  }
  void pass_on(std::uint64_t from, std::uint64_t to, std::uint32_t words) {
    exchange({kReceive, ports_to((self_ + kCards - 1) % kCards), to, words, false},
             {kSend, ports_to((self_ + 1) % kCards), from, words, false});
  }
  void exchange(const Transfer& receive, const Transfer& send) {
    poster->post(receive);
    poster->post(send);
    node.await_signals(2 * std::popcount(receive.ports) + std::popcount(send.ports));
  }
  std::uint32_t ports_to(std::optional<unsigned> peer) const {
    std::uint32_t ports = 0;
    for (const auto& [port, cable] : node.cables)
      ports |= cable.peer_card == peer.value_or(cable.peer_card) ? 1U << port : 0;
    return ports;
  }

  unsigned self_;
  std::uint64_t host_address_;
  std::uint64_t buffer_;
};

std::uint32_t parse_size(std::string_view text) {
  std::uint32_t bytes = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), bytes);
  if (parsed.ptr == text.end() && bytes % 32 == 0 && bytes >= kLeastBytes && bytes <= kMostBytes)
    return bytes;
  throw std::runtime_error("a size is a multiple of 32 from 96 to 67108864, not " +
                           std::string(text));
}

void run(const std::string& wiring_path, bool patcher, const std::vector<std::uint32_t>& sizes) {
  const std::array<Cables, kCards> wiring = read_wiring(wiring_path);
  std::deque<Rank> ranks;
  for (unsigned card = 0; card < kCards; ++card)
    ranks.emplace_back(card, wiring[card], patcher, std::ranges::max(sizes));
  for (Rank& rank : ranks) {
    for (const auto& [port, cable] : rank.node.cables)
      rank.node.connect(port, ranks[cable.peer_card].node);
    if (patcher) rank.poster = std::make_unique<PatcherPoster>(rank.node);
    if (!patcher) rank.poster = std::make_unique<HostPoster>(rank.node);
  }

  std::puts("    bytes  stores  wq_bytes  latency_us  received_gbps");
  for (const std::uint32_t bytes : sizes) {
    std::vector<std::future<void>> threads;
    threads.reserve(kCards);
    for (Rank& rank : ranks)
      threads.push_back(std::async(std::launch::async, &Rank::measure, &rank, bytes));
    for (auto& thread : threads) thread.get();
    const auto most = [&](auto Rank::*figure) {
      return static_cast<double>((*std::ranges::max_element(ranks, {}, figure)).*figure) / kRounds;
    };
    const double latency_us = most(&Rank::microseconds);
    std::printf("%9u %7.0f %9.0f %11.2f %14.1f\n", bytes, most(&Rank::stores),
                most(&Rank::wq_bytes), latency_us,
                8.0 * bytes * (kCards - 1) / kCards / latency_us / 1e3);
  }
  std::puts("all results are right");
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  try {
    if (args.size() < 3 || (args[1] != "patcher" && args[1] != "host"))
      throw std::runtime_error("usage: all_gather WIRING patcher|host BYTES...");
    std::vector<std::uint32_t> sizes;
    for (const std::string& word : std::span(args).subspan(2))
      sizes.push_back(example::parse_size(word));
    example::run(args[0], args[1] == "patcher", sizes);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "all_gather: %s\n", error.what());
    return 1;
  }
}
