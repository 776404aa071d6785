#include "tests/sim/rig.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "analysis/invariants.h"
#include "sim/card.h"

namespace hblsim::test {
namespace {

const ChipFacts& facts(Chip chip) {
  return chip == Chip::kGaudi2 ? kGaudi2 : chip == Chip::kGaudi3 ? kGaudi3 : kNext;
}

bench::Bench make_bench(Rig& rig, const RigOptions& options) {
  ParamTable table;
  rig.params.declare(table);
  rig.fabric.declare(table);
  for (const std::string& setting : options.settings) {
    table.set(setting.substr(0, setting.find('=')), setting.substr(setting.find('=') + 1));
  }
  std::vector<Fault> faults;
  std::ranges::transform(options.faults, std::back_inserter(faults), Fault::parse);
  return {Topology::pair(*rig.params.chip),
          rig.params,
          rig.fabric,
          rig.log,
          rig.probes,
          faults,
          options.seed};
}

// Checks the invariants when a test ends.
struct InvariantCheck {
  explicit InvariantCheck(Rig& its_rig) : rig(its_rig) {}
  ~InvariantCheck() {
    EXPECT_EQ(broken_invariants(rig.bench.cluster(), rig.params, active_time, wqes),
              std::vector<std::string>());
  }

  Rig& rig;
  ActiveTime active_time{rig.probes};
  WqeTracker wqes{rig.params, rig.fabric, rig.probes};
};

}  // namespace

Rig::Rig(Chip chip, const RigOptions& options)
    : params(facts(chip)),
      log([this](std::string_view line) { logged += line; }),
      bench(make_bench(*this, options)),
      a(bench.driver(0)),
      b(bench.driver(1)),
      engines_{fit_engines(bench.cluster().card(0)), fit_engines(bench.cluster().card(1)),
               std::make_shared<InvariantCheck>(*this)} {}

Connection Rig::connect(const bench::QpOptions& at_a, const bench::QpOptions& at_b, unsigned port) {
  const Connection ends{a.add_qp(port, at_a), b.add_qp(port, at_b)};
  bench::connect(ends.a, ends.b);
  return ends;
}

void Rig::inject(unsigned port, PacketPtr packet) {
  bench.cluster().card(0).input(port).receive(std::move(packet), hblsim::now());
}

std::vector<std::string> Rig::waiting_qps(unsigned card) {
  return bench.cluster().card(card).waiting_qps();
}

Buffer::Buffer(bench::Driver& driver, Memory kind, std::size_t bytes, unsigned seed)
    : space(driver.space()), address(space.allocate(kind, bytes)), data(bytes) {
  std::uint32_t state = seed * 2654435761U;
  std::uint8_t* const first = data.data();
  for (std::size_t i = 0; i < bytes; ++i) {
    state = state * 1664525 + 1013904223;
    first[i] = static_cast<std::uint8_t>((state >> 24) % 255 + 1);
  }
  space.write(address, data);
}

void run(Qp& qp, const WorkRequest& request) {
  qp.post(request);
  qp.flush();
  simulate();
}

Data hex(std::string_view digits) {
  std::string packed(digits);
  std::erase(packed, ' ');
  Data bytes;
  for (std::size_t i = 0; i < packed.size(); i += 2) {
    bytes.push_back(static_cast<std::uint8_t>(std::stoul(packed.substr(i, 2), nullptr, 16)));
  }
  return bytes;
}

std::vector<std::uint32_t> syndromes(const bench::Port& port) {
  std::vector<std::uint32_t> found;
  for (const bench::SeenEvent& event : port.events) {
    if (event.type == formats::eqe::Type::kQpError) found.push_back(event.data);
  }
  return found;
}

double in_child(const std::function<double()>& measure) {
  int ends[2];
  EXPECT_EQ(pipe(ends), 0);
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    const auto& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
    const int earlier_failures = result.total_part_count();
    const double figure = measure();
    const bool sent = write(ends[1], &figure, sizeof figure) == sizeof figure;
    std::fflush(nullptr);
    _exit(sent && result.total_part_count() == earlier_failures ? 0 : 1);
  }
  close(ends[1]);
  double figure = NAN;
  EXPECT_EQ(read(ends[0], &figure, sizeof figure), static_cast<ssize_t>(sizeof figure));
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  return figure;
}

std::string chip_name(const testing::TestParamInfo<Chip>& info) {
  return std::string(facts(info.param).name);
}

std::vector<Chip> only(Chip chip) {
  std::vector<Chip> chips = chips_under_test();
  std::erase_if(chips, [chip](Chip other) { return other != chip; });
  return chips;
}

}  // namespace hblsim::test
