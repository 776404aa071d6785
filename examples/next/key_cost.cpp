// What a key for each buffer costs. It writes 64 bytes to each of BUFFERS pages in turn, registered
// as one region or as a region each, first one write at a time and then 64 at once.
//
//   hblsim run --chip next -- build/bin/key_cost one|each BUFFERS
#include <array>
#include <chrono>
#include <cstdio>
#include <string_view>
#include <vector>

#include "hbl_perf/lib/verbs.h"

using namespace hbl::verbs;

namespace {

constexpr std::size_t kWriteBytes = 64;
constexpr unsigned kDepth = 64;

struct alignas(4096) Page {
  std::array<std::uint64_t, kWriteBytes / 8> words;
};

struct End {
  End(unsigned card, unsigned count, bool each) : device(card), pages(count), qp(device) {
    const std::size_t pages_in_region = each ? 1 : count;
    for (std::size_t first = 0; first < count; first += pages_in_region) {
      regions.emplace_back(device, &pages[first], pages_in_region * sizeof(Page), kWritable);
    }
  }
  const Region& region_of(std::size_t page) const { return regions[page % regions.size()]; }
  std::uint64_t address_of(std::size_t page) const {
    return reinterpret_cast<std::uintptr_t>(&pages[page]);
  }

  Device device;
  std::vector<Page> pages;
  std::vector<Region> regions;
  Qp qp;
};

double ns_per_write(const End& from, const End& to, unsigned writes, unsigned depth) {
  const auto start = std::chrono::steady_clock::now();
  for (unsigned posted = 0, done = 0; done < writes; ++done) {
    for (; posted < writes && posted - done < depth; ++posted) {
      const std::size_t page = posted % from.pages.size();
      const Region& source = from.region_of(page);
      from.qp.post(rdma(IBV_WR_RDMA_WRITE, to.address_of(page), to.region_of(page).rkey()),
                   source.part(from.address_of(page) - source.address(), kWriteBytes));
    }
    from.device.next_success();
  }
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return time.count() / writes;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view mode = argc == 3 ? argv[1] : "";
  if (mode != "one" && mode != "each") throw std::invalid_argument("give one|each BUFFERS");
  const unsigned buffers = parse_count("BUFFERS", argv[2], 1 << 16);
  End from(0, buffers, mode == "each"), to(1, buffers, mode == "each");
  for (unsigned i = 0; i < buffers; ++i) from.pages[i].words.fill(i + 1);
  connect(from.qp, to.qp);

  ns_per_write(from, to, buffers, kDepth);  // warms whatever caches can hold it all
  for (unsigned i = 0; i < buffers; ++i) {
    if (to.pages[i].words != from.pages[i].words) throw std::runtime_error("a write was lost");
  }
  const unsigned writes = buffers * (1 + 1023 / buffers);
  std::printf("one at a time: %.1f ns\n", ns_per_write(from, to, writes, 1));
  std::printf("%u at once: %.1f ns\n", kDepth, ns_per_write(from, to, writes, kDepth));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "key_cost: %s\n", error.what());
  return 1;
}
