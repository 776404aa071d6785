#include "testbench/stress/generator.h"

#include <algorithm>

// A function's arguments are evaluated in no fixed order, so no call here draws in two of them.
namespace hblsim::stress {

std::string Generator::write() {
  crowded_ = random_.percent(20);
  write_settings();
  write_faults();
  pages_64k_ = random_.percent(12);
  if (pages_64k_) line("host-pages 64KiB");
  asids_ = {random_.pick({1U, 1U, 2U, 1023U})};
  if (random_.percent(50)) asids_.push_back(asids_[0] ^ 2U << random_.between(1, 8));
  write_ports();
  write_buffers();
  write_connections();

  const bool changes = random_.percent(60);
  const bool errors = random_.percent(70);
  for (std::uint64_t phase = 0, phases = random_.between(1, 4); phase < phases; ++phase) {
    if (phase != 0) line("wait");
    if (phase != 0 && changes) write_changes();
    for (Area& area : areas_) area.taken = 0;
    for (std::uint64_t n = random_.between(2, crowded_ ? 24 : 12); n > 0; --n) {
      write_work(random_.among(connections_));
      if (!changes || !random_.percent(10)) continue;
      const std::string& name = random_.among(areas_).name;
      line("invalidate {} at={}ns", name, random_.below(8000));
    }
    for (std::uint64_t n = errors ? random_.below(4) : 0; n > 0; --n) write_victim();
  }
  return text_;
}

void Generator::write_settings() {
  const auto vary = [&](unsigned percent, const char* key, std::initializer_list<unsigned> values) {
    if (random_.percent(percent)) line("set {}={}", key, random_.pick(values));
  };
  vary(25, "qp_context.cache_entries", {4, 8, 16});
  vary(10, "qp_context.cache_ways", {1, 2});
  vary(25, "mmu.tlb_entries", {4, 8, 16});
  vary(10, "mmu.tlb_ways", {1, 2});
  vary(15, "mmu.line_cache_entries", {1, 2, 4});
  vary(15, "wqe_fetch.prefetch_entries", {1, 2, 5});
  vary(15, "scheduler.turns", {1, 2, 32});
  vary(10, "tx.slices", {1, 3});
  vary(10, "rx.slices", {1, 2});
  vary(30, "cq_writer.backlog_entries", {1, 2, 8});
  vary(15, "pcie.latency_ns", {0, 20, 1500});
  vary(10, "hbm.latency_ns", {0, 900});
  vary(10, "mac.latency_ns", {0, 1000});
  if (on_next()) vary(30, "next.key_cache_entries", {4, 8});
  if (random_.percent(10)) line("set rx.xon_cells=20\nset rx.xoff_cells=40");
}

void Generator::write_faults() {
  if (random_.percent(50)) {
    for (const char* kind : {"drop", "corrupt", "duplicate", "reorder"}) {
      if (!random_.percent(45)) continue;
      const char* const frames = random_.pick({"", "", ",frames=requests", ",frames=acks"});
      // A QP of next gives up after eight tries, each of which crosses four cables.
      const double percent = on_next() ? random_.pick({0.5, 1.0, 2.0}) : random_.pick({1, 3, 10});
      line("fault link.{}={:g}%{}", kind, percent, frames);
    }
    if (random_.percent(20)) {
      const std::uint64_t after = random_.below(10'000);
      line("fault link.down,after={}ns,for={}us", after, random_.between(1, 80));
    }
  }
  if (random_.percent(40)) line("back-pressure {}%", random_.pick({10, 40, 80}));
  if (only_writes_ || !random_.percent(55)) return;
  for (const char* engine : {"doorbell_fifo", "qp_context", "scheduler", "wqe_fetch", "tx", "rx",
                             "mmu", "cq_writer", "event_queue"}) {
    if (!random_.percent(35)) continue;
    const int percent = random_.pick({3, 20, 60});
    line("fault stall.{}={}%,for={}ns", engine, percent, random_.pick({5, 50, 400, 2000}));
  }
  if (has_patcher() && random_.percent(35))
    line("fault stall.patcher=30%,for={}ns", random_.pick({5, 400, 2000}));
}

std::string Generator::PortChoice::words(unsigned card) const {
  const std::string own = fmt::format("port={}", numbers[card]);
  return numbers[0] == numbers[1] ? own : fmt::format("{} peer-port={}", own, numbers[card ^ 1]);
}

void Generator::write_ports() {
  const std::size_t first = random_.below(links_.size());
  const std::size_t count = std::min<std::size_t>(random_.percent(25) ? 2 : 1, links_.size());
  for (std::size_t i = 0; i < count; ++i) {
    PortChoice port{links_[(first + i) % links_.size()],
                    !on_next() && random_.percent(10),
                    on_next() || !random_.percent(10),
                    {bench::Port::kCq}};
    if (random_.percent(50)) port.cqs.push_back(static_cast<unsigned>(random_.between(3, 31)));
    if (random_.percent(20)) port.cqs.push_back(port.cqs.back() ^ 1);
    for (unsigned card = 0; card < 2; ++card) {
      line("port card={} port={} wq-memory={}{}{}", card, port.numbers[card],
           random_.pick({"host", "host", "huge", "device"}), port.basic ? " basic" : "",
           port.checks_indices ? "" : " no-index-checks");
      for (const unsigned cq : port.cqs) {
        if (random_.percent(85)) write_cq(card, port, cq);
      }
    }
    ports_.push_back(port);
  }
}

void Generator::write_cq(unsigned card, const PortChoice& port, unsigned number) {
  std::string words = fmt::format("entries={}", random_.pick({4, 4, 8, 16, 64, 512, 8192}));
  words += maybe(50, fmt::format("lag={}ns", random_.pick({0, 300, 3000, 12000})));
  if (!on_next()) {
    words += maybe(40, fmt::format("asid={}", random_.among(asids_)));
    words += maybe(8, "disabled");
  }
  line("cq card={} port={} number={} {}", card, port.numbers[card], number, words);
}

// Every address space has its buffers at the same addresses, and some differ from each other in one
// bit alone, so that a tag that is too short shows.
void Generator::write_buffers() {
  const std::uint64_t small = pages_64k_ ? 64 << 10 : 4 << 10;
  const std::uint64_t huge = pages_64k_ ? 16 << 20 : 2 << 20;
  const std::uint64_t device = chip_.device_tables.page_bytes(chip_.device_tables.hops - 1);
  const auto near_edge = [&](std::uint64_t edge) {
    const std::uint64_t atomic_bytes = on_next() ? 8 : 4;
    return edge - atomic_bytes * random_.below(kBufferBytes / 16);
  };

  const std::uint64_t host = near_edge(0xFFF0'7000'0000'0000 + (random_.below(1 << 18) << 21));
  const std::uint64_t in_huge = near_edge(0xFFF0'6000'0000'0000 + random_.below(1 << 14) * huge);
  const std::uint64_t first_page = random_.between(1 << 12, 1 << 13) * (gaudi2() ? 1 : 1 << 8);
  const std::uint64_t in_device = near_edge(chip_.device_virtual.base + first_page * device);
  struct Spot {
    Memory memory;
    std::uint64_t address;
    std::uint64_t page_bytes;
  };
  std::vector<Spot> spots{{Memory::kHost, host, small}, {Memory::kDevice, in_device, device}};
  if (random_.percent(60)) spots.push_back({Memory::kHugeHost, in_huge, huge});
  const std::size_t sound = spots.size();
  if (random_.percent(60)) {
    Spot alias = random_.among(spots);
    if (alias.memory == Memory::kDevice) {
      alias.address += device << random_.between(1, 11);
    } else {
      // Bits 44 to 46 tell these addresses from the other buffers'.
      const std::uint64_t bit = random_.between(alias.memory == Memory::kHost ? 19 : 32, 60);
      alias.address ^= std::uint64_t{1} << (bit < 44 ? bit : bit + 3);
    }
    spots.push_back(alias);
  }

  for (unsigned card = 0; card < 2; ++card) {
    for (const std::uint32_t asid : asids_) {
      for (std::size_t i = 0; i < spots.size(); ++i) {
        const Spot& spot = spots[i];
        const bool on_device = spot.memory == Memory::kDevice;
        const std::uint64_t skew =
            (spot.address - (on_device ? chip_.device_virtual.base : 0)) % spot.page_bytes;
        const std::string access =
            i < sound
                ? "read-write"
                : random_.pick({"read-write", "read-write", "read-only", "none", "malformed"});
        const bool wide_reach = access == "malformed" && spot.memory == Memory::kHugeHost;
        const char* const memory =
            std::array{"host", "huge", "device"}[static_cast<unsigned>(spot.memory)];
        areas_.push_back({fmt::format("{}{}", memory, areas_.size()), card, asid, spot.memory,
                          (skew + kBufferBytes - 1) / spot.page_bytes + 1, access != "malformed"});
        line("buffer {} card={} asid={} memory={} size={} address={:#x} access={}",
             areas_.back().name, card, asid, memory, kBufferBytes,
             spot.address + (wide_reach ? 1ULL << 42 : 0), access);
      }
    }
  }
}

// In a crowded case the numbers fall in one set of the context cache.
std::string Generator::take_number(const char* key) {
  const unsigned n = ++numbers_taken_;
  const std::uint64_t high = random_.percent(8) ? std::uint64_t{1} << random_.between(9, 12) : 0;
  return fmt::format(" {}={}", key, crowded_ ? n / 2 * 64 + n % 2 + 1 : high + n);
}

void Generator::write_connections() {
  for (std::uint64_t i = 0, count = crowded_ ? random_.between(6, 10) : random_.between(1, 4);
       i < count; ++i) {
    const PortChoice& port = crowded_ ? ports_[0] : random_.among(ports_);
    Connection qp{fmt::format("q{}", i),
                  crowded_ ? 0 : static_cast<unsigned>(random_.below(2)),
                  {random_.among(asids_), random_.among(asids_)},
                  random_.pick({2U, 4U, 8U, 16U, 16U, 32U, 64U, 64U}),
                  on_next() ? 256U << random_.below(5) : 1024U << random_.below(4),
                  !on_next() && random_.percent(50),
                  port.checks_indices,
                  port.basic || on_next() || only_writes_
                      ? Serves::kNothing
                      : random_.pick({Serves::kNothing, Serves::kNothing, Serves::kReads,
                                      Serves::kRendezvous})};
    if (random_.percent(4)) qp.entries = 512;
    if (gaudi2() && random_.percent(25))
      qp.entries = static_cast<std::uint32_t>(random_.between(qp.entries / 2 + 1, qp.entries));

    std::string words = take_number("number");
    words += take_number("peer-number");
    words += fmt::format(" timeout={}", choose_timeout());
    words += fmt::format(" cq={}", random_.among(port.cqs));
    words += fmt::format(" peer-cq={}", random_.among(port.cqs));
    words += maybe(30, fmt::format("psn={}", 0xFF'FFFF - random_.below(30)));
    words += connection_options(qp);
    line("qp {} card={} {} asid={} peer-asid={} entries={} mtu={}{}{}", qp.name, qp.card,
         port.words(qp.card), qp.asids[0], qp.asids[1], qp.entries, qp.mtu_bytes,
         qp.wide ? " wide" : "", words);
    connections_.push_back(qp);
  }
}

void Generator::write_changes() {
  // Gaudi2's HBM has few pages, and each move takes new ones.
  for (std::uint64_t n = random_.between(1, 5); n > 0; --n) {
    const Area& area = random_.among(areas_);
    if (!area.sound) continue;
    std::string words =
        maybe(40, fmt::format("page={}", random_.below(std::min<std::uint64_t>(area.pages, 6))));
    words += maybe(35, random_.pick({"access=read-only", "access=none"}));
    line("map {}{} invalidate={}", area.name, words,
         random_.pick({"pages", "edges", "edges", "all"}));
  }
  if (random_.percent(30)) {
    const PortChoice& port = random_.among(ports_);
    const unsigned cq = random_.among(port.cqs);
    write_cq(static_cast<unsigned>(random_.below(2)), port, cq);
  }
  if (random_.percent(30)) {
    const std::string& name = random_.among(connections_).name;
    line("doorbell {}{}", name, gaudi2() ? maybe(50, "asid=77") : "");
  }
}

// On next, the few retries must outlast the stalls.
std::uint64_t Generator::choose_timeout() { return random_.between(3, 6) + (on_next() ? 5 : 0); }

std::uint64_t Generator::choose_count(const Connection& qp, bool burst) {
  return burst ? random_.between(qp.entries / 2, qp.entries + 40) : random_.pick({1, 1, 1, 2, 3});
}

std::uint64_t Generator::choose_size(const Connection& qp, bool small) {
  const std::uint64_t mtu = qp.mtu_bytes;
  std::uint64_t size =
      random_.pick<std::uint64_t>({1, random_.between(1, 64), random_.between(1, 200)});
  if (!small && random_.percent(70)) {
    const std::uint64_t whole = random_.between(1, 3) * mtu;
    size = random_.pick<std::uint64_t>(
        {whole + random_.below(3) - 1, random_.between(1, mtu), random_.between(1, 28'000)});
  }
  if (!(gaudi2() && legacy_checks_) && random_.percent(4)) size = 0;
  return size;
}

bool Generator::choose_to_step(std::uint64_t count, std::uint64_t step) {
  return count > 1 && count * step < kBufferBytes / 3 && random_.percent(70);
}

// Within a phase each message gets bytes of its own while they last, so that few results are races.
std::string Generator::place(unsigned card, std::uint32_t asid, std::uint64_t bytes,
                             std::uint64_t alignment, bool device) {
  Area* best = nullptr;
  for (unsigned tries = 0;
       best == nullptr || (tries < 20 && best->taken + bytes + 64 > kBufferBytes); ++tries) {
    Area& area = areas_[random_.below(areas_.size())];
    if (area.card == card && area.asid == asid && (!device || area.memory == Memory::kDevice))
      best = &area;
  }
  const std::uint64_t gap = random_.pick({3, 3, 64, 3000});
  std::uint64_t offset = (best->taken + gap + random_.below(4)) / alignment * alignment;
  if (offset + bytes > kBufferBytes)
    offset = random_.below(kBufferBytes - bytes) / alignment * alignment;
  best->taken = std::max(best->taken, offset + bytes);
  return fmt::format("{}+{}", best->name, offset);
}

std::string Generator::pacing(std::uint64_t count) {
  std::string words = maybe(30, fmt::format("at={}ns", random_.below(6000)));
  words += maybe(25, "no-doorbell");
  if (count == 1) return words;
  words += fmt::format(" count={}", count);
  words += maybe(50, fmt::format("batch={}", random_.between(2, 40)));
  words += maybe(25, fmt::format("cqe-every={}", random_.between(2, 9)));
  if (!random_.percent(25)) return words;
  words += fmt::format(" every={}ns", random_.between(20, 900));
  return words + maybe(50, "poisson");
}

}  // namespace hblsim::stress
