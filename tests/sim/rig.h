// The bench, as the card tests use it.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sim/core/timed_event.h"
#include "testbench/driver/bench.h"

namespace hblsim::test {

// Each test program defines these two. What fit_engines() returns lives as long as the card.
std::vector<Chip> chips_under_test();
std::shared_ptr<void> fit_engines(Card& card);

using namespace std::chrono_literals;
using bench::Memory;
using bench::Qp;
using bench::WorkRequest;
using Data = std::vector<std::uint8_t>;
using Counters = formats::regs::PortCounters;

struct RigOptions {
  std::vector<std::string> settings;  // "key=value"
  std::vector<std::string> faults;
  std::uint64_t seed = 1;
};

struct Connection {
  Qp& a;  // on card 0
  Qp& b;  // on card 1
};

// Two cards, `a` and `b`, port n wired to port n.
class Rig {
 public:
  explicit Rig(Chip chip, const RigOptions& options = {});

  Connection connect(const bench::QpOptions& options = {}, unsigned port = 0) {
    return connect(options, options, port);
  }
  Connection connect(const bench::QpOptions& at_a, const bench::QpOptions& at_b, unsigned port = 0);

  std::uint64_t total(std::uint64_t Counters::*counter) { return bench.cluster().total(counter); }

  // Hands a frame to a port of card 0, as if it had come off the wire.
  void inject(unsigned port, PacketPtr packet);
  std::vector<std::string> waiting_qps(unsigned card);

  CardParams params;
  FabricParams fabric;
  std::string logged;
  Log log;
  Probes probes;
  bench::Bench bench;
  bench::Driver& a;
  bench::Driver& b;

 private:
  std::vector<std::shared_ptr<void>> engines_;
};

// A buffer of seeded, non-zero bytes, and its address.
struct Buffer {
  Buffer(bench::Driver& driver, Memory kind, std::size_t bytes, unsigned seed = 1);
  Data now() const { return space.read(address, data.size()); }

  bench::AddressSpace& space;
  std::uint64_t address;
  Data data;
};

// Posts, rings and simulates until nothing moves.
void run(Qp& qp, const WorkRequest& request);

// Bytes in memory order, as hexadecimal digits with any spaces between.
Data hex(std::string_view digits);
template <class Bytes>
Data to_data(const Bytes& bytes) {
  return {bytes.begin(), bytes.end()};
}
// The syndromes of the port's QP errors.
std::vector<std::uint32_t> syndromes(const bench::Port& port);

// Runs `measure` in a child process, which can have a bench of its own. Fails the test if it fails.
double in_child(const std::function<double()>& measure);

class OnEachChip : public testing::TestWithParam<Chip> {
 protected:
  static bool gaudi2() { return GetParam() == Chip::kGaudi2; }
};
std::string chip_name(const testing::TestParamInfo<Chip>& info);
// chips_under_test(), less all but `chip`.
std::vector<Chip> only(Chip chip);

// NOLINTBEGIN(bugprone-macro-parentheses): a type's name cannot be bracketed
#define HBLSIM_SUITE(Suite, chips)                      \
  using Suite = OnEachChip;                             \
  GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Suite); \
  INSTANTIATE_TEST_SUITE_P(Card, Suite, testing::ValuesIn(chips), chip_name)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace hblsim::test
